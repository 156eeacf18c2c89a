"""Running a cell to its result, with a time limit and retries."""

from __future__ import annotations

import contextlib
import errno
import threading
import traceback
from collections.abc import Iterator
from functools import partial

from ci.cell.context import outputs
from ci.cell.context.cell_log import CellLog
from ci.cell.context.ending import Cancelled, Ended
from ci.cell.context.job import Job
from ci.cell.context.record import Record
from ci.cell.sandbox.confinement import PlantedLink
from ci.cell.sandbox.missing_packages import with_missing_packages
from ci.cell.stages import run_stages
from ci.resources.progress import clock
from ci.results import CellResult
from doctor.core.causes import finding
from doctor.core.model import Finding, Fix
from envs.support.errors import InfrastructureError, ProductError, record_bug
from envs.support.listing import some_of

_RETRY_SECONDS = 2
# The cell has already done what it can about these, and another try would end the same way.
_NOT_RETRIED = ("resources.oom", "resources.disk-full")


def run_job(job: Job) -> CellResult:
    try:
        with _running(job):
            result = _with_retries(job)
    except Cancelled:
        if job.timed_out:
            result = job.result("failed", "", _timeout(job))
        else:
            result = job.result("interrupted", "the run was interrupted")
    except OSError as error:
        result = job.result("failed", "", _file_fault(error))
    job.view.say(f"{job.cell.id}: {result.status} after {clock(sum(job.stage_seconds.values()))}")
    return result


@contextlib.contextmanager
def _running(job: Job) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        job.log = stack.enter_context(contextlib.closing(CellLog(job.log_path)))
        job.view.restart(job.activity, "starting")
        job.view.activities.append(job.activity)
        stack.callback(job.view.activities.remove, job.activity)
        if job.options.timeout:
            timer = threading.Timer(job.options.timeout, partial(job.cancel, timed_out=True))
            timer.daemon = True
            timer.start()
            stack.callback(timer.cancel)
        yield


def _timeout(job: Job) -> Finding:
    summary = f"not done within {clock(job.options.timeout or 0)}"
    if compiling := sorted(job.record.compiling):
        summary += f", while compiling {some_of(compiling, most=8)}"
    return finding("ci.timeout", summary, evidence=compiling)


def _file_fault(error: OSError) -> Finding:
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    summary = f"{error.filename or 'a file of the build'}: {error.strerror or error}"
    return finding("resources.disk-full" if is_full else "ci.folder", summary)


def _with_retries(job: Job) -> CellResult:
    while True:
        result = with_missing_packages(job, _attempt)
        cause = result.errors[0] if result.hit_infrastructure else None
        if not cause or cause.id in _NOT_RETRIED or len(job.retries) >= job.options.retries:
            return result
        job.retries.append(f"{cause.id}: {cause.summary}")
        job.announce(f"retry {len(job.retries)} of {job.options.retries} after {job.retries[-1]}")
        job.pause(_RETRY_SECONDS * len(job.retries))


def _attempt(job: Job) -> CellResult:
    job.attempts += 1
    job.record = Record()
    outputs.clear(job)
    try:
        run_stages(job)
    except Ended as ending:
        job.check()  # a step that was stopped has not failed
        return job.result(ending.status, ending.reason, *ending.findings)
    except PlantedLink as error:
        fix = Fix(
            "Remove it from the source, or have the build make a copy. Then run with --fresh."
        )
        summary = f"{error.filename} was not opened: {error.strerror}"
        return job.result("failed", "", finding("unknown", summary, fix=fix))
    except OSError:
        raise
    except Exception as error:  # a crash in one cell must not stop the others
        job.check()
        return job.result("failed", "", _unexpected(job, error))
    return job.result("passed")


def _unexpected(job: Job, error: Exception) -> Finding:
    if isinstance(error, ProductError):
        return finding(
            "ci.engine" if isinstance(error, InfrastructureError) else "unknown", str(error)
        )
    job.log.write("".join(traceback.format_exception(error)))
    fix = Fix("Report it to rocm-build-doctor, with the end of the cell's log.")
    return finding("unknown", record_bug(error), fix=fix)
