"""The configure command that should work here: the toolchain, the targets and every fix."""

from collections.abc import Mapping
from pathlib import Path

from doctor.checkout import Checkout, checkout
from doctor.checks.resources import budget
from doctor.cmake.cache import read_cache
from doctor.cmake.gpu_targets import asked, requested_targets
from doctor.cmake.small_projects import find_cmake, generator, toolchain_defines
from doctor.core.check import Context, Skip
from doctor.core.model import Configure, Finding, Report
from doctor.targets import needs_gpu_archs
from doctor.toolchain import required_toolchain


def is_worked_around(finding: Finding, chosen: Mapping[str, str] | None = None) -> bool:
    """Whether CMake options alone deal with it, without overruling one that was `chosen`."""
    fix = finding.fix
    changes = fix.defines if fix.defines and not fix.commands else fix.without
    overruled = any((chosen or {}).get(name, value) != value for name, value in changes.items())
    return bool(changes) and not overruled


def plan_configure(context: Context, report: Report) -> Configure | None:
    """None without a tree, or without a HIP compiler that answers: the command must name it."""
    tree = checkout(context)
    if tree is None:
        return None
    try:
        if required_toolchain(context).hip is None:
            return None
        defines = {"CMAKE_BUILD_TYPE": "Release", **toolchain_defines(context, tree.languages)}
        cmake = find_cmake(context)
    except (Skip, TimeoutError):
        return None
    if tree.has("MIOPEN_BACKEND"):
        defines.setdefault("MIOPEN_BACKEND", "HIP")
    defines = {**_target_defines(context, tree), **defines}
    kept = _kept_by_build_folder(context, report)
    defines |= {name: kept[name] for name in defines if name in kept and "COMPILER" in name}
    variables = _own_toolchain(context, tree)
    disabled = {}
    for found in report.findings:
        if found.severity == "info":
            continue
        defines |= found.fix.defines
        variables |= found.fix.variables
        if found.fix.without:
            defines |= found.fix.without
            disabled[found.subject or found.id] = found.summary
    return Configure(
        source=str(tree.root),
        build_dir=str(context.request.build_dir or Path("build")),
        generator=kept.get("CMAKE_GENERATOR") or generator(context) or "Ninja",
        defines=defines,
        jobs=budget(context).jobs,
        cmake="cmake3" if cmake and cmake.path.endswith("cmake3") else "cmake",
        variables=variables,
        disabled=disabled,
    )


def _own_toolchain(context: Context, tree: Checkout) -> dict[str, str | None]:
    """Unless this is set, even to nothing, current MIOpen loads a file that picks the compiler."""
    name = "CMAKE_TOOLCHAIN_FILE"
    is_open = name not in context.runner.environ and name not in context.request.defines
    return {name: ""} if tree.project == "miopen" and tree.has(name) and is_open else {}


def _kept_by_build_folder(context: Context, report: Report) -> dict[str, str]:
    """CMake refuses another generator in a configured folder, and a new compiler empties it."""
    folder = context.request.build_dir
    if folder is None or any(found.id == "cmake.stale-cache" for found in report.errors):
        return {}
    return {name: entry.value for name, entry in read_cache(folder).items()}


def _target_defines(context: Context, tree: Checkout) -> dict[str, str]:
    if not (targets := requested_targets(context)):
        return {}
    listed = ";".join(targets)
    defines = {}
    if asked(context).origin not in ("GPU_TARGETS", "GPU_ARCHS", "AMDGPU_TARGETS"):
        mixed = tree.has("GPU_ARCHS") and needs_gpu_archs(targets)
        defines["GPU_ARCHS" if mixed else "GPU_TARGETS"] = listed
    if "HIP" in tree.languages:
        defines["CMAKE_HIP_ARCHITECTURES"] = listed
    return defines
