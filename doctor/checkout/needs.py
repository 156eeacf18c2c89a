"""What a dry run shows a tree to need, and the options that do away with a need."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from doctor.checkout.knowledge import Package, package_of
from doctor.checkout.language import values
from doctor.checkout.language.trace import Lookup, Site, Trace
from doctor.core.model import Fix
from doctor.fixes.advice import options

_MAX_TRIES = 40
_NEGATIVE_NAME = re.compile(r"(^|_)(DISABLE|NO|SKIP|WITHOUT)(_|$)")

Obstacles = Callable[[Trace], Sequence[Site]]
Rerun = Callable[[Mapping[str, str]], Trace]


@dataclass(frozen=True)
class Need:
    name: str
    """The name that the distro files use, or else the name that the tree looks up."""
    title: str
    version: str
    components: tuple[str, ...]
    site: Site
    without: Mapping[str, str]
    """The options that build without it. Empty if there are none."""


def is_required(lookup: Lookup, project: str) -> bool:
    """A QUIET lookup has a plan for failure, so what is known of the project does not apply."""
    return lookup.required or (project in package_of(lookup).required_by and not lookup.quiet)


def by_package(lookups: Iterable[Lookup]) -> dict[Package, list[Lookup]]:
    groups: dict[Package, list[Lookup]] = {}
    for lookup in lookups:
        groups.setdefault(package_of(lookup), []).append(lookup)
    return groups


def uses_of(package: Package, trace: Trace) -> list[Site]:
    """Where the tree looks a package up or links it. An option has to remove them all."""
    lookups = (lookup for lookup in trace.lookups if package_of(lookup) == package)
    return [*(lookup.site for lookup in lookups), *links_to(package, trace)]


def links_to(package: Package, trace: Trace) -> list[Site]:
    namespace = f"{package.targets or package.title}::"
    return [
        site
        for name, site in trace.links
        if name.startswith(namespace) and site.certain and name not in trace.targets
    ]


def way_out(
    rerun: Rerun, start: Trace, obstacles: Obstacles, keep: Collection[str] = ()
) -> dict[str, str]:
    """Switches that remove every obstacle and bring no new error. Empty if none are found.

    The other switches keep their values, as they would in a build folder that already exists.
    That is why comgr and hiprtc come out as a pair, although one's default follows the other.
    """
    switches = {
        name: value
        for name, option in start.options.items()
        if option.is_switch and values.known(value := start.cache.get(name, values.UNKNOWN))
    }
    old_errors = {(site.file, site.line) for _, site in start.errors}

    def remaining(trace: Trace) -> Sequence[Site]:
        errors = (site for _, site in trace.errors if site.certain)
        return [site for site in errors if (site.file, site.line) not in old_errors] or obstacles(
            trace
        )

    pending: list[dict[str, str]] = [{}]
    tried: list[dict[str, str]] = []
    while pending and len(tried) < _MAX_TRIES:
        if (changes := pending.pop()) in tried:
            continue
        tried.append(changes)
        trace = rerun(switches | changes) if changes else start
        if trace.problem:
            break
        if not (sites := remaining(trace)):
            return changes
        flips = _flips(trace, sites[0], switches)
        pending += [
            changes | {name: flips[name]}
            for name in reversed(flips)
            if name not in changes and name not in keep
        ]
    return {}


def offering(fix: Fix, without: Mapping[str, str]) -> Fix:
    """The fix, and the other way out if there is one."""
    text = f"{fix.text} Or build without it: {options(without)}."
    return replace(fix, text=text, without=without) if without else fix


def _flips(trace: Trace, site: Site, switches: Mapping[str, str]) -> dict[str, str]:
    """The changes that could keep a site from being reached. Each turns a feature off."""
    flips = {}
    for name in trace.deciders(site):
        off = "ON" if _NEGATIVE_NAME.search(name) else "OFF"
        if name in switches and values.spell(values.truth(switches[name])) != off:
            flips[name] = off
    return flips
