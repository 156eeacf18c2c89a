"""A build folder in the cache, named after all that shapes the build."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ci.cache import store
from ci.cache.workspaces import erase, point
from ci.cell import cmake_hooks
from ci.cell.compile_db import Compile, ninja_log, read_compiles
from ci.cell.compiler_cache import CompilerCache, choose_cache
from ci.cell.diagnosis import Diagnosis
from ci.cell.job import Job
from ci.cell.part import Part
from ci.cell.source_copy import update_copy, writes_into_itself
from doctor.core.model import Configure
from envs.runners.base import Variables
from envs.support import locks
from envs.support.paths import cache_dir

_SOURCE = "_source_"


@dataclass(frozen=True)
class BuildFolder:
    """Holds `build/`, `install/` and a link to the source, or a copy if the build writes there.

    CMake sees the source under that name, so every checkout has the same path relative to its
    build, and a compiler cache serves them all.
    """

    path: Path
    part: Part
    diagnosis: Diagnosis
    cache: CompilerCache

    @classmethod
    @contextmanager
    def claim(cls, job: Job, part: Part, diagnosis: Diagnosis) -> Iterator[BuildFolder]:
        cache = choose_cache(job, diagnosis.toolchain)
        step = diagnosis.configure
        key = store.digest(part.tree.root, diagnosis.toolchain, step.defines, step.variables)
        key = store.digest(key, part.variables, part.is_dependency, cache.program)
        key = store.digest(key, job.options.no_sharing)
        folder = cls(job.directories.builds / f"{part.recipe.name}-{key}", part, diagnosis, cache)
        with locks.locked(Path(f"{folder.path}.lock"), lambda: _wait(job)):
            folder._prepare(job)
            top = str(part.tree.top)
            job.log.aliases = {**job.log.aliases, str(folder.source): top, f"../{_SOURCE}": top}
            if part.recipe.name == job.cell.project or not job.record.build_dir:
                job.record.build_dir = folder.build
            yield folder

    def _prepare(self, job: Job) -> None:
        tree = self.part.tree
        if job.options.fresh and job.attempts == 1:
            erase(self.path)
        self.build.mkdir(parents=True, exist_ok=True)
        cmake_hooks.install(self.path)
        if self.part.config.writes_source or writes_into_itself(tree.root):
            job.log.write("This project writes into its source, so a copy is built.")
            outputs = (cache_dir().resolve(), job.options.out.resolve())
            update_copy(tree, self.source, without=outputs, check=job.check)
        else:
            point(self.source, tree.top)

    @property
    def build(self) -> Path:
        return self.path / "build"

    @property
    def source(self) -> Path:
        return self.path / _SOURCE

    @property
    def prefix(self) -> Path:
        return self.build / self.step.defines["CMAKE_INSTALL_PREFIX"]

    @cached_property
    def step(self) -> Configure:
        """The doctor's configure step, moved to this folder."""
        tree, planned = self.part.tree, self.diagnosis.configure
        hooks = cmake_hooks.defines(self.path, self.part, self.cache.program)
        ours = {"CMAKE_INSTALL_PREFIX": str(self.path / "install"), **hooks}
        return replace(
            planned,
            source=str(self.source / tree.root.relative_to(tree.top)),
            build_dir=str(self.build),
            defines={**ours, **planned.defines, "CMAKE_EXPORT_COMPILE_COMMANDS": "ON"},
        )

    @cached_property
    def variables(self) -> Variables:
        return {
            **self.step.variables,
            **self.part.variables,
            **self.cache.variables(self.path),
            "NINJA_STATUS": "[%f/%t] ",
            "MAKEFLAGS": None,  # an outer make's job server would overrule the budget
            "DESTDIR": None,
            # The build's own tools must not leave anything in the source.
            "PYTHONDONTWRITEBYTECODE": "1",
            "GIT_OPTIONAL_LOCKS": "0",
        }

    @cached_property
    def compiles(self) -> list[Compile]:
        return read_compiles(self.build, self.real)

    def real(self, path: str) -> str:
        """A path from the build's own files, as the user knows it."""
        for alias in (str(self.source), f"../{_SOURCE}"):
            if path.startswith(alias):
                return str(self.part.tree.top) + path.removeprefix(alias)
        return path

    def ninja(self, *words: str) -> list[str]:
        return [self.step.cmake, "--build", str(self.build), "--", *words]

    def is_done(self, step: str, inputs: object) -> bool:
        """Whether `step` has run to its end with these inputs."""
        return bool(store.load(self.path / f"{step}.json") == store.digest(inputs))

    def set_undone(self, step: str) -> None:
        (self.path / f"{step}.json").unlink(missing_ok=True)

    def set_done(self, step: str, inputs: object) -> None:
        store.save(self.path / f"{step}.json", store.digest(inputs))

    def outputs_fingerprint(self) -> str:
        """Changes whenever Ninja has built anything."""
        built = ninja_log(self.build).items()
        return store.digest(
            {name: step.stamp for name, step in built if "verify_globs" not in name}
        )


def _wait(job: Job) -> None:
    if job.activity.doing != (doing := "waiting for another build in the same folder"):
        job.view.begin(job.activity, doing)
    job.pause(0.2)
