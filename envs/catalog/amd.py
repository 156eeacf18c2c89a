"""AMD's three generations of package repository, and the releases that each distro can have."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from envs.catalog.profiles import Profile, load_data, package_entry
from envs.support.errors import UsageError
from envs.support.versions import version_of

_VERSION = re.compile(r"(?:rocm-?|v)?(\d{1,2}\.\d{1,2})(?:\.0|(\.\d{1,2}))?", re.ASCII)


@dataclass(frozen=True)
class Release:
    """One ROCm release as packaged for one distro."""

    values: Mapping[str, str]
    """What the templates in data/amd.toml are filled with."""
    packages: Mapping[str, Any]
    setup: tuple[str, ...]
    root: str


def read_version(text: str) -> str | None:
    """Spell a version as AMD's URLs do: 7.0 and 7.2.3, never 7.0.0."""
    match = _VERSION.fullmatch(text.strip().lower())
    return match[1] + (match[2] or "") if match else None


def parse_version(typed: str) -> str:
    if version := read_version(typed):
        return version
    example = load_data("amd")["default_version"]
    raise UsageError(f"{typed!r} is not a ROCm version. Write it like 6.4 or {example}.")


def default_version(profile: Profile) -> str:
    return str(profile.get("rocm_version") or load_data("amd")["default_version"])


def release_bound_needs() -> set[str]:
    """The parts of ROCm that must all come from one release."""
    return set(load_data("amd")["layouts"]["classic"]) - {"half", "rocm-cmake"}


def _generation(version: str) -> Mapping[str, str] | None:
    for generation in load_data("amd")["generations"]:
        if version_of(generation["first"]) <= version_of(version) < version_of(generation["below"]):
            return dict(generation)
    return None


def release(profile: Profile, version: str) -> Release | None:
    """None if AMD publishes no repository of that generation for the distro."""
    generation, own = _generation(version), profile.get("amd", {})
    if not generation:
        return None
    address = generation["apt" if profile["manager"] == "apt" else "rpm"]
    names = {key: own[key] for key in ("codename", "classic", "therock") if key in own}
    names |= {"rocm": version, "series": ".".join(version.split(".")[:2])}
    try:
        url = address.format_map(names)
    except KeyError:
        return None
    layout = load_data("amd")["layouts"][generation["layout"]]
    return Release(
        values={**generation, **names, "apt": url, "rpm": url},
        packages={
            need: entry
            for need, entry in zip(layout, map(package_entry, layout.values()), strict=True)
            if version_of(entry.get("since", "")) <= version_of(version)
        },
        setup=tuple(load_data("amd")["setup"][profile["manager"]]),
        root=generation["root"].format_map(names),
    )


def is_supported(profile: Profile, version: str) -> bool:
    from packaging.specifiers import SpecifierSet

    listed = any(version in SpecifierSet(span) for span in profile["amd"]["supported"])
    return listed and release(profile, version) is not None
