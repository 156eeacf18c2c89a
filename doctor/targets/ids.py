"""Target ids as clang and the runtime read them: `processor[:sramecc±][:xnack±]`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from doctor.targets.gpu_table import processor

FEATURES = ("sramecc", "xnack")
SPIRV = "amdgcnspirv"
_PROCESSOR = (
    rf"gfx(?:[6-9]|[1-9][0-9])[0-9][0-9a-f](?:-strict)?|gfx[0-9]{{1,2}}(?:-[0-9])?-generic|{SPIRV}"
)


class Target(NamedTuple):
    """A feature is None if code runs in either mode, or if a device's mode is unknown."""

    processor: str
    sramecc: bool | None = None
    xnack: bool | None = None

    def __str__(self) -> str:
        return self.processor + "".join(
            f":{name}{'+' if on else '-'}" for name, on in self.stated.items()
        )

    @property
    def stated(self) -> dict[str, bool]:
        modes = zip(FEATURES, (self.sramecc, self.xnack), strict=True)
        return {name: on for name, on in modes if on is not None}

    def is_for(self, device: Target) -> bool:
        """Whether this code is for the device's processor, features aside."""
        entry = processor(device.processor)
        generic = entry.generic if entry else ""
        return self.processor.removesuffix("-strict") in (device.processor, generic, SPIRV)

    def clashes(self, device: Target) -> list[str]:
        """The features that this code states and the device has the other way."""
        return [name for name, on in self.stated.items() if device.stated.get(name, on) != on]

    def runs_on(self, device: Target) -> bool:
        return self.is_for(device) and not self.clashes(device)


def is_processor(name: str) -> bool:
    """Whether the name looks like gfx90a or gfx11-generic. It need not be in our table."""
    return re.fullmatch(_PROCESSOR, name) is not None


def parse_id(text: str) -> Target:
    """Read one exactly spelt id. ValueError says what is wrong with its form."""
    name, *suffixes = text.split(":")
    if not is_processor(name):
        raise ValueError("it is not the name of a GPU")
    modes: dict[str, bool] = {}
    for suffix in suffixes:
        feature = suffix[:-1]
        if suffix in FEATURES:
            raise ValueError(f"{suffix} needs a sign, + or -")
        if feature not in FEATURES or suffix[-1] not in "+-":
            raise ValueError("the only features are sramecc and xnack, each with + or -")
        if feature in modes:
            raise ValueError(f"it states {feature} twice")
        modes[feature] = suffix[-1] == "+"
    return Target(name, modes.get("sramecc"), modes.get("xnack"))


def without_foreign_features(target: Target) -> Target:
    """The target without any feature that its processor is known not to have."""
    entry = processor(target.processor)
    kept = {name: on for name, on in target.stated.items() if not entry or name in entry.features}
    return Target(target.processor, kept.get("sramecc"), kept.get("xnack"))


def conflicting_pair(targets: Iterable[Target]) -> tuple[Target, Target] | None:
    """Two ids that clang refuses together, such as gfx90a and gfx90a:xnack+."""
    first: dict[str, Target] = {}
    for target in targets:
        earlier = first.setdefault(target.processor, target)
        if earlier.stated.keys() != target.stated.keys():
            return earlier, target
    return None
