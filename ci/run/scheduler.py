"""Running cells side by side, and stopping them all when the run is interrupted."""

from __future__ import annotations

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from ci.cell.attempts import run_job
from ci.cell.context.job import Job
from ci.matrix.cell import Cell
from ci.matrix.settings import Settings
from ci.resources.progress import View, open_view
from ci.results import CellResult, write_results
from ci.run.plan_estimate import estimate, machine_budget
from ci.sharing.objects import SharedObjects
from ci.source.trees import Sources
from envs.support.errors import InfrastructureError
from envs.support.process import ignoring_interrupts, orphan_guard

# With more cells at once, each gets fewer cores, and the first result comes later.
_MOST_AT_ONCE = 8
_STOP_SECONDS = 4.0


def run_cells(
    cells: Sequence[Cell], settings: Settings, kept: Sequence[CellResult] = ()
) -> list[CellResult]:
    """Run to the end or to an interrupt, after which unfinished cells are `interrupted`.

    `results.json` holds the state of these cells, after those of `kept`, at every moment.
    """
    (settings.out / "logs").mkdir(parents=True, exist_ok=True)
    with orphan_guard(), open_view() as view, Sources(settings, view.say) as sources:
        return _Run(cells, settings, kept, sources, view).run()


def withdraw_reports(out: Path) -> None:
    """If this run is killed, an earlier run's green reports must not be mistaken for its own."""
    for name in ("junit.xml", "summary.md", "report.html"):
        (out / name).unlink(missing_ok=True)


class _Run:
    def __init__(
        self,
        cells: Sequence[Cell],
        settings: Settings,
        kept: Sequence[CellResult],
        sources: Sources,
        view: View,
    ) -> None:
        budget = machine_budget(settings)
        with contextlib.suppress(OSError):  # each cell reports a cache that cannot be used
            for warning in estimate(cells, settings, budget).warnings:
                view.say(f"warning: {warning}")
        self._jobs = [Job(cell, settings, sources, budget, view) for cell in cells]
        self._shared_objects = SharedObjects(cells)
        for job in self._jobs:
            job.shared_objects = self._shared_objects
        self._queue = deque(self._jobs)
        self._results = {job: job.result("interrupted", "it did not finish") for job in self._jobs}
        # Not Thread.join: an interrupt inside it makes a running thread look finished.
        self._idle: list[threading.Event] = []
        self._at_once = min(len(cells), budget.cores, _MOST_AT_ONCE)
        self._settings, self._kept, self._sources, self._view = settings, kept, sources, view
        self._running: set[Job] = set()
        self._taking, self._saving = threading.Lock(), threading.Lock()
        self._crash: Exception | None = None

    def run(self) -> list[CellResult]:
        try:
            self._find_sources()
            withdraw_reports(self._settings.out)
            self._save()
            for _ in range(self._at_once):
                self._start(self._work)
            for idle in self._idle:
                while not idle.wait(0.2) and not self._crash:
                    self._view.queued = len(self._queue)
                    self._view.tick()
        except KeyboardInterrupt:
            with contextlib.suppress(OSError):  # SIGHUP: the terminal is gone
                self._view.say("interrupted: stopping every cell")
        finally:
            with ignoring_interrupts():
                self._stop()
                self._shared_objects.close()
        if self._crash:
            raise self._crash
        return list(self._results.values())

    def _find_sources(self) -> None:
        """A wrong folder or ref is bad usage, so it is reported before any cell starts."""
        for job in {(job.cell.project, job.cell.variant): job for job in self._jobs}.values():
            with contextlib.suppress(InfrastructureError):  # each cell reports and retries it
                self._sources.trees(job.cell)

    def _work(self) -> None:
        while job := self._next():
            try:
                self._results[job] = run_job(job)
            except Exception as error:  # the main thread raises it
                self._crash = error
            self._running.discard(job)
            # On a full disk the file keeps its earlier state, and the final write reports it.
            with contextlib.suppress(OSError):
                self._save()

    def _next(self) -> Job | None:
        with self._taking:
            job = self._queue.popleft() if self._queue else None
            self._running |= {job} if job else set()
        return job

    def _save(self) -> None:
        with self._saving:
            write_results(self._settings.out, [*self._kept, *self._results.values()])

    def _start(self, task: Callable[[], None]) -> None:
        def run() -> None:
            try:
                task()
            finally:
                idle.set()

        idle = threading.Event()
        self._idle.append(idle)
        threading.Thread(target=run, daemon=True).start()

    def _stop(self) -> None:
        with self._taking:
            self._queue.clear()
        deadline = time.monotonic() + _STOP_SECONDS
        # In parallel, since each may have to wait for a process that ignores SIGTERM.
        for job in list(self._running):
            self._start(job.cancel)
        for idle in self._idle:
            idle.wait(max(deadline - time.monotonic(), 0))
        for job in list(self._running):
            self._results[job] = job.result("interrupted", "the run was interrupted")
