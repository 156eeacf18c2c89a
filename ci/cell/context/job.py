"""A cell while it runs: its settings, its log, and the means to run or cancel a step."""

from __future__ import annotations

import shlex
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from ci.cell.context.blame import verified, without_network
from ci.cell.context.cell_log import CellLog, Mark
from ci.cell.context.directories import Directories
from ci.cell.context.ending import Cancelled, Ended
from ci.cell.context.record import Record
from ci.matrix.cell import Cell
from ci.matrix.run_options import RunOptions
from ci.matrix.settings import Settings
from ci.matrix.shards import Split
from ci.resources.budget import Budget
from ci.resources.progress import Activity, View
from ci.results import CellResult, CellStatus
from ci.sharing.objects import SharedObjects
from ci.source.change import change_of
from ci.source.trees import Sources
from doctor.checkout import Location
from doctor.core.causes import finding
from doctor.core.model import Finding
from envs.runners.base import Runner, Variables
from envs.support.process import Completed, stop_started_by

_LIGHT_STEP_BYTES = 300 << 20


class Job:
    log: CellLog
    held: ExitStack
    """Locks and runners that stay open until the attempt ends."""
    trees: Mapping[str, Location]
    """The source of each project that the cell builds, in the order of building."""
    directories: Directories
    runner: Runner
    shared_objects: SharedObjects

    def __init__(
        self, cell: Cell, settings: Settings, sources: Sources, budget: Budget, view: View
    ) -> None:
        self.cell, self.sources, self.budget, self.view = cell, sources, budget, view
        self.options: RunOptions = settings
        self.config, self.variants = settings.config, settings.variants(cell)
        self.steps = settings.steps(cell)
        self.dependencies: list[Path] = []
        """The prefixes that the deps variant has built."""
        self.change = change_of(settings, cell)
        self.changed_files = self.change.files if self.change else {}
        self.only_sources = settings.only_sources.get(cell.id)
        self.change_id = settings.change_id
        """Set if the source is a change that is not trusted."""
        self._unfinished = settings.unfinished(cell, "")
        self.environment = settings.config.environments[cell.env]
        self.rocm_version = cell.rocm_version
        """The cell's own, or else the one that suits its source, once that has been fetched."""
        self.base_outline = settings.base_outline
        self.activity = Activity(cell.id)
        self.slug = settings.slug(cell)
        self.log_path = settings.out.absolute() / "logs" / f"{self.slug}.log"
        shard = settings.shard
        self.split = Split.from_plan(settings.plan, cell.id, shard.of) if shard else None
        self.record = Record()
        self.attempts = 0
        self.retries: list[str] = []
        self.stage_seconds: dict[str, float] = {}
        self.timed_out = False
        self._cancelled = threading.Event()
        self._runners: list[Runner] = []
        self._preparing: int | None = None

    def result(self, status: CellStatus, reason: str = "", *causes: Finding) -> CellResult:
        return replace(
            self.record.result(self._unfinished, status, reason, causes),
            log=str(self.log_path) if self.record.stage else None,
            stage_seconds={name: round(spent, 2) for name, spent in self.stage_seconds.items()},
            retries=tuple(self.retries),
        )

    @contextmanager
    def stage(self, name: str, project: str | None = None) -> Iterator[None]:
        self.check()
        self.record.stage = name
        title = name if project in (None, self.cell.project) else f"{name} {project}"
        self.view.begin(self.activity, title)
        self.log.write(f"=== {title} ===")
        started = time.monotonic()
        try:
            yield
        finally:
            self.stage_seconds[name] = self.stage_seconds.get(name, 0) + time.monotonic() - started
        self.check()

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        """Stages in this block leave nothing in the result. Their time counts for the outer one."""
        kept, doing = (self.record, self.stage_seconds), self.activity.doing
        self.record, self.stage_seconds = Record(), {}
        try:
            yield
        finally:
            self.record, self.stage_seconds = kept
            self.view.begin(self.activity, doing)

    def announce(self, text: str) -> None:
        self.log.write(text)
        self.view.say(f"{self.cell.id}: {text}")

    def note(self, text: str) -> None:
        """Something that the cell left out or did differently, for the result."""
        self.log.write(text)
        self.record.notes.append(text)

    @contextmanager
    def opened(self, open_runner: Callable[[], Runner]) -> Iterator[Runner]:
        """Open a runner so that `cancel` reaches it, and reaches the building of its image."""
        self._preparing = threading.get_ident()
        try:
            self.check()
            runner = open_runner()
        finally:
            self._preparing = None
        with runner:
            self._runners.append(runner)
            try:
                self.check()
                yield runner
            finally:
                self._runners.remove(runner)

    def run(
        self,
        argv: Sequence[str | Path],
        *,
        variables: Variables | None = None,
        cwd: Path | None = None,
        on_text: Callable[[str], None] = lambda _: None,
        runner: Runner | None = None,
    ) -> Completed:
        """Run a step of the build, with its command and its output in the log."""
        self.log.write("$ " + shlex.join(map(str, argv)))
        try:
            return (runner or self.runner).run(
                argv, variables=variables, cwd=cwd, on_output=self.log.sink(on_text)
            )
        finally:
            self.check()
            self.log.finish_line()

    def require(
        self,
        argv: Sequence[str | Path],
        variables: Variables,
        cwd: Path | None = None,
        on_text: Callable[[str], None] = lambda _: None,
    ) -> None:
        mark = self.log.mark()
        if not (done := self.run(argv, variables=variables, cwd=cwd, on_text=on_text)).ok:
            raise self.failure(mark, f"{Path(argv[0]).name} exited with {done.returncode}")

    def failure(self, since: Mark, otherwise: str) -> Ended:
        """The ending for a step that failed, with the cause that its output shows."""
        findings = self.log.findings_since(since, self.environment.distro)
        if not self.has_network:
            findings = [*map(without_network, findings)]
        if self.change_id:
            findings = [verified(found, self.runner, self.directories.builds) for found in findings]
        if not any(found.severity == "error" for found in findings):
            findings.insert(0, finding("unknown", otherwise))
        return Ended("failed", *findings)

    @property
    def own_tree(self) -> Location:
        return self.trees[self.cell.project]

    @property
    def has_network(self) -> bool:
        return self.options.network or self.environment.is_host

    def share(self) -> AbstractContextManager[None]:
        """Hold one core of the budget, for a step outside Ninja."""
        return self.budget.slot(_LIGHT_STEP_BYTES, self.check)

    def pause(self, seconds: float) -> None:
        self._cancelled.wait(seconds)
        self.check()

    def check(self) -> None:
        if self._cancelled.is_set():
            raise Cancelled

    def cancel(self, *, timed_out: bool = False) -> None:
        """Stop the cell and all that it started. Any thread may call this."""
        self.timed_out |= timed_out
        self._cancelled.set()
        if thread := self._preparing:
            stop_started_by(thread)
        for runner in list(self._runners):
            runner.stop()
