"""Running cells as Slurm jobs, and gathering the results that the jobs leave."""

import contextlib
import json
import shlex
from collections.abc import Sequence
from dataclasses import replace

from ci.matrix.cell import Cell
from ci.matrix.settings import Settings
from ci.matrix.shards import Shard
from ci.reports.result_files import LOGS, gather_artifacts, log_in, tail
from ci.reports.shard_results import combined
from ci.resources.progress import say
from ci.results import ARTIFACTS, RESULTS_FILE, CellResult, read_results, write_results
from ci.run.shard_costs import plan_entry
from ci.run.slurm.batch_job import Requests, Task
from ci.run.slurm.cluster import Cluster
from ci.run.slurm.follow import Follower, Job
from ci.verdict.comparison import without_base
from ci.verdict.outcome import cause_of, was_cut_short
from doctor.core.causes import finding
from envs.support.errors import InfrastructureError, UsageError
from envs.support.paths import erase
from envs.support.process import ignoring_interrupts

_CAUSES = {"TIMEOUT": "ci.timeout", "DEADLINE": "ci.timeout", "OUT_OF_MEMORY": "resources.oom"}


class Submission:
    """Runs to the end or to an interrupt, which cancels the jobs and leaves them `interrupted`."""

    def __init__(self, cells: Sequence[Cell], settings: Settings) -> None:
        cluster = Cluster()
        requests = Requests(cluster, settings.sbatch, settings.sbatch_gpu)
        self._settings, self._out = settings, settings.out.absolute()
        self._follower = Follower(cluster, requests, self._out)
        self._results: dict[Task, CellResult] = {}
        for cell in cells:
            for task in _first_tasks(cell, settings):
                self._queue(task)

    def run(self) -> list[CellResult]:
        (self._out / LOGS).mkdir(parents=True, exist_ok=True)
        try:
            self._save()
            for job in self._follower.endings():
                self._settle(job.task, self._outcome(job))
                self._save()
        except KeyboardInterrupt:
            with contextlib.suppress(OSError):  # SIGHUP: the terminal is gone
                say("interrupted: cancelling every job")
        except InfrastructureError as error:
            for task, result in self._results.items():
                if result.status == "interrupted":
                    self._record(task, _failed(result, "ci.agent-lost", str(error)))
        finally:
            with ignoring_interrupts():
                self._cancel()
        return self._of_cells()

    def _of_cells(self) -> list[CellResult]:
        by_cell: dict[Cell, list[CellResult]] = {}
        for task, result in self._results.items():
            by_cell.setdefault(task.cell, []).append(result)
        # With --shard, this run is itself only a part.
        return [found[0] if self._settings.shard else combined(found) for found in by_cell.values()]

    def _queue(self, task: Task, retries: tuple[str, ...] = ()) -> None:
        unfinished = task.settings.unfinished(task.cell, "its job did not finish")
        self._results[task] = replace(unfinished, retries=retries)
        self._follower.waiting.append(task)

    def _outcome(self, job: Job) -> CellResult:
        asked = self._results[job.task]
        if not job.status:
            rejected = _failed(asked, "ci.job-rejected", job.refusal, shlex.join(job.options))
            return replace(rejected, status="blocked")
        left = self._left_by(job)
        if left and left.status != "interrupted":
            return left
        if job.output.exists():
            last_words = tail(job.output).splitlines()[-3:]
        else:
            last_words = [f"It left no output. Does {self._out} exist on the nodes too?"]
        cause = _CAUSES.get(job.status.state, "ci.agent-lost")
        summary = f"Slurm job {job.id} ended as {job.status.state} without a result"
        return _failed(left or asked, cause, summary, *last_words)

    def _left_by(self, job: Job) -> CellResult | None:
        """The job's own result, with its log and its artifacts moved to the run's folder."""
        try:
            (result,) = read_results(job.folder / RESULTS_FILE)
        except (UsageError, ValueError):
            return None
        log = log_in(job.folder, result)
        moved = str(log.replace(self._out / LOGS / log.name)) if log else None
        erase(self._out / ARTIFACTS / job.task.settings.slug(job.task.cell))
        gather_artifacts(result, job.folder, self._out)
        erase(job.folder / ARTIFACTS)
        asked = self._results[job.task]
        return replace(result, log=moved, reproduce=asked.reproduce, request=asked.request)

    def _settle(self, task: Task, result: CellResult) -> None:
        retries = self._results[task].retries
        if was_cut_short(result) and len(retries) < self._settings.retries:
            say(f"{task.title}: retry {len(retries) + 1} after {cause_of(result)}")
            self._queue(task, (*retries, cause_of(result)))
        else:
            say(f"{task.title}: {result.status}")
            self._record(task, result)
            self._link_if_ready(task)

    def _link_if_ready(self, ended: Task) -> None:
        """Once every shard has passed, one job builds the whole cell from the compiler cache."""
        cell, settings = ended.cell, self._settings
        if ended.settings.shard and not settings.shard and settings.needs_link(cell):
            shards = (result for task, result in self._results.items() if task.cell == cell)
            if all(result.status == "passed" for result in shards):
                self._queue(Task(cell, settings))

    def _record(self, task: Task, result: CellResult) -> None:
        if self._settings.base and not result.verdict:  # or the login node would build the base
            result = without_base(result, "The job did not get to build the base.")
        self._results[task] = replace(result, retries=self._results[task].retries)

    def _cancel(self) -> None:
        for job in self._follower.cancel():
            if self._results[job.task].status == "interrupted" and (left := self._left_by(job)):
                self._record(job.task, left)

    def _save(self) -> None:
        write_results(self._out, self._of_cells())


def _first_tasks(cell: Cell, settings: Settings) -> list[Task]:
    if (count := settings.shard_count(cell)) == 1:
        return [Task(cell, settings)]
    # The costs are fixed now: the first shard to end adds to the record while others still wait.
    plan = None if settings.plan else json.dumps({"cells": [plan_entry(cell, settings)]})
    shards = (Shard(number, count) for number in range(1, count + 1))
    return [Task(cell, replace(settings, shard=shard), plan) for shard in shards]


def _failed(result: CellResult, cause: str, summary: str, *evidence: str) -> CellResult:
    found = finding(cause, summary, evidence=evidence)
    return replace(result, status="failed", reason="", findings=(found,))
