"""Opening a cell's environment, with the folders that it needs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from ci.cell.context.directories import Directories
from ci.cell.context.ending import Ended
from ci.cell.context.job import Job
from ci.cell.sandbox import compiler_cache
from ci.cell.sandbox.confinement import guarding, refuse_way_out
from ci.matrix.run_options import RunOptions
from ci.source.trees import with_history
from doctor.checkout.default_rocm import default_rocm
from doctor.core.causes import finding
from envs.build.opening import environment_key, open_environment
from envs.build.package_progress import PackageCount
from envs.catalog.definition import Environment, project_extras
from envs.runners.base import Mount, Runner
from envs.support.errors import ProductError


def choose_rocm(job: Job) -> None:
    """The base decides, if there is one, so that a change is compared on the same release."""
    source = job.base_outline or job.record.source
    if not job.rocm_version and (chosen := default_rocm(job.environment, source, job.cell.project)):
        job.rocm_version = chosen
        job.announce(f"using ROCm {chosen}, the closest to the release that the source is for")


@contextmanager
def enter(job: Job, other: Environment | None = None, *, gpu: bool = False) -> Iterator[Runner]:
    """The cell's environment, or an `other` one, with all the cell's directories."""
    options = job.options
    shared = mounts(options, readable(job), job.directories)
    network = options.network or compiler_cache.is_remote(options, job.directories)
    with (
        opened(job, other or job.environment, shared, gpu=gpu, network=network) as runner,
        ExitStack() as guards,
    ):
        if job.change_id and not runner.is_host:
            tops = [tree.top for tree in job.trees.values()]
            guards.enter_context(guarding(tops, [mount.path for mount in shared]))
        yield runner


@contextmanager
def opened(
    job: Job,
    environment: Environment,
    shared: Sequence[Mount],
    *,
    gpu: bool = False,
    network: bool = False,
) -> Iterator[Runner]:
    """An environment that sees only these directories."""
    for mount in shared:
        refuse_way_out(mount.path)
    opener = partial(
        open_environment,
        environment,
        mounts=shared,
        engine=job.options.engine,
        rocm_version=job.rocm_version,
        extras=extras(job),
        gpu=gpu,
        network=network,
        on_output=job.log.sink(partial(_follow, job, PackageCount())),
    )
    with job.opened(opener) as runner, ExitStack() as guards:
        if not runner.is_host:
            writable = [runner.scratch, *(mount.path for mount in shared if mount.writable)]
            guards.enter_context(guarding(writable, [mount.path for mount in shared]))
        yield runner


def _follow(job: Job, count: PackageCount, text: str) -> None:
    """Show how many packages are done while the environment is built."""
    job.check()
    count.read(text)
    if count.phase and job.activity.doing != (doing := f"environment ({count.phase})"):
        job.view.begin(job.activity, doing)
    job.activity.done, job.activity.total = count.done, max(count.done, count.total)


def readable(job: Job) -> list[Path]:
    sources = (folder for tree in job.trees.values() for folder in with_history(tree.top))
    return [*sources, *job.dependencies]


def mounts(options: RunOptions, read_only: Iterable[Path], own: Directories) -> list[Mount]:
    caches = compiler_cache.mounts(options, own)
    return [*map(Mount, (*read_only, *options.mounts)), Mount(own.builds, writable=True), *caches]


def key(job: Job) -> str:
    return environment_key(job.environment, job.rocm_version, extras(job))


def extras(job: Job) -> tuple[str, ...]:
    """A client that is pointed at an installation needs what that library was built with.

    It does not need the distro's copy of the library.
    """
    defines = {**job.config.project(job.cell.project).defines, **job.options.defines}
    is_pointed = job.cell.recipe.bundled and "CMAKE_PREFIX_PATH" in defines
    project = job.cell.project.removesuffix("-client") if is_pointed else job.cell.project
    return project_extras(job.environment, project)


@contextmanager
def as_infrastructure(job: Job) -> Iterator[None]:
    """A source or environment that cannot be had ends the cell, through no fault of its code."""
    mark = job.log.mark()
    try:
        yield
    except ProductError as error:
        job.check()
        job.log.finish_line()
        job.log.write(f"error: {error}")
        seen = job.log.findings_since(mark, job.environment.distro)
        named = [found for found in seen if found.blame == "infrastructure"]
        summary, *details = str(error).splitlines()
        fallback = finding("ci.engine", summary, subject=job.cell.env, evidence=details[-5:])
        raise Ended("failed", *named[:1] or [fallback], reason=summary if named else "") from None
