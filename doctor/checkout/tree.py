"""A checkout as configured with some options, and the questions that it answers."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from doctor.checkout import cpp_search, needs
from doctor.checkout.knowledge import package_of, project_facts, stated_lookup
from doctor.checkout.language import values
from doctor.checkout.language.dry_run import dry_run
from doctor.checkout.language.files import LISTS, Files, read_text
from doctor.checkout.language.trace import Lookup, Site, Trace
from doctor.checkout.location import Location, locate
from doctor.checkout.needs import Need
from doctor.core.model import Evidence

# In commands, roughly. They bound the time that a tree can take, and no real one comes near.
_WORK_PER_RUN = 300_000
_WORK_IN_ALL = 3_000_000

_DECLARED_OPTION = re.compile(
    r'(?i)\boption[ \t]*\(\s*(\w+)(?:\s+"[^"]{0,500}"\s+(\w+))?'
    r'|\bset[ \t]*\(\s*(\w+)\s+"?([^\s"]{0,200})"?\s+CACHE\s+(?!INTERNAL)'
)


@dataclass(frozen=True)
class BoostLookup:
    components: tuple[str, ...]
    config_only: bool
    static: bool
    version: str
    """The oldest that the tree accepts. Empty if it does not say."""


class Checkout:
    """Each answer is worked out when first asked for, on the basis that every lookup succeeds."""

    def __init__(
        self, location: Location, defines: Mapping[str, str], environ: Mapping[str, str]
    ) -> None:
        self.project = location.project
        self.root = location.root
        self.top = location.top
        self.monorepo = location.monorepo
        self.defines = {name.partition(":")[0]: value for name, value in defines.items()}
        self.facts = project_facts(location.project)
        self.files = Files(location.root, location.top)
        self._environ = environ
        self._work_left = _WORK_IN_ALL
        self.trace = self.rerun({})

    def rerun(
        self,
        changes: Mapping[str, str | None],
        *,
        finds: Callable[[Lookup], values.Truth] = lambda _: True,
        assumed: Mapping[str, str] | None = None,
    ) -> Trace:
        """Follow the CMake files again with other options. None leaves an option out."""
        merged = {**self.defines, **changes}
        defines = {name: value for name, value in merged.items() if value is not None}
        trace = dry_run(
            self.files,
            defines,
            environ=self._environ,
            assumed=assumed or {},
            finds=finds,
            budget=min(_WORK_PER_RUN, self._work_left),
        )
        self._work_left -= trace.work
        trace.lookups.extend(self._unstated_lookups(trace))
        return trace

    def _unstated_lookups(self, trace: Trace) -> Iterator[Lookup]:
        """What the sources include although no CMake file looks for it."""
        prefixes = (("CMAKE_PREFIX_PATH", trace.values.get("CMAKE_PREFIX_PATH", "")),)
        for reason, text in self.facts.unstated_needs.items():
            if reason in trace.options and values.truth(trace.values.get(reason, "")):
                site = replace(trace.options[reason].site, guards=(reason,))
            elif "/" in reason and (self.root / reason).is_file():
                site = Site(str(self.root / reason), 1)
            else:
                continue
            yield replace(stated_lookup(text, site), settings=prefixes)

    def evidence(self, text: str, site: Site) -> Evidence:
        return Evidence(text, os.path.relpath(site.file, self.top), site.line)

    @property
    def version(self) -> str | None:
        return self.trace.version

    @cached_property
    def rocm_release(self) -> str | None:
        """The ROCm release that the tree was written for, at the least."""
        headings = re.findall(
            r"(?m)^#.{0,80}?ROCm[ -](\d{1,2}\.\d+)", read_text(self.root / "CHANGELOG.md")
        )
        own = values.version(self.version or "")
        by_version = [
            rocm for first, rocm in self.facts.releases.items() if values.version(first) <= own
        ]
        return max((*headings, *by_version), key=values.version, default=None)

    @property
    def cmake_minimum(self) -> str | None:
        asked = (minimum.cmake for minimum in self.trace.minimums if minimum.site.certain)
        return max(asked, key=values.version, default=None)

    @property
    def cxx_standard(self) -> int | None:
        chosen = self.trace.values.get("CMAKE_CXX_STANDARD", "")
        asked = [int(chosen)] if re.fullmatch(r"[12]\d", chosen) else []
        return max(asked + self.trace.standards, default=None)

    @property
    def python_minimum(self) -> str | None:
        """None if the build needs no Python."""
        asked = [lookup.version or "3" for lookup in self._required("python")]
        return max((text.partition("...")[0] for text in asked), key=values.version, default=None)

    @property
    def languages(self) -> tuple[str, ...]:
        return tuple(self.trace.languages)

    @cached_property
    def options(self) -> dict[str, str]:
        """Every cache option with its default, which is empty where only CMake could tell."""
        matches = (
            m for text in self.files.scripts.values() for m in _DECLARED_OPTION.findall(text)
        )
        found = {name or other: default or value for name, default, other, value in matches}
        for name, option in self.trace.options.items():
            found[name] = option.default if values.known(option.default) else ""
        return {name: "" if "$" in value else value for name, value in found.items()}

    def has(self, name: str) -> bool:
        """Whether the tree reads an option. Some, such as GPU_ARCHS, it never declares."""
        return name in self.trace.options or name in self._words

    @cached_property
    def _words(self) -> frozenset[str]:
        templates = (read_text(path) for path in self.files.paths if path.endswith(".in"))
        words = set(re.findall(r"\w+", "\n".join((*self.files.scripts.values(), *templates))))
        if any(package_of(lookup).name == "hip" for lookup in self.trace.lookups):
            words |= {"GPU_TARGETS", "AMDGPU_TARGETS"}
        return frozenset(words)

    @cached_property
    def needs(self) -> tuple[Need, ...]:
        """What the tree cannot be built without, with these options."""
        found = []
        for package, lookups in needs.by_package(self._required()).items():
            version = max((lookup.version for lookup in lookups), key=values.version)
            components = dict.fromkeys(name for lookup in lookups for name in lookup.components)
            without = needs.way_out(self.rerun, self.trace, partial(needs.uses_of, package))
            site = lookups[0].site
            found.append(Need(package.name, package.title, version, (*components,), site, without))
        return tuple(found)

    def _required(self, name: str | None = None) -> list[Lookup]:
        return [
            lookup
            for lookup in self.trace.lookups
            if lookup.site.certain and name in (None, package_of(lookup).name)
            if needs.is_required(lookup, self.project)
        ]

    @property
    def boost(self) -> BoostLookup | None:
        if not (lookups := self._required("boost")):
            return None
        return BoostLookup(
            tuple(dict.fromkeys(name for lookup in lookups for name in lookup.components)),
            config_only=lookups[0].config_only,
            static=bool(values.truth(self.trace.values.get("Boost_USE_STATIC_LIBS", ""))),
            version=lookups[0].version,
        )

    @cached_property
    def library_use(self) -> cpp_search.LibraryUse:
        """From the sources that these options build, which leaves out tests that are off."""
        lists = (path for path in self.files.scripts if path.endswith(LISTS))
        folders = {os.path.dirname(path) for path in lists}
        added = tuple(f"{folder}/" for folder in self.trace.folders)
        unused = tuple(
            f"{folder}/"
            for folder in folders
            if os.path.dirname(folder) == self.files.root
            if not any(path.startswith(f"{folder}/") for path in added)
        )
        return cpp_search.library_use(
            path for path in self.files.paths if not path.startswith(unused)
        )

    @property
    def uses_for_each_n(self) -> bool:
        return self.library_use.for_each_n is not None

    @property
    def uses_filesystem(self) -> bool:
        return self.library_use.filesystem is not None

    @property
    def filesystem_fallback(self) -> bool:
        return self.library_use.filesystem_fallback

    @property
    def werror(self) -> bool:
        return bool(werror_sites(self.trace))

    @cached_property
    def pinned_ck(self) -> str | None:
        """The commit or tag of Composable Kernel that MIOpen's requirements.txt names."""
        text = read_text(self.root / "requirements.txt")
        found = re.search(r"(?im)^[ \t]*[\w-]+/composable_kernel@(\w[\w./-]*)", text)
        return found[1] if found else None


def werror_sites(trace: Trace) -> list[Site]:
    sites = [site for flag, site in trace.flags if flag == "-Werror" and site.certain]
    if "-Werror" in trace.values.get("CMAKE_CXX_FLAGS", "").split() and trace.minimums:
        sites.append(trace.minimums[0].site)
    return sites


def read_checkout(
    source: Path,
    project: str | None = None,
    defines: Mapping[str, str] | None = None,
    environ: Mapping[str, str] | None = None,
) -> Checkout:
    return Checkout(locate(source, project), defines or {}, environ or {})
