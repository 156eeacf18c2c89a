"""The build stage: what the depth asks for, and then what the change affects."""

from __future__ import annotations

from collections.abc import Sequence

from ci.cell.change import coverage
from ci.cell.change.change_check import ChangeCheck
from ci.cell.choosing import shard_build
from ci.cell.choosing.goals import Goals
from ci.cell.choosing.selection import Selection, select
from ci.cell.compiling.measuring import record_footprint
from ci.cell.compiling.ninja import Ninja
from ci.cell.context.ending import Ended
from ci.cell.context.job import Job
from ci.cell.folder.build_folder import BuildFolder
from ci.cell.install_tree import install
from ci.cell.model.compile_db import Compile


def build(job: Job, folder: BuildFolder, goals: Goals) -> Sequence[Compile] | None:
    """Returns the sources whose objects can be verified, or None if this run verifies nothing."""
    shard_build.record_split(job, folder)
    selection, ninja = select(job, folder, goals), Ninja(job, folder)
    check = ChangeCheck(job, ninja, goals)
    try:
        failure = _build(job, ninja, selection, goals)
        if selection.checks_change and not (failure and failure.is_infrastructure):
            check.run(has_linked=bool(selection.targets), failure=failure)
        elif failure:
            raise failure
    finally:
        if folder.component.is_main:
            coverage.record(job, ninja, check.checks, check.gaps)
    if selection.targets and goals.is_whole and folder.component.depth in ("full", "test"):
        install(job, folder)
    record_footprint(job, folder, goals.compiles, ninja.passed)
    if not selection.is_verified:
        return None
    return goals.compiles if selection.targets else selection.objects


def _build(job: Job, ninja: Ninja, selection: Selection, goals: Goals) -> Ended | None:
    """A failure is returned, since an old one must not keep the change from being checked."""
    try:
        if selection.objects:
            total = len(ninja.folder.compiles)
            job.log.write(f"Compiling {len(selection.objects)} of {total} sources.")
            ninja.run("compile", selection.objects)
        if selection.front_end:
            ninja.run("check", selection.front_end)
        if selection.targets:
            ninja.run("compile", goals.compiles, selection.targets)
    except Ended as failure:
        return failure
    finally:
        if not ninja.folder.component.is_dependency:
            job.record.costs += ninja.costliest
    return None
