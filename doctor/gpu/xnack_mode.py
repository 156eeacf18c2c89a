"""The XNACK mode that a process would get, worked out the way the driver and runtime do."""

from typing import Literal, NamedTuple

from doctor.core.check import Context, once
from doctor.gpu.device import Gpu
from doctor.gpu.driver import DEVICE_PRIVATE, SVM, driver, kernel_options
from doctor.gpu.rocminfo import ran_with_current, rocminfo
from doctor.gpu.survey import all_gpus, usable_gpus
from doctor.targets.gpu_table import processor
from doctor.targets.ids import Target, without_foreign_features

VARIABLE = "HSA_XNACK"
Obstacle = Literal["gpu", "mixed", "kernel", "noretry", "runtime"]


class Xnack(NamedTuple):
    on: bool | None
    reason: str
    obstacle: Obstacle | None = None
    """What keeps XNACK off although it is asked for."""

    @property
    def mode(self) -> str:
        return "unknown" if self.on is None else "on" if self.on else "off"


@once
def xnack(context: Context) -> Xnack:
    asked = context.runner.environ.get(VARIABLE)
    expected = predict(context, asked)
    report = rocminfo(context)
    observed = report.xnack if report and ran_with_current(context, VARIABLE) else None
    if observed is None:
        return expected
    if observed == expected.on:
        return expected._replace(reason=f"{expected.reason}; rocminfo agrees")
    if asked == "1" and not observed:
        reason = f"rocminfo shows it off although {VARIABLE}=1"
        return Xnack(False, reason, "noretry" if _needing_noretry(context) else "runtime")
    return Xnack(observed, f"rocminfo shows it {'on' if observed else 'off'}")


def predict(context: Context, asked: str | None) -> Xnack:
    """The mode under this value of HSA_XNACK."""
    gpus = _deciding_gpus(context)
    if not gpus:
        if any(not gpu.denied for gpu in all_gpus(context)):
            return Xnack(False, "GPUs before gfx9 have no XNACK mode", "gpu")
        return Xnack(None, "no GPU to ask")
    if asked == "0":
        return Xnack(False, f"{VARIABLE}=0 turns it off")
    if refusal := _refusal(context, gpus):
        return refusal
    if unknown_gpus := _names([gpu for gpu in gpus if _xnack_policy(gpu) == "unknown"]):
        return Xnack(None, f"how the driver treats {unknown_gpus} is not known")
    return _on_request(context) if asked == "1" else _by_default(context, gpus)


def _deciding_gpus(context: Context) -> list[Gpu]:
    """One mode covers every GPU that the device cgroup allows, hidden by a variable or not."""
    return [gpu for gpu in all_gpus(context) if not gpu.denied and _xnack_policy(gpu) != "no-mode"]


def _xnack_policy(gpu: Gpu) -> str:
    entry = processor(gpu.target)
    return entry.xnack if entry else "unknown"


def _names(gpus: list[Gpu]) -> str:
    return ", ".join(dict.fromkeys(gpu.target or "an unidentified GPU" for gpu in gpus))


def _refusal(context: Context, gpus: list[Gpu]) -> Xnack | None:
    """The reason why XNACK is off regardless of HSA_XNACK and amdgpu.noretry, if any."""
    incapable = [gpu for gpu in gpus if _xnack_policy(gpu) == "never"]
    if len(incapable) == len(gpus):
        return Xnack(False, f"{_names(incapable)} cannot run with XNACK", "gpu")
    if incapable:
        reason = f"{_names(incapable)} cannot run with XNACK, which turns it off for every GPU"
        return Xnack(False, reason, "mixed")
    # amdgpu-dkms has its own SVM code, and needs only DEVICE_PRIVATE from the kernel.
    option = DEVICE_PRIVATE if driver(context).version else SVM
    if (options := kernel_options(context)) and not options[option]:
        return Xnack(False, f"the kernel was built without {option}", "kernel")
    if all(gpu.shared_memory is False for gpu in gpus):
        return Xnack(False, f"the driver offers no shared virtual memory ({SVM})", "kernel")
    return None


def _retries(gpu: Gpu, noretry: int | None) -> bool:
    return noretry == 0 or (noretry in (None, -1) and _xnack_policy(gpu) == "default")


def _needing_noretry(context: Context) -> list[Gpu]:
    noretry = driver(context).parameters.get("noretry")
    fixed_at_boot = (
        gpu for gpu in _deciding_gpus(context) if _xnack_policy(gpu) in ("opt-in", "default")
    )
    return [gpu for gpu in fixed_at_boot if not _retries(gpu, noretry)]


def _on_request(context: Context) -> Xnack:
    if not (held_back := _needing_noretry(context)):
        return Xnack(True, f"{VARIABLE}=1 turns it on")
    need = f"{_names(held_back)} needs amdgpu.noretry=0"
    if (noretry := driver(context).parameters.get("noretry")) is None:
        return Xnack(None, f"{need}, and the driver's setting is not known")
    return Xnack(False, f"{need}, and it is {noretry}", "noretry")


def _by_default(context: Context, gpus: list[Gpu]) -> Xnack:
    noretry = driver(context).parameters.get("noretry")
    on = all(_retries(gpu, noretry) for gpu in gpus)
    setting = "taken to be -1" if noretry is None else f"at {noretry}"
    return Xnack(on, f"the default for {_names(gpus)}, with amdgpu.noretry {setting}")


def device_targets(context: Context) -> tuple[Target, ...]:
    """Each kind of usable GPU with its modes: what a code object has to match."""
    on = xnack(context).on
    targets = (Target(gpu.target, gpu.sramecc, on) for gpu in usable_gpus(context))
    return tuple(map(without_foreign_features, dict.fromkeys(targets)))
