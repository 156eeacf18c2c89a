"""Searching for options with which the tree configures, by configuring it again.

Each trial tests one guess for every blocker at once, so the number of trials does not grow with
the number of missing packages.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from doctor.checkout import required_checkout
from doctor.cmake.switches import Changes, Switches
from doctor.cmake.transcript import Download, Lookup, Message, Stack
from doctor.cmake.trial import Trial, configure, first_trial, run_trial
from doctor.core.check import Context
from doctor.core.model import Configure, Finding
from envs.support.process import Completed

_MOST_TRIALS = 10


@dataclass(frozen=True)
class Blocker:
    """Something that keeps the tree from building. The `defines` of its fix are tried first."""

    finding: Finding
    stacks: Sequence[Stack] = ()
    """The calls that fail. The blocker is removed if options make CMake skip all of them."""
    widest_first: bool = False
    """Try the option of the whole directory before that of the single command."""
    keep: Collection[str] = ()
    """Options that must not be changed to remove this blocker."""
    download: Download | None = None
    lookup: Lookup | None = None


@dataclass(frozen=True)
class Judgement:
    blockers: Sequence[Blocker]
    errors: Sequence[Message]
    """The errors that no blocker explains."""


@dataclass(frozen=True)
class Solution:
    trial: Trial
    """The last trial."""
    removed: Sequence[tuple[Blocker, Changes]]
    """Each blocker with the options changed to remove it. Empty if its own fix was enough."""
    remaining: Sequence[Blocker]
    errors: Sequence[Message]
    configure_plainly: Callable[[], Completed]

    @cached_property
    def plain(self) -> Completed | None:
        """The last trial repeated without record.cmake, if nothing explains why it failed."""
        is_unexplained = not self.remaining and (self.errors or not self.trial.done.ok)
        return self.configure_plainly() if is_unexplained else None

    @property
    def is_proven(self) -> bool:
        return not self.remaining and (self.plain is None or self.plain.ok)


@dataclass
class _Search:
    blocker: Blocker
    fix: Mapping[str, str]
    chosen: dict[Stack, Changes] = field(default_factory=dict)
    untried: dict[Stack, Iterator[Changes]] = field(default_factory=dict)
    has_failed: bool = False

    @property
    def changes(self) -> Changes:
        ways = () if self.has_failed else self.chosen.values()
        return {name: value for way in ways for name, value in way.items()}

    def try_next(self, stacks: Sequence[Stack], switches: Switches) -> None:
        self.fix = {}
        for stack in dict.fromkeys(stacks):
            if stack not in self.untried:
                conditions = switches.conditions(stack)[:: -1 if self.blocker.widest_first else 1]
                ways = switches.ways_around(conditions)
                self.untried[stack] = (w for w in ways if w.keys().isdisjoint(self.blocker.keep))
            self.chosen[stack] = next(self.untried[stack], {})
        self.has_failed |= not all(self.chosen.values())

    def answer(self, error: Message, switches: Switches) -> None:
        """If the tree refuses our changes, as in "A and B must be equal", turn more off."""
        refusal = switches.nearest_conditions(error.stack) if error.is_the_trees else []
        names = switches.tested_by(refusal)
        for stack, way in self.chosen.items():
            if not self.has_failed and not way.keys().isdisjoint(names):
                others = (w for w in switches.ways_around(refusal) if w.keys() - way.keys())
                if more := next((w for w in others if w.keys().isdisjoint(self.blocker.keep)), {}):
                    self.chosen[stack] = way | more
                else:
                    self.try_next([stack], switches)


def solve(
    context: Context,
    command: Configure,
    judge: Callable[[Trial], Judgement],
    copy: Path,
    made_ahead: Callable[[], Sequence[Trial]] = tuple,
) -> Solution:
    """`command` holds the fixes of the other checks, which the first trial did not wait for.

    `made_ahead` gives trials that need not be run again.
    """
    trial, tree = first_trial(context), required_checkout(context)
    first_errors = {error.stack for error in trial.transcript.errors}
    searches: dict[tuple[str, str], _Search] = {}
    cache = dict(trial.cache)
    for count in range(_MOST_TRIALS):
        judgement = judge(trial)
        switches = Switches(tree, cache := {**trial.cache, **cache})
        for error in judgement.errors:
            for search in searches.values() if error.stack not in first_errors else ():
                search.answer(error, switches)
        for blocker in judgement.blockers:
            is_new = _key(blocker) not in searches
            search = searches.setdefault(_key(blocker), _Search(blocker, _own_fix(blocker)))
            if not (is_new and search.fix):
                search.try_next(blocker.stacks, switches)
        defines = dict(command.defines)
        for search in searches.values():
            defines |= {**search.fix, **search.changes}
        is_current = (defines, command.variables) == (trial.defines, trial.variables)
        if is_current or count + 1 == _MOST_TRIALS:
            break
        is_hopeless = any(search.has_failed for search in searches.values())
        made = next((each for each in made_ahead() if each.defines == defines), None)
        trial = made or run_trial(
            context, copy, defines, command.variables, stop_at_fatal=not is_hopeless
        )
    remaining = set(map(_key, judgement.blockers))
    every_change = {n: v for search in searches.values() for n, v in search.changes.items()}
    removed = [
        (
            search.blocker if search.fix else _unproven(search.blocker),
            every_change if search.has_failed else search.changes,
        )
        for key, search in searches.items()
        if key not in remaining and (search.fix or search.chosen)
    ]
    plain = partial(configure, context, copy, trial.defines, trial.variables)
    return Solution(trial, removed, [*map(_unproven, judgement.blockers)], judgement.errors, plain)


def _key(blocker: Blocker) -> tuple[str, str]:
    return blocker.finding.id, blocker.finding.subject


def _own_fix(blocker: Blocker) -> Mapping[str, str]:
    return {} if blocker.finding.fix.commands else blocker.finding.fix.defines


def _unproven(blocker: Blocker) -> Blocker:
    """The blocker without the `defines` of its fix, which a trial has shown to be useless."""
    found = blocker.finding
    fix = replace(found.fix, defines={}) if _own_fix(blocker) else found.fix
    return replace(blocker, finding=replace(found, fix=fix))
