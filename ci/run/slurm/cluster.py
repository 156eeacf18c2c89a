"""Slurm's commands. Only sbatch, squeue, sinfo and scancel are used: many clusters lack sacct."""

import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from envs.support.errors import InfrastructureError, UsageError
from envs.support.process import Children, Completed, Launch

_ENDED = (
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "DEADLINE", "OUT_OF_MEMORY"),
    *("NODE_FAIL", "BOOT_FAIL", "PREEMPTED", "REVOKED", "SPECIAL_EXIT"),
)
_ANSWER_SECONDS = 120
_CANCEL_SECONDS = 4
# The messages, in Slurm's slurm_errno.c, of a controller that is busy, restarting or unreachable.
_NO_ANSWER = re.compile(
    r"unable to contact|timed out|temporarily|connection|zero bytes|standby mode|rate limit"
    r"|message (send|receive) failure|missing socket",
    re.IGNORECASE,
)
# Such as QOSMaxSubmitJobPerUserLimit. Only this name tells a submit limit from other limits.
_SUBMIT_LIMIT = re.compile(r"\w*(Max|Grp)Submit\w*|MaxJobCount")


class Rejected(Exception):
    """Slurm will never run the job as it was asked for."""


class QueueFull(Rejected):
    """A limit on the number of submitted jobs. There will be room when another job ends."""


@dataclass(frozen=True)
class Node:
    cores: int
    memory_mb: int
    has_gpu: bool


class JobId(NamedTuple):
    number: str
    cluster: str = ""
    """Empty unless the job was sent with --clusters. Each cluster counts its own jobs."""

    def __str__(self) -> str:
        return f"{self.number} on {self.cluster}" if self.cluster else self.number


@dataclass(frozen=True)
class Status:
    id: JobId
    state: str
    reason: str = ""
    node: str = ""

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDED


@dataclass(frozen=True)
class Queue:
    ours: dict[Path, Status]
    """The key is the job's script. Slurm forgets a job some minutes after its end."""
    is_idle: bool
    """The user has no unfinished job, of this run or any other."""


class Cluster:
    """A job is identified by its script's path, so it is found even if sbatch never gave its id."""

    def __init__(self) -> None:
        if not shutil.which("sbatch"):
            raise UsageError("--executor slurm needs sbatch. Run this on a login node.")
        self._scripts: dict[str, Path] = {}
        self._ids: dict[JobId, Path] = {}
        self._clusters: set[str] = set()

    def nodes(self, partition: str | None, clusters: str) -> list[Node]:
        """The nodes of that partition or the default one. sbatch reports a wrong name."""
        chosen = [*_option("partition", partition), *_option("clusters", clusters)]
        done = _run("sinfo", "--noheader", "--Node", "--format=%c|%m|%P|%G", *chosen)
        if _got_no_answer(done):
            raise _no_answer_error(done)
        rows = [row for line in done.stdout.splitlines() if len(row := line.split("|")) == 4]
        rows = [row for row in rows if row[2].endswith("*") and not partition] or rows
        return [Node(_number(row[0]), _number(row[1]), "gpu" in row[3]) for row in rows]

    def submit(self, script: Path, output: Path, options: Sequence[str], clusters: str) -> JobId:
        """After an `InfrastructureError` the job may still have been accepted: ask the queue."""
        # sbatch expands % in a file name, except in a name that contains a backslash.
        name = str(output)
        name = name.replace("\\", "\\\\") if "\\" in name else name.replace("%", "%%")
        self._scripts[str(script)] = script
        # Saved before sbatch runs, so that the job can be cancelled if sbatch is interrupted.
        asked_before, self._clusters = self._clusters, self._clusters | {clusters}
        own = ("--parsable", "--no-requeue", f"--output={name}")
        done = _run("sbatch", *options, *own, str(script))
        if _got_no_answer(done):
            raise _no_answer_error(done)
        self._clusters = asked_before
        job = _accepted(done)
        self._ids[job] = script
        self._clusters.add(job.cluster)
        return job

    def queue(self, timeout: float = _ANSWER_SECONDS) -> Queue:
        ours, is_idle = {}, True
        for clusters in self._clusters or [""]:
            for status, command in _listing(clusters, timeout):
                is_idle &= status.has_ended
                if script := self._ids.get(status.id) or self._scripts.get(command):
                    self._ids[status.id] = script
                    ours[script] = status
        return Queue(ours, is_idle)

    def cancel(self, jobs: Iterable[JobId]) -> None:
        jobs = set(jobs)
        for cluster in {job.cluster for job in jobs}:
            numbers = [job.number for job in jobs if job.cluster == cluster]
            where = _option("clusters", cluster)
            _run("scancel", "--quiet", *where, *numbers, timeout=_CANCEL_SECONDS)

    def cancel_all(self) -> set[JobId]:
        """Returns the jobs that may still be running."""
        deadline = time.monotonic() + _CANCEL_SECONDS
        left, cancelled = set(self._ids), set[JobId]()
        while True:
            self.cancel(left - cancelled)
            cancelled |= left
            try:
                left = {s.id for s in self.queue(_CANCEL_SECONDS).ours.values() if not s.has_ended}
            except InfrastructureError:
                return left
            if not left or (left <= cancelled and time.monotonic() > deadline):
                return left
            time.sleep(0.2)


def _accepted(sbatch: Completed) -> JobId:
    if not sbatch.ok:
        limit = _SUBMIT_LIMIT.search(sbatch.stderr)
        raise QueueFull(limit[0]) if limit else Rejected(" ".join(sbatch.stderr.split()))
    number, _, cluster = sbatch.stdout.strip().rpartition("\n")[2].partition(";")
    if not number.isdigit():
        raise Rejected(f"sbatch gave no job id: {sbatch.output.strip()}")
    return JobId(number, cluster)


def _listing(clusters: str, timeout: float) -> Iterator[tuple[Status, str]]:
    """The user's jobs, each with its script. Only the headings say which cluster a job is on."""
    mine = ("--all", "--states=all", f"--user={os.getuid()}", *_option("clusters", clusters))
    done = _run("squeue", *mine, "--format=%i|%T|%r|%N|%o", timeout=timeout)
    if not done.ok:
        raise _no_answer_error(done)
    cluster = ""
    for line in done.stdout.splitlines():
        if line.startswith("CLUSTER: "):
            cluster = line.removeprefix("CLUSTER: ")
        elif len(row := line.split("|", 4)) == 5 and line[0].isdigit():
            yield Status(JobId(row[0], cluster), *row[1:4]), row[4]


def _run(*argv: str, timeout: float = _ANSWER_SECONDS) -> Completed:
    # A user's defaults for these commands could hide jobs, or keep them from being cancelled.
    ignored = ("SQUEUE_", "SINFO_", "SCANCEL_", "SBATCH_WAIT")
    environ = {name: value for name, value in os.environ.items() if not name.startswith(ignored)}
    return Children().run(Launch(argv, environ), timeout=timeout)


def _option(name: str, value: str | None) -> list[str]:
    return [f"--{name}={value}"] if value else []


def _got_no_answer(done: Completed) -> bool:
    return not done.ok and (done.timed_out or bool(_NO_ANSWER.search(done.stderr)))


def _no_answer_error(done: Completed) -> InfrastructureError:
    return InfrastructureError(f"Slurm: {' '.join(done.stderr.split()) or 'no answer in time'}")


def _number(text: str) -> int:
    return int(text.strip(" +") or 0)
