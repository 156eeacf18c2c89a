"""The files in data/distros: each says what a distro's packages and its image are made of."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from envs.support.datafile import read_bundled

DATA = Path(__file__).parents[1] / "data"
Profile = Mapping[str, Any]

_ACCUMULATING = ("needs", "without", "install", "run")


@cache
def profile_names() -> frozenset[str]:
    return frozenset(name.removesuffix(".toml") for name in os.listdir(DATA / "distros"))


@cache
def load_profile(name: str) -> Profile:
    own = read_bundled(DATA / "distros" / f"{name}.toml")
    return extend(load_profile(own["extends"]) if "extends" in own else {}, own)


def extend(parent: Profile, child: Profile) -> Profile:
    """Tables merge key by key, _ACCUMULATING lists are joined, and other values are replaced."""
    merged = dict(parent)
    for key, value in child.items():
        if key == "packages":
            merged[key] = _extend_packages(parent.get(key, {}), value)
        elif isinstance(value, dict):
            merged[key] = {**parent.get(key, {}), **value}
        elif key in _ACCUMULATING:
            merged[key] = [*parent.get(key, ()), *value]
        else:
            merged[key] = value
    return merged


def _extend_packages(parent: Profile, child: Profile) -> Profile:
    """An entry without `names` keeps those that it inherits."""
    merged = dict(parent)
    for need, entry in child.items():
        own = package_entry(entry)
        merged[need] = own if "names" in own else parent.get(need, {}) | own
    return merged


def package_entry(entry: str | Mapping[str, Any]) -> dict[str, Any]:
    return {"names": entry} if isinstance(entry, str) else dict(entry)


@cache
def load_data(name: str) -> Mapping[str, Any]:
    return read_bundled(DATA / f"{name}.toml")
