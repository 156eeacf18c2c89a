"""The course of a cell, from its environment to its result, with retries."""

from __future__ import annotations

import contextlib
import errno
import threading
import traceback
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from pathlib import Path

from ci.cell import artifacts, environment, goals, outputs, shard_build, step_in
from ci.cell.build import build
from ci.cell.confinement import PlantedLink
from ci.cell.ctest import run_tests
from ci.cell.deps import dependency_prefixes
from ci.cell.directories import directories_for
from ci.cell.folder import BuildFolder
from ci.cell.job import Cancelled, Ended, Job, Record
from ci.cell.log import CellLog
from ci.cell.missing_packages import with_missing_packages
from ci.cell.named_targets import folder_with_named_targets
from ci.cell.own_steps import OwnSteps
from ci.cell.part import make_part
from ci.cell.verify import verify
from ci.resources.progress import clock
from ci.results import CellResult
from ci.source.clones import staleness
from ci.source.state import revision, state_of
from doctor.checkout import Location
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
        with contextlib.ExitStack() as held:
            with job.stage("environment"), environment.as_infrastructure(job):
                trees = job.sources.trees(job.cell, len(job.retries))
                job.record.source = trees[job.cell.project].top
                environment.choose_rocm(job)
                _record_revision(job, trees)
                job.record.warnings += (w for tree in trees.values() for w in staleness(tree.top))
                directories = directories_for(job.slug, job.record.source, job.change_id)
                job.directories = held.enter_context(directories)
                job.dependencies = dependency_prefixes(job, trees[job.cell.project], held)
                job.runner = held.enter_context(environment.enter(job, trees.values()))
            try:
                _build_all(job, trees, held)
            finally:
                job.runner.stop()  # before another run can have the folders
                step_in.save_setup(job, trees.values())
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
    except Exception as error:  # one cell's surprise must not cost the others their hours
        job.check()
        return job.result("failed", "", _surprise(job, error))
    return job.result("passed")


def _record_revision(job: Job, trees: Mapping[str, Location]) -> None:
    revisions = {project: revision(tree.top, job.options.out) for project, tree in trees.items()}
    own = revisions[job.cell.project]
    job.record.commit, job.record.dirty = own.commit, bool(own.files) if own.commit else None
    job.record.source_state = state_of(revisions.values())


def _surprise(job: Job, error: Exception) -> Finding:
    if isinstance(error, ProductError):
        return finding(
            "ci.engine" if isinstance(error, InfrastructureError) else "unknown", str(error)
        )
    job.log.write("".join(traceback.format_exception(error)))
    fix = Fix("Report it to rocm-build-doctor, with the end of the cell's log.")
    return finding("unknown", record_bug(error), fix=fix)


def _build_all(job: Job, trees: Mapping[str, Location], held: contextlib.ExitStack) -> None:
    if job.change:
        job.record.uncompiled = job.change.code_below(trees[job.cell.project].root)
    steps = OwnSteps(job, trees.values(), trees[job.cell.project])
    with steps.counted():
        steps.after("environment")
        built: dict[BuildFolder, goals.Goals] = {}
        prefixes: list[Path] = []
        for project, tree in trees.items():
            part = make_part(job, project, tree, prefixes)
            folder = folder_with_named_targets(job, part, held)
            prefixes.insert(0, folder.prefix)
            job.record.variables = folder.variables
            artifacts.require_packaging(job, folder)
            steps.after("configure", folder)
            if part.depth == "configure":  # this only counts the sources
                build(job, folder, goals.chosen(job, folder), held)
            else:
                built[folder] = _build_part(job, folder, trees.values(), steps, held)
            if part.is_main and job.only_sources is not None:
                return
            if shard_build.fills_cache(job, folder):
                return  # the job that links also runs the tests, and builds the rest of a chain
        if to_test := {f: wanted for f, wanted in built.items() if f.part.depth == "test"}:
            with job.stage("test"):
                run_tests(job, to_test, trees.values())
            for folder in to_test:
                steps.after("test", folder)


def _build_part(
    job: Job,
    folder: BuildFolder,
    trees: Collection[Location],
    steps: OwnSteps,
    held: contextlib.ExitStack,
) -> goals.Goals:
    name = folder.part.recipe.name
    with job.stage("build", name), step_in.naming_failed_targets(job, folder):
        wanted = goals.chosen(job, folder)
        objects = build(job, folder, wanted, held)
    steps.after("build", folder)
    if objects is None:
        return wanted
    with job.stage("verify", name):
        verify(job, folder, objects, is_whole=wanted.is_whole)
    steps.after("verify", folder)
    if folder.destdir:
        with job.stage("package"):
            artifacts.package(job, folder, trees)
        steps.after("package", folder)
    return wanted
