"""Putting into the result how much of the project, and of the change, has been compiled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ci.cell.change.folder_check import FolderCheck
from ci.cell.choosing import shard_build
from ci.cell.compiling.ninja import Ninja
from ci.cell.context.job import Job
from ci.results import Coverage
from envs.support.listing import some_of


def record(job: Job, ninja: Ninja, checks: Sequence[FolderCheck], gaps: Sequence[str]) -> None:
    """Tests and kernels that the cell's options leave out count only if they are affected."""
    folder = ninja.folder
    sources = {item for item in folder.compiles if shard_build.is_own(job, folder, item.source)}
    sources = sources.union(*(check.steps for check in checks))
    passed = ninja.passed.union(*(check.ninja.passed for check in checks))
    job.record.coverage = Coverage(
        sources=len(sources),
        compiled=len(passed & sources),
        affected=sum(len(check.steps) for check in checks),
        unchecked=sum(len(check.unchecked) for check in checks),
        gaps=(*_broken_on_base(checks), *gaps),
    )
    for check in checks if job.record.uncompiled else ():
        job.record.uncompiled = (job.record.uncompiled or set()) - check.read_files()
    failed = ninja.failed.difference(*(check.broken_on_base for check in checks))
    if not ninja.other_failures:
        job.record.failed_sources = sorted({folder.name_of(item.source) for item in failed})


def _broken_on_base(checks: Sequence[FolderCheck]) -> Iterator[str]:
    names = {c.folder.name_of(item.source) for c in checks for item in c.broken_on_base}
    if names:
        yield f"These do not compile here without the change either: {some_of(sorted(names))}"
