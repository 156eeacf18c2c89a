"""A checkout on one machine: the dry run again, now with CMake's real answers."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from doctor.checkout import needs, required_checkout
from doctor.checkout.knowledge import Package, package_of
from doctor.checkout.language.trace import Lookup, Mention, Site, Trace
from doctor.checkout.language.values import Truth
from doctor.checkout.probe import Answer, Answers, ask_cmake
from doctor.checkout.tree import Checkout
from doctor.core.check import Context, once

_MAX_ROUNDS = 3
_MAX_LOOKUPS = 300


class Survey:
    def __init__(self, context: Context, tree: Checkout) -> None:
        self.tree = tree
        self.answers = Answers()
        self._context = context
        # Asking for the fallbacks at once usually saves a second configure.
        fallbacks = tree.rerun({}, finds=lambda lookup: lookup.required).lookups
        lookups = [*tree.trace.lookups, *fallbacks]
        for _ in range(_MAX_ROUNDS):
            self._ask(lookups)
            self.trace = self.rerun({})
            if not (lookups := self._unasked(self.trace.lookups)):
                break

    def _ask(self, lookups: Iterable[Lookup]) -> None:
        if new := self._unasked(lookups)[:_MAX_LOOKUPS]:
            tree = self.tree
            # Only other projects look for packages that want a C compiler, and finding one is slow.
            languages = (
                ("C", "CXX") if tree.project == "cmake" and "C" in tree.languages else ("CXX",)
            )
            prefixes = [tree.trace.values.get("CMAKE_INSTALL_PREFIX", "")]
            ask_cmake(self._context, new, self.answers, languages=languages, prefixes=prefixes)

    def _unasked(self, lookups: Iterable[Lookup]) -> list[Lookup]:
        fresh = (lookup for lookup in lookups if lookup not in self.answers.by_lookup)
        return [lookup for lookup in dict.fromkeys(fresh) if _is_for_cmake(lookup)]

    def answer(self, lookup: Lookup) -> Answer | None:
        """CMake's answer, else its last for the same name. Other options may bring new lookups."""
        asked = self.answers.by_lookup
        alike = (
            asked[other] for other in reversed(asked) if other.arguments[:1] == lookup.arguments[:1]
        )
        return asked.get(lookup) or next(alike, None)

    def rerun(self, changes: Mapping[str, str | None]) -> Trace:
        return self.tree.rerun(changes, finds=self._finds, assumed=self.answers.variables)

    def _finds(self, lookup: Lookup) -> Truth:
        """A required lookup counts as met, so that the run reaches what would fail next."""
        answer = self.answer(lookup)
        return lookup.required or (answer.found if answer else None)

    def has(self, name: str, components: Sequence[str] = ()) -> bool:
        """Whether any lookup found this package, with these components."""
        return any(
            answer.found
            and package_of(lookup).name == name
            and {*components} <= {*lookup.components}
            for lookup, answer in self.answers.by_lookup.items()
        )

    def failed(self, trace: Trace) -> list[Lookup]:
        return [
            lookup
            for lookup in trace.lookups
            if lookup.site.certain and not package_of(lookup).checked_elsewhere
            if (answer := self.answer(lookup)) and not answer.found
        ]

    def unmet(self, trace: Trace) -> dict[Package, list[Lookup]]:
        """The packages for want of which the build fails, with the lookups that fail."""
        return {
            package: lookups
            for package, lookups in needs.by_package(self.failed(trace)).items()
            if any(self._is_fatal(lookup, trace) for lookup in lookups)
        }

    def _is_fatal(self, lookup: Lookup, trace: Trace) -> bool:
        if lookup.required or said_about(lookup, trace, self._new_errors(trace)):
            return True
        if any(
            name == f"{lookup.variable}-NOTFOUND" and site.certain for name, site in trace.links
        ):
            return True
        package = package_of(lookup)
        downloaded = lookup.quiet and bool(trace.downloads)
        supplied_otherwise = downloaded or self.has(package.name, lookup.components)
        used = needs.is_required(lookup, self.tree.project) or needs.links_to(package, trace)
        return bool(used) and not supplied_otherwise

    def _new_errors(self, trace: Trace) -> list[Mention]:
        return [error for error in trace.errors if error.text not in self._errors_anyway]

    @cached_property
    def _errors_anyway(self) -> set[str]:
        return {text for text, site in self.tree.trace.errors if site.certain}

    def way_out(self, obstacles: needs.Obstacles) -> dict[str, str]:
        """Options that remove the obstacles and leave the build short of nothing new."""
        short_already = self.unmet(self.trace)

        def every_obstacle(trace: Trace) -> Sequence[Site]:
            unmet = self.unmet(trace).items()
            new = [lookups[-1].site for package, lookups in unmet if package not in short_already]
            return obstacles(trace) or new

        return needs.way_out(self.rerun, self.trace, every_obstacle)

    def without(self, package: Package) -> dict[str, str]:
        def obstacles(trace: Trace) -> list[Site]:
            if self.has(package.name):
                return [lookup.site for lookup in self.unmet(trace).get(package, ())[::-1]]
            return needs.uses_of(package, trace)

        return self.way_out(obstacles)

    def elsewhere(self, lookup: Lookup) -> str | None:
        """A header under its package's other name, such as half.hpp for half/half.hpp."""
        names = [name for name in package_of(lookup).lookups if _same_file(name, lookup.name)]
        others = [replace(lookup, name=name, arguments=(lookup.variable, name)) for name in names]
        answers = Answers()
        if others:
            ask_cmake(self._context, others, answers)
        found = ((other, answer) for other, answer in answers.by_lookup.items() if answer.found)
        return next((posixpath.join(answer.path, other.name) for other, answer in found), None)


def _same_file(name: str, other: str) -> bool:
    return name != other and name.rpartition("/")[2] == other.rpartition("/")[2]


def _is_for_cmake(lookup: Lookup) -> bool:
    """HIP is another check's, but conditions hang on its version. Fortran the probe lacks."""
    package = package_of(lookup)
    return (
        package.name == "hip" or not package.checked_elsewhere
    ) and "Fortran" not in lookup.components


def said_about(lookup: Lookup, trace: Trace, messages: Sequence[Mention]) -> Mention | None:
    """The first of the tree's messages that hangs on this lookup's result."""
    names = {lookup.variable, lookup.variable.upper()}
    certain = (message for message in messages if message.site.certain)
    return next((m for m in certain if not names.isdisjoint(trace.deciders(m.site))), None)


@once
def survey(context: Context) -> Survey:
    return Survey(context, required_checkout(context))
