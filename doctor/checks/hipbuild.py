"""A real kernel for each target: offline as the build does, and through hiprtc as MIOpen does."""

import glob
import signal
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from doctor.checkout import checkout, projects
from doctor.checks.targets import usable_targets
from doctor.checks.unforeseen import explain_output
from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome, Skip, once
from doctor.core.model import Finding, Fix
from doctor.core.probe import error_line, probe, probe_source
from doctor.fixes.advice import install, set_variables
from doctor.gpu.device import run_time_severity
from doctor.gpu.survey import usable_gpus
from doctor.toolchain import hip_toolchain, toolchain
from doctor.toolchain.identity import ANY_TARGET
from doctor.toolchain.installs import Install, installs
from envs.support.process import Completed

_NOT_LOADED = 2
_DEVICE_LIBS = "HIP_DEVICE_LIB_PATH"


def _targets(context: Context) -> Sequence[str]:
    """If no target is known, use any: that still shows whether the toolchain works."""
    return tuple(usable_targets(context)) or (ANY_TARGET,)


def _flags(target: str) -> list[str]:
    return ["-mcode-object-version=6"] if "generic" in target else []


@once
def _first_failed_kernel(context: Context) -> tuple[str, Completed] | None:
    tools, _ = hip_toolchain(context)
    tree = checkout(context)
    standard = "-std=c++2a" if tree and tree.needs_cxx20 else "-std=c++17"
    source = probe_source(context, "kernel.hip")
    for number, target in enumerate(_targets(context)):
        bare = ["-DBARE", "-nogpuinc"] if number else []
        argv = [*tools.hip_command, standard, "-w", "--cuda-device-only", *bare, *_flags(target)]
        argv += [f"--offload-arch={target}", "-c", source.name, "-o", "kernel.o"]
        if not (done := probe(context, argv)).ok:
            return target, done
    return None


def check_offline(context: Context) -> Outcome | Finding:
    if not (failure := _first_failed_kernel(context)):
        return Outcome(f"a kernel compiles for {', '.join(_targets(context))}")
    target, done = failure
    _, hip = hip_toolchain(context)
    summary = f"{hip.path} cannot compile a trivial kernel for {target}."
    return _failed(context, done, summary, target)


def _failed(context: Context, done: Completed, summary: str, target: str) -> Finding:
    evidence = [error_line(context, done.output)]
    unexplained = finding("hipbuild.failed", summary, subject=target, evidence=evidence)
    found = explain_output(context, done.output) or unexplained
    if found.id == "rocm.mixed-versions" and context.runner.environ.get(_DEVICE_LIBS):
        text = f"{_DEVICE_LIBS} names the device libraries of another release. Unset it."
        return replace(found, fix=set_variables(text, {_DEVICE_LIBS: None}))
    return found


def check_hiprtc(context: Context) -> Outcome | Finding:
    if "miopen" not in projects(context):
        raise Skip("only MIOpen compiles kernels at run time")
    library = next(filter(None, (_hiprtc_in(context, rocm) for rocm in _rocms(context))), None)
    if library is None:
        raise Skip("no hiprtc library")
    program = _build_helper(context)
    targets = _targets(context)
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda it: _compile(context, program, library, it), targets))
    for target, done in zip(targets, runs, strict=True):
        if not done.ok:
            return _hiprtc_fault(context, done, library, target)
    reason = f"hiprtc compiles a kernel for {', '.join(targets)}"
    if not usable_targets(context) and not usable_gpus(context):
        reason += "; with no GPU it needs the target named, and otherwise fails with an empty log"
    return Outcome(reason)


def _rocms(context: Context) -> list[Install]:
    tools = toolchain(context)
    return [tools.install] if tools and tools.install else installs(context)


def _hiprtc_in(context: Context, rocm: Install) -> str | None:
    if rocm.library_dir is None:
        return None
    # Up to ROCm 5.7 hiprtc may be a part of the HIP runtime library.
    own = context.runner.glob(f"{glob.escape(rocm.library_dir)}/libhiprtc.so*")
    return own[0] if own else rocm.runtime


def _build_helper(context: Context) -> str:
    """Build a C program that calls hiprtc, which may crash. An image may have no Python."""
    tools = toolchain(context)
    source = probe_source(context, "hiprtc.c")
    program = str(source.with_suffix(""))
    for compiler in filter(None, (tools.cc if tools else None, context.runner.which("cc"))):
        if probe(context, [compiler, "-w", source.name, "-o", program, "-ldl"]).ok:
            return program
    raise Skip("no working C compiler to build the probe with")


def _compile(context: Context, program: str, library: str, target: str) -> Completed:
    # comgr's cache would both hide a fault and leave files in the user's home.
    variables = {"AMD_COMGR_CACHE": "0", "TMPDIR": context.runner.environ.get("TMPDIR")}
    argv = ["/bin/sh", "-c", 'ulimit -c 0; exec "$@"', "sh", program, library]
    argv += [f"--gpu-architecture={target}", *_flags(target)]
    return probe(context, argv, variables=variables)


def _hiprtc_fault(context: Context, done: Completed, library: str, target: str) -> Finding:
    # MIOpen still builds, and fails when it first runs a kernel.
    severity = run_time_severity(context, "warning" if checkout(context) else "error")
    if done.returncode == _NOT_LOADED:
        summary = f"{library} does not load, so MIOpen cannot compile kernels at run time."
        fix = Fix("Reinstall HIP and comgr.", install(context, "hip", "comgr"))
        evidence = [done.output.strip()]
        unloaded = finding("hipbuild.compiler-missing", summary, evidence=evidence, fix=fix)
        found = explain_output(context, done.output) or unloaded
    else:
        crashed = done.returncode in (-signal.SIGSEGV, 128 + signal.SIGSEGV)
        verb = "crashes on" if crashed else "cannot compile"
        summary = (
            f"hiprtc {verb} a trivial kernel for {target}, though the temp directory works "
            "and the target was named. MIOpen compiles its kernels this way."
        )
        found = _failed(context, done, summary, target)
    return replace(found, severity=severity)


_TOOLCHAIN = ("cxx.headers", "rocm.device-libs")
CHECKS = (
    Check("hipbuild.offline", check_offline, after=_TOOLCHAIN, head_start=_first_failed_kernel),
    Check("hipbuild.hiprtc", check_hiprtc, after=("tmpdir.usable", *_TOOLCHAIN)),
)
