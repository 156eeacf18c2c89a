"""Giving a cell's tests and steps a GPU of the cell's target."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from ci.cache import store
from ci.cell.context.ending import Ended
from ci.cell.context.job import Job
from ci.cell.sandbox import environment
from doctor.core.causes import finding
from doctor.core.check import Context, Request
from doctor.gpu.survey import usable_gpus
from doctor.targets.ids import parse_id
from envs.runners.base import Runner
from envs.runners.host import HostRunner
from envs.support import locks


def why_no_gpu(job: Job) -> str | None:
    """Under --require-gpu, a missing one ends the cell."""
    with HostRunner() as host:
        present = sorted({gpu.target for gpu in usable_gpus(Context(host, Request()))})
    if any(target.is_for(parse_id(gpu)) for target in job.cell.targets for gpu in present):
        return None
    summary = f"this machine has no usable {job.cell.target} GPU"
    summary += f", only {', '.join(present)}" if present else ""
    if job.options.require_gpu:
        raise Ended("failed", finding("gpu.absent", summary, subject=job.cell.target))
    return summary


@contextmanager
def gpu_runner(job: Job) -> Iterator[Runner]:
    # Two suites on one GPU fail each other for memory, which would look like the code's fault.
    one_at_a_time = locks.locked(store.area("builds") / _lock_name(), lambda: job.pause(0.5))
    with_gpu = environment.enter(job, gpu=True)
    with one_at_a_time, environment.as_infrastructure(job), with_gpu as runner:
        yield runner


def _lock_name() -> str:
    """Runs on other machines, or that were given other GPUs, do not wait for this one."""
    chosen = [value for name, value in os.environ.items() if name.endswith("_VISIBLE_DEVICES")]
    return f"gpu-{store.digest(os.uname().nodename, os.environ.get('SLURM_JOB_ID'), chosen)}.lock"
