"""What a build does when no target reaches it."""

from collections.abc import Iterator

from doctor.checks.targets.ck import has_no_default_targets
from doctor.cmake.gpu_targets import (
    FLAG,
    asked,
    given_options,
    ignored_options,
    named_project,
    requested_targets,
    source_tree,
)
from doctor.core.causes import finding
from doctor.core.check import Context, Skip
from doctor.core.model import Finding, Fix, Severity
from doctor.fixes.advice import options
from doctor.gpu.survey import all_gpus, machine_is_described, usable_gpus
from doctor.targets.typed import read_targets
from doctor.toolchain import toolchain


def missing_target_faults(context: Context) -> Iterator[Finding]:
    request = asked(context)
    if not request.origin and (ignored := ignored_options(context)):
        yield _ignored(context, ignored[0])
    elif (request.reading.native or not request.origin) and not machine_is_described(context):
        raise Skip("the saved machine does not say whether it has a GPU")
    elif request.reading.native and not usable_gpus(context):
        summary = "The target `native` stands for this machine's GPUs, and none can be used."
        yield finding("targets.autodetect", summary, fix=_naming_fix(context))
    elif not request.origin and not usable_gpus(context):
        severity, outcome = _outcome(context)
        summary = f"No GPU target is given and there is no GPU to detect, so {outcome}."
        yield finding("targets.autodetect", summary, severity=severity, fix=_naming_fix(context))
    elif not request.origin and named_project(context) == "ck":
        severity, outcome = _outcome(context)
        defines = {"GPU_TARGETS": ";".join(requested_targets(context))}
        yield finding(
            "targets.autodetect",
            f"No GPU target is given, and the build does not detect this machine's GPU: {outcome}.",
            severity="warning" if severity == "error" else "info",
            fix=Fix(f"To build for this machine alone, configure with {options(defines)}."),
        )


def _outcome(context: Context) -> tuple[Severity, str]:
    if named_project(context) != "ck":
        return "warning", "the compiler builds for a default GPU such as gfx906, silently"
    tree, tools = source_tree(context), toolchain(context)
    if tree and has_no_default_targets(tree, tools.hip_version if tools else None):
        return "error", "Composable Kernel has no default list for this HIP, and builds for no GPU"
    return "warning", "Composable Kernel builds for its whole default list, which takes far longer"


def _naming_fix(context: Context) -> Fix:
    present = dict.fromkeys(gpu.target for gpu in all_gpus(context) if gpu.target)
    example = options({"GPU_TARGETS": ";".join(present) or "gfx942"})
    return Fix(f"Name the GPUs that will run the code, with {FLAG} here or as in {example}.")


def _ignored(context: Context, option: str) -> Finding:
    meant = read_targets(given_options(context)[option])
    defines = {"GPU_TARGETS": ";".join(map(str, meant.targets))}
    fix = Fix(f"Configure with {options(defines)} instead.", defines=defines)
    return finding(
        "targets.autodetect",
        f"This project ignores {option}, so the build gets no target and takes its default.",
        severity="warning",
        subject=option,
        fix=fix if meant.targets and not meant.mistakes else Fix("Use GPU_TARGETS instead."),
    )
