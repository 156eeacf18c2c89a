"""Submitting the cells, following their jobs, and gathering what they leave."""

import contextlib
import shlex
import shutil
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ci.matrix.cell import Cell
from ci.matrix.settings import Settings
from ci.reports.logs import LOGS, log_in, tail
from ci.resources.progress import say
from ci.results import RESULTS_FILE, CellResult, read_results, write_results
from ci.run.slurm.cluster import ENDED, Cluster, Rejected, Status
from ci.run.slurm.job import Requests, script
from ci.verdict.comparison import without_base
from ci.verdict.outcome import cause_of, was_cut_short
from doctor.core.causes import finding
from envs.support.errors import InfrastructureError, UsageError
from envs.support.process import ignoring_interrupts

_QUICKEST_POLL, _SLOWEST_POLL = 0.5, 15.0
_LONGEST_SILENCE = 600
# NFS may go on denying for this long that a file, just written on a node, is there.
_FILE_DELAY = 60
_CAUSES = {"TIMEOUT": "ci.timeout", "DEADLINE": "ci.timeout", "OUT_OF_MEMORY": "resources.oom"}
_OUTPUT = "slurm.out"
_GONE = Status("GONE")


@dataclass
class _Job:
    cell: Cell
    folder: Path
    id: str
    status: Status | None = None
    ended_at: float | None = None


class Submission:
    """Runs to the end or to an interrupt, which cancels the jobs and leaves them `interrupted`."""

    def __init__(self, cells: Sequence[Cell], settings: Settings) -> None:
        self._settings, self._cluster = settings, Cluster()
        self._requests = Requests(self._cluster, settings.sbatch, settings.sbatch_gpu)
        self._results = {cell: self._unfinished(cell) for cell in cells}
        self._unsubmitted = list(cells)
        self._jobs: list[_Job] = []

    def run(self) -> list[CellResult]:
        (self._settings.out / LOGS).mkdir(parents=True, exist_ok=True)
        try:
            self._save()
            self._follow()
        except KeyboardInterrupt:
            with contextlib.suppress(OSError):  # SIGHUP: the terminal is gone
                say("interrupted: cancelling every job")
        except InfrastructureError as error:
            for cell in (*self._unsubmitted, *(job.cell for job in self._jobs)):
                self._results[cell] = self._failed(cell, "ci.agent-lost", str(error))
        finally:
            with ignoring_interrupts():
                self._cancel()
        return list(self._results.values())

    def _follow(self) -> None:
        pause = _QUICKEST_POLL
        while self._unsubmitted or self._jobs:
            while self._unsubmitted:
                self._submit(self._unsubmitted[0])
                self._unsubmitted.pop(0)
            time.sleep(pause if self._jobs else 0)
            pause = min(pause * 1.1, _SLOWEST_POLL)
            queue = self._patient_queue()
            for job in list(self._jobs):
                self._update(job, queue.get(job.id, _GONE))

    def _submit(self, cell: Cell) -> None:
        options = self._requests.options(cell, self._settings)
        out = self._settings.out.absolute()
        folder = Path(tempfile.mkdtemp(prefix=".job-", dir=out))
        (folder / "job.sh").write_text(
            script(cell, self._settings, folder), errors="surrogateescape"
        )
        try:
            job_id = self._cluster.submit(folder / "job.sh", folder / _OUTPUT, options)
        except Rejected as refusal:
            shutil.rmtree(folder)
            rejected = self._failed(cell, "ci.job-rejected", str(refusal), shlex.join(options))
            self._settle(cell, replace(rejected, status="blocked"))
        else:
            self._jobs.append(_Job(cell, folder, job_id))

    def _patient_queue(self) -> dict[str, Status]:
        """Jobs outlive a restart of the controller, so a run should too."""
        deadline = time.monotonic() + _LONGEST_SILENCE
        while True:
            try:
                return self._cluster.queue()
            except InfrastructureError as error:
                if time.monotonic() > deadline:
                    raise
                say(f"{error}; asking again")
                time.sleep(_SLOWEST_POLL)

    def _update(self, job: _Job, status: Status) -> None:
        if status != job.status:
            job.status, detail = status, status.reason if status.state == "PENDING" else status.node
            told = f" ({detail})" if detail not in ("", "None") else ""
            say(f"{job.cell.id}: job {job.id} is {status.state.lower()}{told}")
        if status != _GONE and status.state not in ENDED:
            return
        job.ended_at = job.ended_at or time.monotonic()
        may_be_late = status.state in ("COMPLETED", "FAILED") and not any(job.folder.glob(_OUTPUT))
        if not may_be_late or time.monotonic() > job.ended_at + _FILE_DELAY:
            self._jobs.remove(job)
            self._settle(job.cell, self._outcome(job, status))
            shutil.rmtree(job.folder, ignore_errors=True)

    def _outcome(self, job: _Job, status: Status) -> CellResult:
        left = self._left_by(job)
        if left and left.status != "interrupted":
            return left
        output = job.folder / _OUTPUT
        if output.exists():
            last_words = tail(output).splitlines()[-3:]
        else:
            last_words = [f"It left no output. Does {self._settings.out} exist on the nodes too?"]
        summary = f"Slurm job {job.id} ended as {status.state} without a result"
        lost = self._failed(
            job.cell, _CAUSES.get(status.state, "ci.agent-lost"), summary, *last_words
        )
        return replace(left, status="failed", reason="", findings=lost.findings) if left else lost

    def _left_by(self, job: _Job) -> CellResult | None:
        """The job's own result, with its log moved to where the run's logs are."""
        try:
            (result,) = read_results(job.folder / RESULTS_FILE)
        except (UsageError, ValueError):
            return None
        name = f"{job.cell.slug}.log"
        log = log_in(job.folder, replace(result, log=name))
        moved = str(log.replace(self._settings.out.absolute() / LOGS / name)) if log else None
        asked = self._results[job.cell]
        return replace(result, log=moved, reproduce=asked.reproduce, request=asked.request)

    def _settle(self, cell: Cell, result: CellResult) -> None:
        retries = self._results[cell].retries
        if was_cut_short(result) and len(retries) < self._settings.retries:
            retries += (cause_of(result),)
            say(f"{cell.id}: retry {len(retries)} after {retries[-1]}")
            result = self._unfinished(cell)
            self._unsubmitted.append(cell)
        else:
            say(f"{cell.id}: {result.status}")
        if self._settings.base and not result.verdict:  # or the login node would build the base
            result = without_base(result, "The job did not get to build the base.")
        self._results[cell] = replace(result, retries=retries)
        self._save()

    def _cancel(self) -> None:
        if not self._jobs and not self._unsubmitted:
            return
        if left := self._cluster.cancel_all():
            say(f"these jobs may still be ending: {' '.join(left)}")
        for job in (job for job in self._jobs if job.id not in left):
            if result := self._left_by(job):
                self._results[job.cell] = replace(result, retries=self._results[job.cell].retries)
            shutil.rmtree(job.folder, ignore_errors=True)

    def _unfinished(self, cell: Cell) -> CellResult:
        return self._settings.unfinished(cell, "its job did not finish")

    def _failed(self, cell: Cell, cause: str, summary: str, *evidence: str) -> CellResult:
        found = finding(cause, summary, evidence=evidence)
        return replace(self._results[cell], status="failed", reason="", findings=(found,))

    def _save(self) -> None:
        write_results(self._settings.out, self._results.values())
