"""Which of a cell's compile steps this run does, when it is one shard of several."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ci.cache import store
from ci.cell.context.job import Job
from ci.cell.folder.build_folder import BuildFolder
from ci.cell.model.compile_db import Compile
from ci.cell.sandbox.compiler_cache import Ccache, is_remote

_NO_SHARED_CACHE = (
    "the shards compiled nothing, since they need ccache or a remote cache to hand objects on"
)


def is_own(job: Job, folder: BuildFolder, source: str) -> bool:
    """Whether this run is the one to compile the source. Without --shard, it always is."""
    if not job.split or not job.options.shard:
        return True
    return job.split.shard_of(_name(folder, source)) == job.options.shard.number


def is_first(job: Job) -> bool:
    """The first shard also does the work that cannot be split, such as the smoke sample."""
    return not job.options.shard or job.options.shard.number == 1


def fills_cache(job: Job, folder: BuildFolder) -> bool:
    """Whether this shard only compiles. A last job then links, installs, verifies and tests."""
    return job.options.shard is not None and folder.component.depth in ("full", "test")


def record_split(job: Job, folder: BuildFolder) -> None:
    """Shards that saw different sources or costs could leave a source out. The merge compares."""
    if job.split:
        names = sorted(_name(folder, item.source) for item in folder.compiles)
        job.record.split = store.digest(job.split.count, job.split.costs, names)


def for_the_cache(job: Job, folder: BuildFolder, wanted: Sequence[Compile]) -> list[Compile]:
    """What this shard compiles, so that the job that links finds it in the compiler cache."""
    has_remote = folder.cache.program and is_remote(job.options, job.directories)
    if not isinstance(folder.cache, Ccache) and not has_remote:
        job.note(_NO_SHARED_CACHE)
        return []
    own = [item for item in wanted if is_own(job, folder, item.source)]
    job.log.write(f"Shard {job.options.shard} has {len(own)} of {len(wanted)} sources.")
    return own


def _name(folder: BuildFolder, source: str) -> str:
    """The same on every machine, even for a download that each keeps in a cache of its own."""
    name = folder.name_of(source)
    return os.path.basename(name) if os.path.isabs(name) else name
