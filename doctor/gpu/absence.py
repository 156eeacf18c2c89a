"""Why no GPU can be used. Hardware, driver, container and permissions each have their fix."""

import posixpath
import re
import shlex
from collections.abc import Sequence

from doctor.core.causes import finding
from doctor.core.check import Context
from doctor.core.model import Finding, Fix
from doctor.fixes.advice import set_variables, sudo
from doctor.gpu import sysfs
from doctor.gpu.device import run_time_severity
from doctor.gpu.driver import driver
from doctor.gpu.kfd import AMD
from doctor.gpu.rocminfo import rocminfo
from doctor.gpu.survey import accessible_gpus, all_gpus, device_files, device_filters, devices
from doctor.gpu.variables import Filter
from envs.runners.base import Runner

_GPU_CLASSES = (0x03, 0x12)  # display controller, processing accelerator
_PASS_DEVICES = (
    "Start the container with --device /dev/kfd --device /dev/dri (Apptainer: --rocm; "
    "Kubernetes: request amd.com/gpu)."
)


def explain_absence(context: Context) -> Finding:
    """Call it only when no GPU is visible."""
    if accessible_gpus(context):
        return _hidden(context, next(f for f in device_filters(context) if not f.kept))
    if all_gpus(context):
        return _out_of_reach(context)
    if _is_wsl(context):
        return _wsl(context)
    if cards := amd_cards(context.runner):
        return _no_driver(context, cards)
    if not context.runner.is_dir("/sys") and (report := rocminfo(context)) and report.failure:
        return _as_rocminfo_says(context, report.failure)
    if driver(context).loaded:
        return _no_driver(context, ())
    if in_container(context) and not context.runner.glob(sysfs.PCI_VENDORS):
        return _absent(context, "container", "This container sees no AMD GPU.", Fix(_PASS_DEVICES))
    fix = Fix("A build with named targets needs no GPU. To run programs, use a machine with one.")
    return _absent(context, "hardware", "No AMD GPU was found.", fix)


def _absent(
    context: Context, subject: str, summary: str, fix: Fix, evidence: Sequence[str] = ()
) -> Finding:
    severity = run_time_severity(context, "info")
    return finding(
        "gpu.absent", summary, severity=severity, subject=subject, evidence=evidence, fix=fix
    )


def _as_rocminfo_says(context: Context, failure: str) -> Finding:
    """The finding for a saved machine that consists only of rocminfo's output."""
    if "No such file" in failure:
        return _not_passed(context, sysfs.KFD)
    if sysfs.KFD in failure:
        return _no_permission(context, [sysfs.KFD])
    if "NOT loaded" in failure:
        summary = "The amdgpu driver is not loaded, or there is no AMD GPU."
        fix = Fix("Run `rocm-doctor capture` on that machine to tell which.")
        return _absent(context, "driver", summary, fix, [failure])
    summary, severity = "rocminfo fails before it lists a GPU.", run_time_severity(context)
    return finding("runtime.init-failed", summary, severity=severity, evidence=[failure])


def _hidden(context: Context, culprit: Filter) -> Finding:
    name = culprit.variable
    advice = f"Unset {name}, or list indices from 0 to {culprit.offered - 1}."
    if "SLURM_JOB_ID" in context.runner.environ:
        advice += " Under Slurm, ask for a GPU with --gpus."
    return _absent(
        context,
        name,
        f"{name} hides every GPU.",
        set_variables(advice, {name: None}),
        [f"{name}={shlex.quote(context.runner.environ[name])}"],
    )


def _out_of_reach(context: Context) -> Finding:
    """The driver has GPUs, but this process can open none."""
    found = devices(context)
    allowed = [gpu for gpu in all_gpus(context) if not gpu.denied]
    if found and sysfs.KFD not in found.present:
        return _not_passed(context, sysfs.KFD)
    if not found or not allowed:
        return finding(
            "gpu.permission",
            "The device cgroup of this job or container allows no GPU.",
            severity=run_time_severity(context, "info"),
            subject="cgroup",
            fix=Fix(f"Under Slurm, ask for one with --gpus=1. Otherwise: {_PASS_DEVICES}"),
        )
    passed = [gpu for gpu in allowed if found.present.issuperset(device_files(gpu))]
    if not passed:
        return _not_passed(context, device_files(allowed[0])[-1])
    needed = dict.fromkeys(path for gpu in passed for path in device_files(gpu))
    return _no_permission(context, [path for path in needed if path in found.closed])


def _not_passed(context: Context, path: str) -> Finding:
    advice = _PASS_DEVICES
    if not in_container(context):
        advice += " Outside a container, udev has not made the file: run `udevadm trigger`."
    summary = f"The driver has a GPU, but {path} is not here."
    return _absent(context, "container", summary, Fix(advice))


def _no_permission(context: Context, closed: list[str]) -> Finding:
    return finding(
        "gpu.permission",
        f"This user may not read and write {' or '.join(closed[:2])}.",
        severity=run_time_severity(context, "info"),
        subject=closed[0],
        fix=_permission_fix(context, closed),
    )


def _permission_fix(context: Context, closed: list[str]) -> Fix:
    owners = [("render", "render"), ("video", "video")]
    if context.runner.runs_programs:
        listed = context.runner.shell('exec stat -L -c "%G %g" -- "$@"', *closed).stdout
        owners = list(dict.fromkeys(re.findall(r"(\S+) ([0-9]+)", listed))) or owners
    if in_container(context):
        flags = " ".join(f"--group-add {group_id}" for _, group_id in owners)
        return Fix(f"Start the container with {flags} (rootless podman: --group-add keep-groups).")
    names = ",".join(name for name, _ in owners if name not in ("root", "UNKNOWN"))
    if not names:
        return Fix("Ask an administrator for a udev rule that gives it to the group render.")
    command = f'{sudo(context)}usermod -aG {shlex.quote(names)} "$(id -un)"'
    return Fix(f"Join {names.replace(',', ' and ')}, then log in again.", (command,), manual=True)


def in_container(context: Context) -> bool:
    runner = context.runner
    if runner.runs_programs and (not runner.is_host or "KUBERNETES_SERVICE_HOST" in runner.environ):
        return True
    return bool(runner.glob(*sysfs.CONTAINER_MARKS))


def _is_wsl(context: Context) -> bool:
    found = devices(context)
    kernel = driver(context).kernel or context.runner.read_text("/proc/version") or ""
    return "microsoft" in kernel.lower() or (found is not None and sysfs.DXG in found.present)


def _wsl(context: Context) -> Finding:
    found = devices(context)
    summary = "This is WSL, where ROCm reaches a GPU through Windows and not through amdgpu."
    advice = (
        "Install AMD's Windows driver for WSL, and in the distro ROCm with librocdxg. "
        "Do not install amdgpu-dkms."
    )
    if found and sysfs.DXG not in found.present:
        summary = f"This is WSL, and {sysfs.DXG} is missing."
        advice = (
            "Use WSL 2 and run `wsl --update`. A container also needs --device /dev/dxg and "
            f"/usr/lib/wsl/lib mounted. {advice}"
        )
    return _absent(context, "wsl", summary, Fix(advice))


def amd_cards(runner: Runner) -> list[str]:
    """The sysfs directory of each AMD GPU on the PCI bus, whatever driver it has."""
    vendors = sysfs.read_files(runner, sysfs.PCI_VENDORS)
    folders = [posixpath.dirname(p) for p, text in vendors.items() if sysfs.number(text) == AMD]
    classes = sysfs.read_files(runner, *(f"{folder}/class" for folder in folders))
    return [
        posixpath.dirname(path)
        for path, text in classes.items()
        if (sysfs.number(text) or 0) >> 16 in _GPU_CLASSES
    ]


def _no_driver(context: Context, cards: Sequence[str]) -> Finding:
    evidence = [f"AMD GPU at PCI address {posixpath.basename(card)}" for card in cards[:1]]
    where = " on the host" if in_container(context) else ""
    events = sysfs.read_files(context.runner, *(f"{card}/uevent" for card in cards))
    if cards and sum("DRIVER=vfio-pci" in (text or "") for text in events.values()) == len(cards):
        summary = "The GPU is bound to vfio-pci, for a virtual machine."
        fix = Fix(f"Take it out of vfio-pci's ids{where} and reboot, or run in that machine.")
    elif blocker := _driver_blocker(context):
        summary, evidence = "A setting stops amdgpu from loading.", [blocker, *evidence]
        fix = Fix(f"Remove that setting{where}, rebuild the initramfs and reboot.")
    elif driver(context).loaded:
        summary = "The amdgpu driver is loaded, but offers no GPU for compute."
        advice = f"Read dmesg{where}. Usually firmware is missing, or the driver is too old."
        fix = Fix(advice, (f"{sudo(context)}dmesg | grep -iE 'amdgpu|kfd'",), manual=True)
    else:
        summary = "There is an AMD GPU, but the amdgpu driver is not loaded."
        advice = (
            f"Load it{where}. If that fails, install amdgpu-dkms for the running kernel; "
            "Secure Boot needs it signed."
        )
        fix = Fix(advice, (f"{sudo(context)}modprobe amdgpu",), manual=True)
    return _absent(context, "driver", summary, fix, evidence)


def _driver_blocker(context: Context) -> str | None:
    banned = r"nomodeset|amdgpu\.modeset=0|\S*blacklist=(\S*,)?amdgpu(,\S*)?"
    for argument in driver(context).arguments:
        if re.fullmatch(banned, argument[:300]):
            return f"{sysfs.KERNEL_ARGUMENTS}: {argument}"
    for path, text in sysfs.read_files(context.runner, sysfs.MODPROBE).items():
        if re.search(r"(?m)^blacklist +amdgpu *$", text or "") and not driver(context).loaded:
            return f"{path}: blacklist amdgpu"
    return None
