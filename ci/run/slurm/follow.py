"""Submitting jobs and following them to their end, through a controller's outages and limits."""

import shutil
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ci.resources.progress import say
from ci.run.slurm.batch_job import Requests, Task
from ci.run.slurm.cluster import Cluster, JobId, Queue, QueueFull, Rejected, Status
from envs.support.errors import InfrastructureError

_QUICKEST_POLL, _SLOWEST_POLL = 0.5, 15.0
_PATIENCE_SECONDS = 600
# NFS can hide a file that a node has just written for this long.
_FILE_DELAY = 60


@dataclass(eq=False)
class Job:
    task: Task
    folder: Path
    """Holds the script, and everything that the job writes."""
    options: list[str]
    id: JobId | None = None
    """None until Slurm has confirmed the job."""
    status: Status | None = None
    refusal: str = ""
    ended_at: float | None = None

    @property
    def script(self) -> Path:
        return self.folder / "job.sh"

    @property
    def output(self) -> Path:
        return self.folder / "slurm.out"


class _Patience:
    """A ten-minute timer for a fault that may pass. The first `has_run_out` starts it."""

    def __init__(self) -> None:
        self._since: float | None = None

    def has_run_out(self) -> bool:
        self._since = self._since or time.monotonic()
        return time.monotonic() > self._since + _PATIENCE_SECONDS

    def renew(self) -> None:
        self._since = None


class Follower:
    def __init__(self, cluster: Cluster, requests: Requests, out: Path) -> None:
        self.waiting: deque[Task] = deque()
        """Tasks to submit. More may be added while `endings` runs."""
        self._cluster, self._requests, self._out = cluster, requests, out
        self._jobs: list[Job] = []
        self._outage, self._limit = _Patience(), _Patience()
        self._last_said = ""

    def endings(self) -> Iterator[Job]:
        """Each job when it has ended or been refused. Its folder is removed afterwards."""
        pause = _QUICKEST_POLL
        while self.waiting or self._jobs:
            self._ask_slurm()
            for job in [job for job in self._jobs if _is_over(job)]:
                yield job
                self._forget(job)
            time.sleep(pause if self._jobs or self._last_said else 0)
            pause = min(pause * 1.1, _SLOWEST_POLL)

    def cancel(self) -> Iterator[Job]:
        """Cancel what is left. Yields each job that has stopped, and then removes its folder."""
        left = self._cluster.cancel_all() if self._jobs or self.waiting else set()
        if left:
            say(f"these jobs may still be ending: {', '.join(sorted(map(str, left)))}")
        for job in [job for job in self._jobs if job.id not in left]:
            yield job
            self._forget(job)

    def _ask_slurm(self) -> None:
        """Jobs keep running while the controller restarts, so an outage does not end the run."""
        try:
            if self._jobs or self._last_said:
                self._read(self._cluster.queue())
            self._submit_waiting()
            self._outage.renew()
        except InfrastructureError as error:
            if self._outage.has_run_out():
                raise
            self._say_once(f"{error}; trying again")

    def _read(self, queue: Queue) -> None:
        if not queue.is_idle:
            self._limit.renew()
        for job in [job for job in self._jobs if not job.refusal]:
            if status := queue.ours.get(job.script):
                _update(job, status)
            elif job.id:
                _update(job, Status(job.id, "GONE"))
            else:  # sbatch got no answer, and the job did not arrive
                self._forget(job)
                self.waiting.appendleft(job.task)
        # A job whose sbatch timed out can arrive late, after it has been submitted again.
        followed = {job.script for job in self._jobs}
        strays = (status for script, status in queue.ours.items() if script not in followed)
        self._cluster.cancel(status.id for status in strays if not status.has_ended)

    def _submit_waiting(self) -> None:
        while self.waiting:
            job = self._prepare_next()
            clusters = self._requests.clusters(job.task)
            try:
                job.id = self._cluster.submit(job.script, job.output, job.options, clusters)
                self._limit.renew()
            except Rejected as refusal:
                # The timer runs only while the user has no job that could end and make room.
                if isinstance(refusal, QueueFull) and not self._limit.has_run_out():
                    self._forget(job)
                    self.waiting.append(job.task)  # the next task may have another limit
                    self._say_once(f"Slurm: {refusal} is reached; waiting for a job to end")
                    return
                job.refusal = str(refusal)
        self._last_said = ""

    def _prepare_next(self) -> Job:
        task = self.waiting[0]
        options = self._requests.options(task)
        job = Job(task, Path(tempfile.mkdtemp(prefix=".job-", dir=self._out)), options)
        self._jobs.append(job)
        self.waiting.popleft()
        task.write_script(job.script)
        return job

    def _forget(self, job: Job) -> None:
        self._jobs.remove(job)
        shutil.rmtree(job.folder, ignore_errors=True)

    def _say_once(self, text: str) -> None:
        if text != self._last_said:
            say(text)
        self._last_said = text


def _update(job: Job, status: Status) -> None:
    if status != job.status:
        detail = status.reason if status.state == "PENDING" else status.node
        detail = "" if detail in ("", "None") else f" ({detail})"
        say(f"{job.task.title}: job {status.id} is {status.state.lower()}{detail}")
    job.id, job.status = status.id, status
    if status.has_ended or status.state == "GONE":
        job.ended_at = job.ended_at or time.monotonic()


def _is_over(job: Job) -> bool:
    if not job.status or not job.ended_at:
        return bool(job.refusal)
    # Listing the folder makes the NFS client refresh its cache.
    files_are_late = job.status.state in ("COMPLETED", "FAILED") and not any(
        job.folder.glob(job.output.name)
    )
    return not files_are_late or time.monotonic() > job.ended_at + _FILE_DELAY
