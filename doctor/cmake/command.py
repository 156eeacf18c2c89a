"""The configure command that should work here: the toolchain, the targets and every fix."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from doctor.checkout import Checkout, required_checkout
from doctor.checkout.cmake_cache import read_cache
from doctor.cmake.gpu_targets import asked, requested_targets, target_option
from doctor.cmake.small_projects import find_cmake, generator, toolchain_defines
from doctor.core.check import Context, once
from doctor.core.model import Configure, Finding
from doctor.fixes.advice import options
from doctor.toolchain import required_toolchain


@once
def first_command(context: Context) -> Configure:
    """The command before any finding has changed it."""
    tree = required_checkout(context)
    required_toolchain(context)
    defines = {"CMAKE_BUILD_TYPE": "Release", **toolchain_defines(context, tree.languages)}
    if tree.has("MIOPEN_BACKEND"):
        defines.setdefault("MIOPEN_BACKEND", "HIP")
    cmake = find_cmake(context)
    return Configure(
        source=str(tree.root),
        build_dir=str(context.request.build_dir or Path("build")),
        generator=generator(context) or "Ninja",
        defines={**_target_defines(context, tree), **defines},
        jobs=1,
        cmake="cmake3" if cmake and cmake.path.endswith("cmake3") else "cmake",
        variables=_own_toolchain(context, tree),
    )


def with_fixes(command: Configure, findings: Iterable[Finding]) -> Configure:
    defines, variables = dict(command.defines), dict(command.variables)
    disabled = dict(command.disabled)
    for found in findings:
        if found.severity != "info":
            for name, value in {**found.fix.defines, **found.fix.without}.items():
                first = command.defines.get(name, "")
                is_flags = name.endswith("_FLAGS") and defines.get(name, first) != first
                defines[name] = _both_changes(first, defines[name], value) if is_flags else value
            variables |= found.fix.variables
            # Using a local copy of a download turns no feature off.
            is_workaround = not found.fix.commands and found.id != "network.download"
            if found.fix.without or (found.fix.defines and is_workaround):
                changed = options({**found.fix.defines, **found.fix.without})
                disabled[found.subject or found.id] = f"{found.summary} Configured with {changed}."
    return replace(command, defines=defines, variables=variables, disabled=disabled)


def _both_changes(first: str, one: str, other: str) -> str:
    """Merge two fixes to the same flags: if "-a -b" became "-a" and "-a -b -c", give "-a -c"."""
    kept = [flag for flag in one.split() if flag in other.split() or flag not in first.split()]
    return " ".join(kept + [f for f in other.split() if f not in (*one.split(), *first.split())])


def in_build_directory(command: Configure, directory: Path) -> Configure:
    """Keep its generator and compilers. CMake would refuse others, or delete the cache."""
    kept = {name: entry.value for name, entry in read_cache(directory).items()}
    compilers = {n: kept[n] for n in command.defines if n in kept and n.endswith("_COMPILER")}
    generator = kept.get("CMAKE_GENERATOR", command.generator)
    return replace(command, generator=generator, defines={**command.defines, **compilers})


def _own_toolchain(context: Context, tree: Checkout) -> dict[str, str | None]:
    """Unless this is set, even to nothing, current MIOpen loads a file that picks the compiler."""
    name = "CMAKE_TOOLCHAIN_FILE"
    is_open = name not in context.runner.environ and name not in context.request.defines
    return {name: ""} if tree.project == "miopen" and name in tree.top_script and is_open else {}


def _target_defines(context: Context, tree: Checkout) -> dict[str, str]:
    if not (targets := requested_targets(context)):
        return {}
    listed = ";".join(targets)
    is_given = asked(context).origin == target_option(context)
    defines = {} if is_given else {target_option(context): listed}
    if "HIP" in tree.languages:
        defines["CMAKE_HIP_ARCHITECTURES"] = listed
    return defines
