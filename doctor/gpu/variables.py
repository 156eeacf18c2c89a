"""The variables that hide GPUs from a process, or override a GPU's target."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from doctor.gpu.device import Gpu
from doctor.targets.gpu_table import processor_name

ROCR_FILTER = "ROCR_VISIBLE_DEVICES"
OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"


class Filter(NamedTuple):
    """What one `*_VISIBLE_DEVICES` variable does."""

    variable: str
    offered: int
    kept: tuple[Gpu, ...]
    bad_entry: str | None
    """The first entry that names no GPU. The runtime ignores it and all that follow."""


def filters(environ: Mapping[str, str], gpus: Sequence[Gpu]) -> list[Filter]:
    """The runtime filters first; HIP then numbers what is left from 0 and filters again."""
    hip = "HIP_VISIBLE_DEVICES" if "HIP_VISIBLE_DEVICES" in environ else "CUDA_VISIBLE_DEVICES"
    applied = []
    for variable in (ROCR_FILTER, hip):
        if variable in environ:
            applied.append(_filter(variable, environ[variable], gpus))
            gpus = applied[-1].kept
    return applied


def _filter(variable: str, value: str, gpus: Sequence[Gpu]) -> Filter:
    kept: dict[int, Gpu] = {}
    for entry in filter(None, dict.fromkeys(map(str.strip, value.split(",")))):
        if (gpu := _named(entry, gpus)) is None:
            return Filter(variable, len(gpus), tuple(kept.values()), entry)
        kept[gpu.node] = gpu
    return Filter(variable, len(gpus), tuple(kept.values()), None)


def _named(entry: str, gpus: Sequence[Gpu]) -> Gpu | None:
    if re.fullmatch(r"[0-9]{1,9}", entry):
        return gpus[int(entry)] if int(entry) < len(gpus) else None
    if not re.fullmatch(r"(?i)GPU-[0-9a-f]+", entry):
        return None
    matches = [gpu for gpu in gpus if (gpu.uuid or "").lower().startswith(entry.lower())]
    return matches[0] if len({gpu.uuid for gpu in matches}) == 1 else None


def overrides(environ: Mapping[str, str]) -> list[str]:
    return sorted(name for name in environ if re.fullmatch(rf"{OVERRIDE}(_[0-9]+)?", name))


def override_for(environ: Mapping[str, str], gpu: Gpu) -> str | None:
    """The name of the variable that applies to this GPU."""
    return next((name for name in (f"{OVERRIDE}_{gpu.node}", OVERRIDE) if name in environ), None)


def overridden_target(value: str) -> str | None:
    """The processor that an override names. None if the runtime would refuse its form."""
    match = re.fullmatch(r"\s*([0-9]{1,2})\.([0-9]{1,3})\.([0-9]{1,3})", value)
    if not match:
        return None
    major, minor, step = map(int, match.groups())
    return processor_name(major, minor, step) if major < 64 and max(minor, step) < 256 else None
