"""Does a process get the XNACK mode that it asks for, and will the build load in that mode?"""

from doctor.cmake.gpu_targets import asked
from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome, Skip
from doctor.core.model import Finding, Fix
from doctor.fixes.advice import set_variables
from doctor.gpu.device import run_time_severity
from doctor.gpu.driver import DEVICE_PRIVATE, SVM, Driver, driver
from doctor.gpu.loading import load_fault
from doctor.gpu.survey import visible_gpus
from doctor.gpu.xnack_mode import VARIABLE, Obstacle, device_targets, xnack
from envs.support.versions import version_of

_GFXOFF = 0x8000
_NO_POWER_MANAGEMENT = "amdgpu.ppfeaturemask=0xffff3fff amdgpu.runpm=0"
_FIXES: dict[Obstacle, str] = {
    "gpu": f"Unset {VARIABLE} and use explicit copies or pinned memory, or use an Instinct GPU.",
    "mixed": "Keep that GPU out of the process's device cgroup: give a container only the other "
    "GPUs' render nodes, or let Slurm constrain devices. *_VISIBLE_DEVICES is not enough.",
    "kernel": f"Boot a kernel built with {SVM} and {DEVICE_PRIVATE}, or use a newer amdgpu-dkms.",
    "noretry": "Add amdgpu.noretry=0 to the host's kernel command line and reboot. Writing to "
    "the parameter's file in /sys has no effect.",
    "runtime": f"Check that the host's kernel has {SVM}. Some SR-IOV virtual GPUs never allow it.",
}


def check_mode(context: Context) -> Outcome:
    state, value = xnack(context), context.runner.environ.get(VARIABLE)
    faults = []
    if value == "1" and state.obstacle:
        summary = f"{VARIABLE}=1 is silently refused: {state.reason}."
        severity, fix = run_time_severity(context), Fix(_FIXES[state.obstacle])
        faults.append(finding("xnack.disabled", summary, severity=severity, fix=fix))
    elif value and value not in ("0", "1"):
        faults.append(_not_understood(context, value))
    elif state.on is None:
        raise Skip(state.reason)
    return Outcome(f"{state.mode}: {state.reason}", faults)


def _not_understood(context: Context, value: str) -> Finding:
    words = {"1": ("1", "true", "on", "yes", "y", "+"), "0": ("0", "false", "off", "no", "n", "-")}
    meant = next((digit for digit in words if value.strip().lower() in words[digit]), None)
    advice = f"Set {VARIABLE} to {meant or '1 or 0'}."
    harmless = meant is not None and xnack(context).on == (meant == "1")
    return finding(
        "xnack.disabled",
        f"{VARIABLE}={value[:40]!r} is ignored: only 1 and 0 count.",
        severity="info" if harmless else "warning",
        subject=VARIABLE,
        fix=set_variables(advice, {VARIABLE: meant}) if meant else Fix(advice),
    )


def check_targets(context: Context) -> Outcome:
    code, kinds = asked(context).reading.targets, device_targets(context)
    if not code or not kinds:
        raise Skip("no target is named" if kinds else "no GPU can be used")
    # Building for other machines is usual, and so is leaving out a display GPU.
    meant = [device for device in kinds if any(target.is_for(device) for target in code)]
    severity = run_time_severity(context, "warning" if meant else "info")
    found = (load_fault(context, "The build", code, device, severity) for device in meant or kinds)
    faults = [fault for fault in found if fault]
    return Outcome.of(faults, f"the build loads on {', '.join(map(str, meant))}")


def check_power_management(context: Context) -> Outcome | Finding:
    if not xnack(context).on or all(gpu.target != "gfx90a" for gpu in visible_gpus(context)):
        raise Skip("it concerns only gfx90a with XNACK on")
    amdgpu = driver(context)
    mask = amdgpu.parameters.get("ppfeaturemask", _GFXOFF)
    if not mask & _GFXOFF and amdgpu.parameters.get("runpm") == 0:
        return Outcome("idle power-down and run-time suspend are off")
    return finding(
        "gpu.hang",
        "gfx90a has been seen to hang with XNACK on while the driver's power management is "
        "active (driver 5.18.13; whether newer ones do is not known).",
        severity="warning" if _is_of_the_affected_age(amdgpu) else "info",
        subject="power-management",
        evidence=[f"amdgpu {amdgpu.version}" if amdgpu.version else ""],
        fix=Fix(f"If programs hang, boot the host with {_NO_POWER_MANAGEMENT}."),
    )


def _is_of_the_affected_age(amdgpu: Driver) -> bool:
    """AMD numbers its driver after the kernel that it comes from."""
    return version_of(amdgpu.version or amdgpu.kernel).major in (3, 4, 5)


CHECKS = (
    Check("xnack.mode", check_mode, runs_programs=False),
    Check("xnack.targets", check_targets, runs_programs=False),
    Check("gpu.power-management", check_power_management, runs_programs=False),
)
