"""Slurm's own commands. Only sbatch, squeue, sinfo and scancel: many sites have no sacct."""

import os
import secrets
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from envs.support.errors import InfrastructureError, UsageError
from envs.support.process import Children, Completed, Launch

ENDED = (
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "DEADLINE", "OUT_OF_MEMORY"),
    *("NODE_FAIL", "BOOT_FAIL", "PREEMPTED", "REVOKED", "SPECIAL_EXIT"),
)
_ANSWER_SECONDS = 120
_CANCEL_SECONDS = 4
_PASSING_FAULTS = ("unable to contact", "timed out", "temporarily", "connection")


class Rejected(Exception):
    """Slurm will never run the job as it was asked for."""


@dataclass(frozen=True)
class Node:
    cores: int
    memory_mb: int
    has_gpu: bool


@dataclass(frozen=True)
class Status:
    state: str
    reason: str = ""
    node: str = ""


class Cluster:
    """The jobs of one run. They carry a mark, so even one whose id was never read is found."""

    def __init__(self) -> None:
        if not shutil.which("sbatch"):
            raise UsageError("--executor slurm needs sbatch. Run this on a login node.")
        self._mark = f"rocm-ci-{secrets.token_hex(4)}"
        self._submitted: list[str] = []

    def nodes(self, partition: str | None) -> list[Node]:
        """The nodes of that partition, or of the default one."""
        chosen = [f"--partition={partition}"] if partition else []
        listing = _answer(_run("sinfo", "--noheader", "--Node", "--format=%c|%m|%P|%G", *chosen))
        rows = [row for line in listing.splitlines() if len(row := line.split("|")) == 4]
        rows = [row for row in rows if row[2].endswith("*") and not partition] or rows
        return [Node(_number(row[0]), _number(row[1]), "gpu" in row[3]) for row in rows]

    def submit(self, script: Path, output: Path, options: Sequence[str]) -> str:
        # In a file name, sbatch takes % for a pattern, unless there is a backslash.
        name = str(output)
        name = name.replace("\\", "\\\\") if "\\" in name else name.replace("%", "%%")
        own = ("--parsable", "--no-requeue", f"--output={name}")
        done = _run("sbatch", f"--comment={self._mark}", *options, *own, str(script))
        may_pass = done.timed_out or any(sign in done.stderr.lower() for sign in _PASSING_FAULTS)
        if not done.ok and not may_pass:
            raise Rejected(" ".join(done.stderr.split()))
        job = _answer(done).strip().rpartition("\n")[2].partition(";")[0]
        if not job.isdigit():
            raise Rejected(f"sbatch gave no job id: {done.output.strip()}")
        self._submitted.append(job)
        return job

    def queue(self, timeout: float = _ANSWER_SECONDS) -> dict[str, Status]:
        """This run's jobs. Slurm forgets one some minutes after its end."""
        mine = ("--noheader", "--all", "--states=all", f"--user={os.getuid()}")
        listing = _answer(_run("squeue", *mine, "--format=%i|%T|%r|%N|%k", timeout=timeout))
        rows = (row for line in listing.splitlines() if len(row := line.split("|", 4)) == 5)
        ours = (row for row in rows if row[0] in self._submitted or row[4] == self._mark)
        return {row[0]: Status(*row[1:4]) for row in ours}

    def cancel_all(self) -> list[str]:
        """Returns the jobs that may still be there."""
        deadline = time.monotonic() + _CANCEL_SECONDS
        left, cancelled = self._submitted, set[str]()
        while True:
            if fresh := set(left) - cancelled:
                _run("scancel", "--quiet", *fresh, timeout=_CANCEL_SECONDS)
                cancelled |= fresh
            try:
                left = [
                    job for job, s in self.queue(_CANCEL_SECONDS).items() if s.state not in ENDED
                ]
            except InfrastructureError:
                return left
            if not left or time.monotonic() > deadline:
                return left
            time.sleep(0.2)


def _run(*argv: str, timeout: float = _ANSWER_SECONDS) -> Completed:
    # A user's defaults for these commands could hide jobs, or keep them from being cancelled.
    ignored = ("SQUEUE_", "SINFO_", "SCANCEL_", "SBATCH_WAIT")
    environ = {name: value for name, value in os.environ.items() if not name.startswith(ignored)}
    return Children().run(Launch(argv, environ), timeout=timeout)


def _answer(done: Completed) -> str:
    if not done.ok:
        raise InfrastructureError(f"Slurm: {' '.join(done.stderr.split()) or 'no answer in time'}")
    return done.stdout


def _number(text: str) -> int:
    return int(text.strip(" +") or 0)
