"""AMD's package repositories, and the releases that each distro can have."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from envs.catalog.profiles import Profile, load_data, package_entry
from envs.support.errors import UsageError
from envs.support.versions import series_of, version_of

_VERSION = re.compile(r"(?:rocm-?|v)?(\d{1,2}\.\d{1,2})(?:\.0|(\.\d{1,2}))?", re.ASCII)
GPU_FAMILY = re.compile(r"gfx[0-9a-fx]{3,4}")


@dataclass(frozen=True)
class Release:
    """One ROCm release as packaged for one distro."""

    values: Mapping[str, str]
    """What the templates in data/amd.toml are filled with."""
    packages: Mapping[str, Any]
    setup: tuple[str, ...]
    root: str
    layout: str


def read_version(text: str) -> str | None:
    """Spell a version as AMD's URLs do: 7.0 and 7.2.3, never 7.0.0."""
    match = _VERSION.fullmatch(text.strip().lower())
    return match[1] + (match[2] or "") if match else None


def parse_version(typed: str) -> str:
    data = load_data("amd")
    if not (version := read_version(typed)):
        example = data["default_version"]
        raise UsageError(f"{typed!r} is not a ROCm version. Write it like 6.4 or {example}.")
    if not _generation(version) and str(series_of(version)) not in data["other_series"]:
        packaged = ", ".join(str(series_of(each)) for each in _releases())
        raise UsageError(f"AMD does not support ROCm {version}. It packages {packaged} and later.")
    return version


def default_version(profile: Profile) -> str:
    """The user's choice in rocm-ci.toml, or else the distro's default, or else the general one."""
    general = load_data("amd")["default_version"]
    return str(profile.get("rocm_version") or profile["amd"].get("default", general))


def closest_version(profile: Profile, wanted: str) -> str:
    """The distro's oldest release that is at least `wanted`, or else its newest.

    Releases that are packaged by GPU family are skipped, since they fit only some targets.
    """
    general = (each for each in _releases() if not is_packaged_by_gpu_family(each))
    usable = [each for each in general if is_supported(profile, each)]
    return next((each for each in usable if series_of(each) >= series_of(wanted)), usable[-1])


def _releases() -> list[str]:
    return [each for group in load_data("amd")["generations"] for each in group["releases"]]


def release_bound_needs() -> set[str]:
    """The ROCm packages that must all come from one release."""
    return set(load_data("amd")["layouts"]["classic"]) - {"half", "rocm-cmake"}


def _generation(version: str) -> Mapping[str, Any] | None:
    series = series_of(version)
    for generation in load_data("amd")["generations"]:
        is_later = "since" in generation and series >= version_of(generation["since"])
        if is_later or series in map(series_of, generation["releases"]):
            return dict(generation)
    return None


def is_packaged_by_gpu_family(version: str) -> bool:
    return "default_gpu_family" in (_generation(version) or {})


def release(profile: Profile, version: str, gpu_family: str | None = None) -> Release | None:
    """None if AMD publishes no repository of that generation for the distro."""
    generation, own = _generation(version), profile.get("amd", {})
    if not generation:
        return None
    address = generation["apt" if profile["manager"] == "apt" else "rpm"]
    names = {key: own[key] for key in ("codename", "classic", "therock") if key in own}
    names |= {"rocm": version, "series": str(series_of(version)), "family": ""}
    if usual_family := generation.get("default_gpu_family"):
        names["family"] = f"-{gpu_family or profile.get('gpu_family', usual_family)}"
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
        layout=generation["layout"],
    )


def is_supported(profile: Profile, version: str) -> bool:
    from packaging.specifiers import SpecifierSet

    listed = any(version in SpecifierSet(span) for span in profile["amd"]["supported"])
    return listed and release(profile, version) is not None
