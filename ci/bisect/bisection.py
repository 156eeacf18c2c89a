"""A whole bisection: the failure at the bad commit, and the first commit that has it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ci.bisect.search import Mark, search
from ci.bisect.trials import Trials
from ci.matrix.cell import Cell
from ci.matrix.settings import Settings
from ci.matrix.step_tables import NO_STEP
from ci.resources.progress import say
from ci.results import STEP_STAGE, CellResult
from ci.source.history import Repository
from ci.verdict.comparison import judged
from ci.verdict.outcome import FAILED, INFRASTRUCTURE, PASSED, cause_of, was_cut_short
from envs.support.errors import UsageError

# One commit can hang or run out of memory. Several in a row mean that the machine is at fault.
_MOST_CUT_SHORT_IN_A_ROW = 3


@dataclass(frozen=True)
class Tried:
    commit: str
    mark: Mark
    reason: str = ""
    """Why it was skipped."""
    log: str | None = None


@dataclass
class Conclusion:
    """Its fields are those of `--format json`."""

    cell: str
    good: str
    bad: str
    failure: str | None = None
    first_bad: str | None = None
    candidates: Sequence[str] = ()
    """The commits that may be the first bad one, oldest first."""
    reason: str = ""
    """Why there is no `first_bad`."""
    tried: list[Tried] = field(default_factory=list)


class _Stopped(Exception):
    """The search cannot go on. The message says why."""


def ends_of(repository: Repository, good: str, bad: str) -> tuple[str, str]:
    """The commits to search between. A good ref on another branch stands for the merge base."""
    hint = " The clone is shallow: try `git fetch --unshallow`." if repository.is_shallow else ""

    def resolve(flag: str, ref: str) -> str:
        if ref.startswith("-") or not (commit := repository.commit(ref)):
            problem = f"{flag} {ref!r} is no branch, tag or commit of {repository.top}."
            raise UsageError(problem + hint)
        return commit

    first, last = resolve("--good", good), resolve("--bad", bad)
    if first == last:
        raise UsageError(f"--good {good!r} and --bad {bad!r} are the same commit")
    if not (fork := repository.ask("merge-base", first, last)):
        raise UsageError(f"--good {good!r} shares no history with --bad {bad!r}.{hint}")
    if fork == last:
        raise UsageError(f"--good {good!r} is newer than --bad {bad!r}. Are they swapped?")
    return fork, last


class Bisection:
    def __init__(
        self,
        cell: Cell,
        settings: Settings,
        repository: Repository,
        source: Path,
        ends: tuple[str, str],
    ) -> None:
        self.conclusion = Conclusion(cell.id, *ends)
        self._repository = repository
        self._trials = Trials(cell, settings, repository, source, self.conclusion.bad)
        self._cut_short: list[str] = []
        self._cut_short_in_a_row = 0

    def run(self) -> int:
        """Fill in the conclusion, and return the exit code."""
        found = self.conclusion
        try:
            self._search()
        except _Stopped as stop:
            found.reason, is_unfinished = str(stop), bool(self._cut_short_in_a_row)
        else:
            is_unfinished = not set(found.candidates).isdisjoint(self._cut_short)
        if is_unfinished:
            found.reason += " The same command goes on from here."
            return INFRASTRUCTURE
        self._trials.finish()
        return PASSED if found.first_bad else FAILED

    def _search(self) -> None:
        found, trials = self.conclusion, self._trials
        failing = self._failing_result()
        found.failure = judged(failing, failing).judgements[0].what
        say(f"looking for the first commit with {found.failure}")
        trials.settings = _narrowed(trials.settings, failing)
        if self._mark(found.good, failing) == "bad":
            raise _Stopped("The good commit has this failure too. Give an older one.")
        found.candidates = search(
            self._repository, found.good, found.bad, lambda commit: self._mark(commit, failing)
        )
        if len(found.candidates) == 1:
            found.first_bad = found.candidates[0]
        else:
            found.reason = "Commits were skipped, so any of these may be the first bad one."

    def _failing_result(self) -> CellResult:
        result = self._result(bad := self.conclusion.bad)
        if was_cut_short(result):
            raise _Stopped(f"The bad commit could not be built: {cause_of(result)}.")
        has_compiled = result.is_red or (result.coverage and result.coverage.compiled)
        if self._trials.settings.only_sources and not has_compiled:
            raise _Stopped("The bad commit builds none of the sources that --compile names.")
        if not result.is_red or not judged(result, result).judgements:
            raise _Stopped(
                f"The bad commit has no failure to look for: the cell ended as {result.status}. "
                "If the failure is in a source that this depth leaves out, name it with --compile."
            )
        self._record(Tried(bad, "bad", log=result.log))
        return result

    def _mark(self, commit: str, failing: CellResult) -> Mark:
        try:
            result = self._result(commit)
        except UsageError as error:  # the commit does not have the project
            return self._record(Tried(commit, "skipped", str(error)))
        if judged(failing, result).judgements[0].verdict == "pre-existing":
            return self._record(Tried(commit, "bad", log=result.log))
        if result.status == "passed" or _lacks_what_failed(result):
            return self._record(Tried(commit, "good", log=result.log))
        self._record(Tried(commit, "skipped", cause_of(result), result.log))
        if self._cut_short_in_a_row >= _MOST_CUT_SHORT_IN_A_ROW:
            raise _Stopped(f"The infrastructure keeps failing: {cause_of(result)}.")
        return "skipped"

    def _result(self, commit: str) -> CellResult:
        if not self._trials.has_result(commit):
            say(f"building {title(self._repository, commit)}")
        result = self._trials.result(commit)
        if was_cut_short(result):
            self._cut_short.append(commit)
            self._cut_short_in_a_row += 1
        else:
            self._cut_short_in_a_row = 0
        return result

    def _record(self, tried: Tried) -> Mark:
        self.conclusion.tried.append(tried)
        say(f"{tried.commit[:12]} is {tried.mark}" + (f": {tried.reason}" if tried.reason else ""))
        return tried.mark


def _narrowed(settings: Settings, failing: CellResult) -> Settings:
    """The settings that build no more than it takes to show the failure."""
    if (stage := failing.stage or "").startswith(STEP_STAGE):
        return replace(settings, step=(stage.removeprefix(STEP_STAGE),))
    settings = replace(settings, step=(NO_STEP,))
    if failing.failed_sources or stage in ("doctor", "configure"):
        return replace(settings, only_sources={failing.id: failing.failed_sources})
    if failing.failed_targets:
        return replace(settings, depth="full", build_target=failing.failed_targets, artifacts=())
    if tests := [test.name for test in failing.tests if test.status == "failed"]:
        return replace(settings, tests=f"^{re.escape(tests[0])}$", artifacts=())
    return settings


def _lacks_what_failed(result: CellResult) -> bool:
    """The commit does not have the target or the test yet, and so cannot have its failure."""
    return [error.id for error in result.errors] == ["request.no-match"]


def title(repository: Repository, commit: str) -> str:
    one_line = ("-1", "--no-show-signature", "--abbrev=12", "--format=%h %s")
    return repository.read("log", *one_line, commit, "--").strip()
