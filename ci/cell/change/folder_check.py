"""Scanning and compiling the affected sources of one build folder."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from ci.cell.change.affected import Affected
from ci.cell.change.allowance import Allowance
from ci.cell.choosing import kernels, shard_build
from ci.cell.compiling.measuring import CostRecorder
from ci.cell.compiling.ninja import MOST_FAILED_STEPS, Ninja
from ci.cell.compiling.ninja_file import JUDGING, Action, scanned_files
from ci.cell.context.ending import Ended
from ci.cell.context.job import Job
from ci.cell.model.compile_db import Compile

# Changed sources get code generation too, which finds bad inline assembly or too much local memory.
_MOST_COMPILED_WHOLE = 32


class FolderCheck:
    """`required` has the sources of a full build. Any other, such as a test or a kernel, fails the
    cell only if it compiles on the base. Those in `done_elsewhere` are left out."""

    def __init__(
        self,
        job: Job,
        ninja: Ninja,
        allowance: Allowance,
        required: Collection[Compile] = (),
        done_elsewhere: Collection[str] = (),
    ) -> None:
        self._job, self.ninja, self._allowance = job, ninja, allowance
        self.folder = folder = ninja.folder
        self.affected = affected = Affected(job, folder, may_configure=allowance.is_left)
        self._required = set(required)
        candidates = {item for item in affected.distances if item.output not in done_elsewhere}
        self.steps = {item for item in candidates if shard_build.is_own(job, folder, item.source)}
        """The affected sources. One is removed if its scan shows no changed file."""
        self.broken_on_base: set[Compile] = set()
        self._of_other_shards = candidates - self.steps
        self._blocked: set[Compile] = set()
        self._scans: dict[Compile, set[str] | None] = {}
        # A header counts as compiled only once a scan has shown a source that really includes it.
        headers = filter(folder.model.includes.is_named, affected.changed)
        self._unconfirmed = set(filter(os.path.isfile, headers))
        self._ranks = self._rank()

    @property
    def unchecked(self) -> set[Compile]:
        reported = self.ninja.failed - self.ninja.cut_short - self.broken_on_base
        return self.steps - self.ninja.passed - reported

    def waiting(self) -> dict[Compile, tuple[float, ...]]:
        """The sources that have yet to be scanned or compiled. The lowest rank should go first."""
        steps = self.steps - self._blocked
        return {s: self._ranks[s] for s in steps if not self._is_tried(s) or self._needs_scan(s)}

    def read_files(self) -> set[str]:
        """The names of the changed files that a finished step has read."""
        affected, checked = self.affected, self.steps - self.unchecked
        unscanned = [item for item in checked if item in self._scans and self._scans[item] is None]
        paths = {
            *(path for item in checked for path in (item.file, *(self._scans.get(item) or ()))),
            *affected.changed_that_may_reach([*unscanned, *self._of_other_shards]),
            *affected.changed_that_cmake_uses(),
        }
        return {name for path, name in affected.changed.items() if path in paths}

    def passed_readers_of(self, path: str) -> list[Compile]:
        """The sources that have passed and have read this changed file, the nearest first.

        Once one scan shows a header, the sources that were never scanned may have read it too.
        """
        passed = {item for item in self.steps & self.ninja.passed if item.is_c_family}
        readers = {item for item in passed if path in (self._scans.get(item) or ())}
        if readers:
            readers |= passed - self._scans.keys()
        readers |= {item for item in passed if item.file == path}
        return sorted(readers, key=self._ranks.__getitem__)

    def preprocessed(self, compiles: Sequence[Compile]) -> Iterator[bytes]:
        """The text of each, on the host and device sides, for as long as there is time."""
        size = self._job.budget.cores
        for start in range(0, len(compiles), size):
            done = self._run("preprocess", compiles[start : start + size])
            files = [self.folder.build / item.preprocessed for item in done]
            texts = [file.read_bytes() for file in files]
            for file in files:  # tens of megabytes each
                file.unlink()
            yield from texts

    def check(self, batch: Sequence[Compile]) -> None:
        for item in self._run("scan", list(filter(self._needs_scan, batch))):
            scanned = scanned_files(self.folder, item)
            self._scans[item] = found = scanned and self.affected.changed_among(scanned)
            self._unconfirmed -= found or set()
            if found == set() and item not in self.affected.certain:
                self.steps.remove(item)
        batch = [s for s in batch if s in self.steps - self._blocked and not self._is_tried(s)]
        whole = self._compiled_whole()
        self._run("compile", [item for item in batch if item in whole])
        self._run("check", [item for item in batch if item not in whole])

    def _rank(self) -> dict[Compile, tuple[float, ...]]:
        """Nearest first, then cheapest. Among equals, each directory gets a turn before any gets
        a second one, since neighbours tend to instantiate the same templates."""
        costs = CostRecorder(self._job, self.folder, ())
        turns: Counter[tuple[int, str]] = Counter()
        ranks: dict[Compile, tuple[float, ...]] = {}
        for order, item in enumerate(sorted(self.steps, key=lambda s: (s.size(), s.output))):
            distance = self.affected.distances[item]
            turns[key := (distance, os.path.dirname(item.source))] += 1
            seconds = costs.expected_seconds(self.folder.name_of(item.source))
            ranks[item] = (distance, seconds, turns[key], order)
        return ranks

    def _is_tried(self, item: Compile) -> bool:
        return item in self.ninja.passed or item in self.ninja.failed

    def _needs_scan(self, item: Compile) -> bool:
        can_save_work = item not in self.affected.certain and not self._is_tried(item)
        return item not in self._scans and (can_save_work or bool(self._unconfirmed))

    def _compiled_whole(self) -> set[Compile]:
        changed = {item for item in self._required if item.file in self.affected.changed}
        is_few = len(changed) <= _MOST_COMPILED_WHOLE
        return changed if is_few and self.folder.component.depth != "syntax" else set()

    def _run(self, action: Action, compiles: Sequence[Compile]) -> list[Compile]:
        """Returns those that are done."""
        ninja, allowance = self.ninja, self._allowance
        if not compiles or not allowance.is_left:
            return []
        most = MOST_FAILED_STEPS if allowance.is_settled else 1
        try:
            with allowance.spending() as seconds:
                return ninja.run(action, compiles, seconds=seconds, most_failures=most)
        except Ended as failure:
            if failure.is_infrastructure:
                raise
            failed = ninja.failed.intersection(compiles) if action in JUDGING else set()
            if not failed:  # they wait for a generator that has failed
                self._blocked |= (failed := set(compiles) - ninja.passed)
            self._judge(failure, failed)
            return []

    def _judge(self, failure: Ended, failed: set[Compile]) -> None:
        if old := self._failing_on_base(failed - self._required, failure):
            self.broken_on_base |= old
            # The others are tried again, so that the report has their messages alone.
            self.ninja.failed -= failed - old
            self._blocked -= failed - old
        else:
            self._allowance.fail(failure)

    def _failing_on_base(self, failed: set[Compile], failure: Ended) -> set[Compile]:
        if not failed or not (base := self.affected.base):
            return failed
        steps = (*base.compiles, *kernels.steps(self._job, base))
        by_output = {item.output: item for item in steps}
        twins = {item: by_output[item.output] for item in failed if item.output in by_output}
        ninja = Ninja(self._job, base)
        self._job.log.write("Trying on the base what has failed with the change.")
        with suppress(Ended):
            ninja.run("check", [*twins.values()], seconds=self._job.options.budget, most_failures=0)
        new = failed - twins.keys()
        return {
            *(item for item, twin in twins.items() if twin not in ninja.passed),
            *(item for item in new if kernels.lacks_parameter(item, failure)),
        }
