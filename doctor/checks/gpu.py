"""Can a program use a GPU here, and does it see the GPU's real target?"""

from collections.abc import Iterator

from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome, Skip
from doctor.core.model import Finding, Fix, Severity
from doctor.fixes.advice import set_variables
from doctor.gpu.device import run_time_severity
from doctor.gpu.rocminfo import rocminfo
from doctor.gpu.survey import (
    all_gpus,
    count_by_target,
    device_filters,
    machine_is_described,
    visible_gpus,
)
from doctor.gpu.variables import overridden_target, override_for, overrides
from doctor.targets.gpu_table import processor

_MIOPEN_OVERRIDE = "MIOPEN_DEVICE_ARCH"


def check_present(context: Context) -> Outcome | Finding:
    if not machine_is_described(context):
        raise Skip("the saved machine has no sys/, so its GPUs are unknown")
    if gpus := visible_gpus(context):
        return Outcome(count_by_target(gpus), list(_bad_filter_entries(context)))
    from doctor.gpu.absence import explain_absence

    return explain_absence(context)


def _bad_filter_entries(context: Context) -> Iterator[Finding]:
    for applied in device_filters(context):
        if applied.bad_entry not in (None, "-1"):
            yield finding(
                "gpu.absent",
                f"{applied.variable} ends at {applied.bad_entry!r}, which is none of the "
                f"{applied.offered} available GPUs, so only {len(applied.kept)} can be used.",
                severity="info",
                subject=applied.variable,
                fix=Fix(f"List indices from 0 to {applied.offered - 1}, with commas between."),
            )


def check_runtime(context: Context) -> Outcome | Finding:
    if not visible_gpus(context):
        raise Skip("no GPU can be used")
    if (report := rocminfo(context)) is None:
        raise Skip("there is no rocminfo to ask")
    if not report.failure:
        return Outcome(f"rocminfo lists {count_by_target(report.gpus) or 'no GPU'}")
    environ = context.runner.environ
    if not all(overridden_target(environ[name]) for name in overrides(environ)):
        raise Skip("a malformed override stops the runtime")
    cause, summary = "runtime.init-failed", "The GPU is accessible, but rocminfo fails."
    if report.hung:
        cause, summary = "gpu.hang", "The GPU is accessible, but rocminfo hangs on it."
    severity = run_time_severity(context)
    evidence = [] if report.hung else [report.failure]
    return finding(cause, summary, severity=severity, subject="rocminfo", evidence=evidence)


def check_override(context: Context) -> Outcome:
    environ = context.runner.environ
    faults = [fault for name in overrides(environ) for fault in _override_faults(context, name)]
    if environ.get(_MIOPEN_OVERRIDE):
        severity = run_time_severity(context, "warning" if visible_gpus(context) else "info")
        effect = "makes MIOpen throw at every kernel launch"
        faults.append(_bad_override(context, _MIOPEN_OVERRIDE, effect, severity))
    return Outcome.of(faults, "no GPU's target is overridden")


def _override_faults(context: Context, name: str) -> Iterator[Finding]:
    environ, severity = context.runner.environ, run_time_severity(context)
    if (claimed := overridden_target(environ[name])) is None:
        effect = "stops the runtime: it must be three decimal numbers, as 9.0.10 is for gfx90a"
        yield _bad_override(context, name, effect, severity)
        return
    covered = (gpu for gpu in visible_gpus(context) if override_for(environ, gpu) == name)
    real = [t for t in dict.fromkeys(gpu.target for gpu in covered) if t]
    if real == [claimed]:
        return
    if (entry := processor(claimed)) is None:
        yield _bad_override(context, name, f"names {claimed}, which is not a known GPU", severity)
    elif unlike := [t for t in real if (own := processor(t)) and own.family != entry.family]:
        effect = f"gives {', '.join(unlike)} the code of {claimed}, whose instructions differ"
        yield _bad_override(context, name, effect, severity)
    elif real:
        effect = f"runs {claimed} code on {', '.join(real)}, which often works but is unsupported"
        yield finding(
            "targets.bad-override",
            f"{name}={environ[name]} {effect}.",
            severity="info",
            subject=name,
            fix=Fix(f"Build for {claimed} while it is set, and unset it if kernels misbehave."),
        )


def _bad_override(context: Context, name: str, effect: str, severity: Severity) -> Finding:
    summary = f"{name}={context.runner.environ[name][:40]!r} {effect}."
    fix = set_variables(f"Unset {name} and build for the GPU's own target.", {name: None})
    return finding("targets.bad-override", summary, severity=severity, subject=name, fix=fix)


def check_large_bar(context: Context) -> Outcome | Finding:
    gpus = all_gpus(context)
    if not (known := [gpu for gpu in gpus if gpu.large_bar is not None]):
        raise Skip("sysfs does not show the size of the BAR" if gpus else "no GPU")
    if not (small := [gpu for gpu in known if not gpu.large_bar]):
        return Outcome("the CPU sees all VRAM")
    return finding(
        "gpu.small-bar",
        f"The CPU sees only part of the VRAM of {count_by_target(small)}, which rules out "
        "peer-to-peer copies over PCIe and CPU-mapped GPU memory.",
        severity="warning" if len(gpus) > 1 else "info",
    )


CHECKS = (
    Check("gpu.present", check_present, runs_programs=False),
    Check("targets.override", check_override, runs_programs=False),
    Check("gpu.runtime", check_runtime, runs_programs=False),
    Check("gpu.large-bar", check_large_bar, runs_programs=False),
)
