"""Putting all that a change affects through the compiler, within the cell's `--budget`."""

from __future__ import annotations

from collections.abc import Iterator

from ci.cell.change import optional_parts, other_steps, skipped_code
from ci.cell.change.allowance import Allowance
from ci.cell.change.folder_check import FolderCheck
from ci.cell.choosing import shard_build
from ci.cell.choosing.goals import Goals
from ci.cell.compiling.ninja import Ninja
from ci.cell.context.ending import Ended
from ci.cell.context.job import Job
from ci.source.change import is_cmake_code


class ChangeCheck:
    def __init__(self, job: Job, ninja: Ninja, goals: Goals) -> None:
        self._job, self._ninja, self._goals = job, ninja, goals
        may_compile = goals.is_whole and ninja.folder.component.depth != "configure"
        self._allowance = Allowance(job.options.budget if may_compile else 0)
        self.checks: list[FolderCheck] = []
        """For the cell's folder, and for one with the tests and examples on if that is needed."""
        self.gaps: list[str] = []

    def run(self, *, has_linked: bool, failure: Ended | None) -> None:
        """This follows the cell's own build, which may have ended in `failure`.

        `has_linked` says that this build was for whole targets, and not for a sample.
        """
        job, allowance = self._job, self._allowance
        allowance.failures += [failure] if failure else []
        main = FolderCheck(job, self._ninja, allowance, self._goals.compiles)
        self.checks.append(main)
        if not self._ninja.failed.isdisjoint(main.steps):
            allowance.settle()
        # A second folder takes a while to configure, so the nearest sources do not wait for it.
        self._check_next(size := 2 * job.budget.cores)
        self.gaps += self._add_optional_parts(main)
        while self._check_next(size := 2 * size):
            pass
        if not allowance.is_settled:
            self.gaps += skipped_code.gaps(job, self.checks)
        if shard_build.is_first(job):
            self.gaps += self._run_other_steps(has_linked, failure)
        if allowance.failures:
            raise Ended.together(allowance.failures)

    def _check_next(self, most: int) -> bool:
        """Check the next few sources. Returns False once there is no source or no time left."""
        waiting = [(rank, check, s) for check in self.checks for s, rank in check.waiting().items()]
        if not waiting or not self._allowance.is_left:
            return False
        batch = sorted(waiting, key=lambda entry: entry[0])[:most]
        for check in dict.fromkeys(check for _, check, _ in batch):
            check.check([item for _, owner, item in batch if owner is check])
        return True

    def _add_optional_parts(self, main: FolderCheck) -> Iterator[str]:
        """Yields a gap if they are needed but cannot be had."""
        job, allowance = self._job, self._allowance
        options = optional_parts.switched_off(main.folder)
        if not options or not optional_parts.may_be_reached(main.affected):
            return
        why = ""
        try:
            if allowance.is_left and not allowance.is_settled:
                folder = optional_parts.configure(job, main.folder, options)
                known = {item.output for item in main.affected.compiles}
                self.checks.append(FolderCheck(job, Ninja(job, folder), allowance, (), known))
                options = [name for name in optional_parts.switched_off(folder) if name in options]
                causes = (f for f in folder.diagnosis.findings if f.fix.without.keys() & options)
                lacking = {found.subject for found in causes}
                why = f", for lack of {', '.join(sorted(lacking))}" if lacking else ""
        except Ended as ending:
            if ending.status == "failed" and any(map(is_cmake_code, main.affected.changed)):
                allowance.fail(ending)
            why = f": {ending.findings[0].summary if ending.findings else ending.reason}"
        if options:
            yield f"What {', '.join(options)} would build was not checked{why}"

    def _run_other_steps(self, has_linked: bool, failure: Ended | None) -> Iterator[str]:
        main, graph = self.checks[0], self._ninja.folder.model.graph
        in_full_build = graph.upstream(self._goals.names)
        if has_linked and failure:
            yield from other_steps.unlinked(main, in_full_build)
        if main.folder.component.depth not in ("full", "test"):
            yield from other_steps.uninstalled(main)
        for check in self.checks:
            # Custom commands that only targets such as `tidy` or `format` need are left out.
            built = check.folder.model.graph.upstream(self._goals.names)
            steps = {edge for edge in check.affected.other_steps if edge.links or edge in built}
            if check is not main:
                steps = {edge for edge in steps if not graph.has_target(edge.goal)}
            elif has_linked:
                steps -= in_full_build
            yield from other_steps.run_altered(self._job, check, steps, self._allowance)
