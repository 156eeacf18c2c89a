"""What Composable Kernel does with a list of targets. Its own files are the authority."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from doctor.cmake.gpu_targets import (
    asked,
    has_gpu_archs,
    requested_targets,
    source_tree,
    target_option,
)
from doctor.core.causes import finding
from doctor.core.check import Context
from doctor.core.model import Finding, Fix, Severity
from doctor.fixes.advice import options
from doctor.targets.ck_limits import ck_group, needs_gpu_archs, unsupported_reason
from envs.support.versions import version_of

if TYPE_CHECKING:
    from doctor.checkout import Checkout

_HEADER, _ADDRESSING = "include/ck/ck.hpp", "CK_BUFFER_RESOURCE_3RD_DWORD"
_INSTANCES = "INSTANCES_ONLY"


def ck_faults(context: Context, severity: Severity) -> Iterator[Finding]:
    targets = requested_targets(context)
    tree = source_tree(context)
    script = tree.top_script if tree else ""
    listed = re.search(r"set\(CK_UNSUPPORTED_GPU_TARGETS\s([^)]*)", script)
    dropped = re.findall(r"gfx\w+", listed[1]) if listed else []
    kept = [target for target in targets if target not in dropped]
    for target in targets:
        reason = _unsupported(tree, target) if tree else unsupported_reason("ck", target)
        if target in dropped:
            reason = f"This Composable Kernel drops {target} and builds nothing for it"
        if reason:
            yield finding(
                "targets.unsupported",
                f"{reason}.",
                severity=severity if kept else "error",
                subject=f"ck:{target}",
                fix=Fix(
                    f"Leave {target} out, or use a release of Composable Kernel that has it. "
                    "MIOpen builds without it given -DMIOPEN_USE_COMPOSABLEKERNEL=OFF."
                ),
            )
    if needs_gpu_archs(kept) and target_option(context) != "GPU_ARCHS":
        yield _mixed(context, kept, severity)
    elif _INSTANCES in script and _INSTANCES in context.request.defines and asked(context).origin:
        yield finding(
            "targets.mixed-families",
            f"{_INSTANCES}, even when OFF, can make Composable Kernel choose sources for its "
            "default GPUs and not for GPU_TARGETS.",
            severity="warning",
            subject=_INSTANCES,
            fix=Fix(f"Leave out {_INSTANCES} or GPU_TARGETS, and use a fresh build directory."),
        )


def _unsupported(tree: Checkout, target: str) -> str | None:
    # A development tree is newer than the release that it names, and may have added a GPU since.
    # So the table is trusted only about GPUs that CK has dropped.
    dropped = tree.rocm_release and unsupported_reason("ck", target, tree.rocm_release)
    return (unsupported_reason("ck", target) if dropped else None) or _unknown_to(tree, target)


def _unknown_to(tree: Checkout, target: str) -> str | None:
    """ck.hpp defines an addressing macro for each supported GPU. No kernel compiles without it."""
    header = tree.read(_HEADER).replace("\\\n", " ")
    guarded = re.findall(r"(?m)^#(if|elif|else)\b(.*)\n(?:[ \t]*//.*\n)*#define (\w+)", header)
    name = target.partition(":")[0].removesuffix("-strict")
    if all(macro != _ADDRESSING for *_, macro in guarded) or not name.startswith("gfx"):
        return None
    generation = re.sub(r"-.*|(?<=[0-9])[0-9][0-9a-f]$", "", name).upper()
    defined = {f"__{name.replace('-', '_')}__", f"__{generation}__"}
    for directive, condition, macro in guarded:
        if directive == "else" or defined.intersection(re.findall(r"\w+", condition)):
            defined.add(macro)
    if _ADDRESSING in defined:
        return None
    return f"This Composable Kernel does not support {name}: {_HEADER} has no {_ADDRESSING} for it"


def has_no_default_targets(tree: Checkout, hip_version: str | None) -> bool:
    """Newer trees leave their default list empty from some HIP release on."""
    empty = r'GREATER_EQUAL (\d+)(\d{3})\d{5}\)\s*set\(CK_GPU_TARGETS ""\)'
    match = re.search(empty, tree.top_script)
    return match is not None and version_of(hip_version) >= version_of(f"{match[1]}.{match[2]}")


def _mixed(context: Context, targets: list[str], severity: Severity) -> Finding:
    if has_gpu_archs(context):
        defines = {"GPU_ARCHS": ";".join(targets)}
        fix = Fix(
            f"Use {options(defines)} in place of GPU_TARGETS. It builds the library alone; for "
            "tests and examples, give each family its own build directory.",
            defines=defines if severity != "info" else {},
        )
    else:
        groups = dict.fromkeys(
            ";".join(t for t in targets if ck_group(t) == ck_group(u)) for u in targets
        )
        builds = " and ".join(options({"GPU_TARGETS": group}) for group in groups)
        fix = Fix(f"This tree has no GPU_ARCHS. Use one build directory each for {builds}.")
    summary = (
        f"Composable Kernel's GPU_TARGETS compiles every source for all of {', '.join(targets)}, "
        "and sources meant for one family can fail for another."
    )
    return finding("targets.mixed-families", summary, severity=severity, fix=fix)
