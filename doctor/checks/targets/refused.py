"""Findings for the requested targets that the compiler refuses."""

import re
from collections.abc import Sequence

from doctor.cmake.gpu_targets import asked, named_project, requested_targets
from doctor.core.causes import finding
from doctor.core.check import Context, once
from doctor.core.model import Finding, Fix
from doctor.core.probe import ask, error_line
from doctor.targets.gpu_table import processor
from doctor.targets.typed import nearest_processor
from doctor.toolchain import toolchain
from doctor.toolchain.compiler_driver import WITHOUT_ROCM, ask_driver

_CODE_OBJECT_6 = "-mcode-object-version=6"


@once
def refusals(context: Context) -> dict[str, str] | None:
    """The compiler's message for each target that it refuses. None without a compiler."""
    found = toolchain(context)
    if not found or not found.hip_command:
        return None
    refused: dict[str, str] = {}
    remaining = list(requested_targets(context))
    # Some versions of clang report only the first bad target, so ask again about the rest.
    while remaining and (more := _refused_by_driver(context, found.hip_command, remaining)):
        refused |= more
        remaining = [target for target in remaining if target not in more]
    for target in remaining:
        if "generic" in target and (line := _ask_backend(context, found.hip_command, target)):
            refused[target] = line
    return refused


def _refused_by_driver(
    context: Context, command: Sequence[str], targets: list[str]
) -> dict[str, str]:
    output = ask_driver(context, command, targets).output
    refusal = r"(?m)^.*(?:invalid target ID|unsupported \w+ gpu architecture:?) '?([^'\s;]+)'?"
    return {match[1]: match[0] for match in re.finditer(refusal, output) if match[1] in targets}


def _ask_backend(context: Context, command: Sequence[str], target: str) -> str:
    """Only code generation notices that a generic target needs a newer code object version."""
    flags = [f"--offload-arch={target}", "--cuda-device-only", "-S", "-o", "-"]
    source = context.runner.scratch / "generic-target.hip"
    source.write_text("__attribute__((device, used)) void nothing() {}\n")
    done = ask(context, [*command, *flags, *WITHOUT_ROCM, source])
    stated = not done.ok and "code object version" in done.stderr
    return error_line(context, done.stderr, "code object version") if stated else ""


def refusal_finding(context: Context, target: str, line: str) -> Finding:
    found = toolchain(context)
    clang = (found.clang_major if found else None) or 0
    compiler = f"clang {clang}" if clang else "The compiler"
    named = target in map(str, asked(context).reading.targets)
    summary = f"{compiler} cannot build for {target}"
    if not named:
        summary += ", a GPU of this machine"
    if named_project(context) == "ck":
        summary += "; Composable Kernel silently drops such a target"
    return finding(
        "targets.unsupported",
        f"{summary}.",
        severity="error" if named else "warning",
        subject=target,
        evidence=[line],
        fix=Fix(_advice(target, line, clang)),
    )


def _advice(target: str, line: str, clang: int) -> str:
    if "code object version" in line:
        return f"Add {_CODE_OBJECT_6} to CMAKE_CXX_FLAGS, or name the GPUs one by one."
    entry = processor(target)
    if entry is None:
        guess = nearest_processor(target.partition(":")[0])
        return f"{f'Did you mean {guess}? ' if guess else ''}A new GPU needs a newer ROCm."
    if entry.retired and clang > entry.clang:
        return f"{entry.name} was a pre-release GPU, since dropped. Leave it out, or use gfx942."
    needed = f" (clang {entry.clang} or later)" if entry.clang > clang else ""
    return f"Use a newer ROCm{needed}, or leave {target} out."
