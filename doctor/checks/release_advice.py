"""Advice on which ROCm goes with which source."""

from functools import cache
from typing import Any

from doctor.checkout import checkout
from doctor.checkout.knowledge import DATA
from doctor.core.check import Context
from doctor.core.model import Fix
from doctor.fixes.advice import distro_profile
from doctor.toolchain import toolchain
from envs.catalog.definition import environments, unsupported_reason
from envs.support.datafile import read_bundled
from envs.support.versions import series_of

# About a year. MIOpen of ROCm 6.3 still builds with HIP 5.7, and not with HIP 5.2.
_MOST_RELEASES_BEHIND = 4
_FIRST_OF_THEROCK = "7.9"


@cache
def releases() -> dict[str, Any]:
    return read_bundled(DATA / "releases.toml")


def releases_apart(one: str, other: str) -> int:
    """For example, 6.0 and 5.7 are 1 apart. A major version that we do not know counts as many."""
    lower, higher = sorted((series_of(one), series_of(other)))
    between = [name for name in releases()["clang"] if lower < series_of(name) < higher]
    return len(between) + max(lower != higher, higher.major - lower.major)


def instead_of_the_distros_rocm(context: Context) -> Fix | None:
    """What to advise if the ROCm in the distro's own packages is far too old for the source."""
    tree, own = checkout(context), distro_profile(context).get("own_rocm")
    if not (tree and (release := tree.rocm_release) and own):
        return None
    if series_of(own) > series_of(release) or releases_apart(own, release) <= _MOST_RELEASES_BEHIND:
        return None
    return Fix(
        f"This distro's HIP {own} is too old for this source, so do not install it. "
        f"Build with ROCm {release}{in_environment(release)}."
    )


def fitting_toolchain(context: Context) -> str:
    """Advice for a source and a ROCm that do not match: change the ROCm, or change the source."""
    tree, tools = checkout(context), toolchain(context)
    release = tree.rocm_release if tree else None
    ways = [f"Build this source with ROCm {release}{in_environment(release)}."] if release else []
    if tools and tools.rocm_release:
        series = series_of(tools.rocm_release)
        tag = f"therock-{series}" if series >= series_of(_FIRST_OF_THEROCK) else f"rocm-{series}.*"
        ways.append(f"To use this ROCm, check out a tag {tag}.")
    return " ".join(ways)


def in_environment(release: str) -> str:
    """Names one of the product's environments that has this release, if any does."""
    fitting = [
        each
        for each in environments().values()
        if each.rocm_version and not unsupported_reason(each, release)
    ]
    # An embedded one needs no container engine, and AMD tests most on Ubuntu.
    best = max(fitting, key=lambda e: (e.is_embedded, e.name.startswith("ubuntu")), default=None)
    if best is None:
        return ""
    version = f" --rocm-version {release}" if best.chooses_rocm else ""
    return f", for example with `rocm-ci run --env {best.name}{version}`"
