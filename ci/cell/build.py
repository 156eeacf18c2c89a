"""The build stage."""

from __future__ import annotations

from collections.abc import Sequence

from ci.cell import shard
from ci.cell.compile_db import Compile
from ci.cell.coverage import Coverage
from ci.cell.folder import BuildFolder
from ci.cell.goals import Goals
from ci.cell.install import install
from ci.cell.job import Ended, Job
from ci.cell.ninja import Ninja, object_goals
from ci.cell.selection import select


def build(job: Job, folder: BuildFolder, wanted: Goals) -> Sequence[Compile]:
    """Build to the part's depth, and say which compile steps that covers."""
    shard.record_split(job, folder)
    if shard.fills_cache(job, folder):
        shard.fill_cache(job, folder, wanted.compiles)
        raise Ended("passed")  # the later stages are for the job that links
    selection = select(job, folder, wanted)
    compiles = wanted.compiles if selection.targets else selection.objects
    coverage = Coverage(job, folder)
    ninja = Ninja(job, folder, compiles, coverage.read)
    try:
        if selection.objects:
            job.log.write(
                f"Starting with {len(selection.objects)} of {len(folder.compiles)} sources."
            )
            ninja.run(arguments := object_goals(folder, selection.objects))
        if selection.targets:
            ninja.run(arguments := list(selection.targets))
    except Ended:
        coverage.settle(compiles, selection.targets or arguments)
        raise
    finally:
        if not folder.part.is_dependency:
            job.record.costs += ninja.costs.costliest()
    coverage.settle(compiles, None)
    if folder.part.depth != "smoke" and wanted.is_whole:
        install(job, folder)
    return compiles
