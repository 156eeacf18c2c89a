"""A build folder in the cache, named by a digest of its toolchain and options."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ci.cache import store
from ci.cell.context.component import Component
from ci.cell.context.job import Job
from ci.cell.folder import cmake_hooks
from ci.cell.folder.build_model import BuildModel
from ci.cell.folder.outside_inputs import OutsideInputs
from ci.cell.folder.source_copy import SourceCopy
from ci.cell.model.compile_db import Compile, ninja_dependencies, ninja_log, read_compiles
from ci.cell.preflight.diagnosis import Diagnosis
from ci.cell.sandbox.compiler_cache import CompilerCache, choose_cache
from ci.matrix.recipes import Recipe
from ci.matrix.run_options import RunOptions
from doctor.checkout import Location
from doctor.checkout.private_copy import Original
from doctor.checkout.private_git import head_commit
from doctor.core.model import Configure
from envs.runners.base import Variables
from envs.support import locks
from envs.support.paths import cache_dir, erase

CONFIGURED = "configured.json"
_SOURCE = "_source_"
_ARTIFACT_PREFIX = "/opt/rocm"
# Too large to read whole. The files that the build uses there are still watched.
_SYSTEM_PREFIXES = ("/", "/usr", "/usr/")


@dataclass(eq=False)
class BuildFolder:
    """Holds `build/`, `install/` and a copy of the source.

    The copy of every checkout has the same path relative to its build, so one compiler cache
    serves them all.
    """

    path: Path
    component: Component
    diagnosis: Diagnosis
    cache: CompilerCache
    options: RunOptions
    on_host: bool
    replaced: Mapping[str, Path | None] = field(default_factory=dict)
    """Files of the source to take from elsewhere, or (None) to leave out."""

    @classmethod
    @contextmanager
    def claim(cls, job: Job, component: Component, diagnosis: Diagnosis) -> Iterator[BuildFolder]:
        cache = choose_cache(job, store.digest(diagnosis.toolchain, component.variables))
        step = diagnosis.configure
        key = store.digest(component.tree.root, diagnosis.toolchain, step.defines, step.variables)
        key = store.digest(key, component.variables, component.is_dependency, cache.program)
        key = store.digest(key, job.options.no_sharing)
        path = job.directories.builds / f"{component.recipe.name}-{key}"
        folder = cls(path, component, diagnosis, cache, job.options, job.runner.is_host)
        with locks.locked(Path(f"{folder.path}.lock"), lambda: _wait(job)):
            folder.prepare(job)
            top = str(component.tree.top)
            job.log.aliases = {**job.log.aliases, str(folder.source): top, f"../{_SOURCE}": top}
            if component.recipe.name == job.cell.project or not job.record.build_dir:
                job.record.build_dir = folder.build
            try:
                yield folder
            finally:
                folder.watch(ninja_dependencies(folder.build))

    def prepare(self, job: Job) -> None:
        if job.options.fresh and job.attempts == 1:
            erase(self.path)
        self.build.mkdir(parents=True, exist_ok=True)
        cmake_hooks.install(self.path)
        self.copy.update(job.check)

    @cached_property
    def copy(self) -> SourceCopy:
        original = original_of(self.component.tree, self.component.recipe, self.options)
        return SourceCopy(replace(original, replaced=self.replaced), self.source)

    @cached_property
    def outside(self) -> OutsideInputs:
        prefixes = self.component.defines.get("CMAKE_PREFIX_PATH", "").split(";")
        visible = (Path(p) for p in prefixes if self._is_visible(p) and p not in _SYSTEM_PREFIXES)
        without = (*_outputs(self.options), self.component.tree.top)
        return OutsideInputs(self.path / "outside.json", (*self.options.mounts, *visible), without)

    @cached_property
    def commit(self) -> str | None:
        return head_commit(self.component.tree.top)

    def watch(self, paths: Iterable[str]) -> None:
        """Make the next run notice if one of these files changes outside this folder."""
        self.outside.watch(p for p in paths if self._is_visible(p) and not self.model.holds(p))

    def _is_visible(self, path: str) -> bool:
        """Whether the build sees this machine's file there. An image never changes."""
        return path.startswith("/" if self.on_host else self._shared)

    @cached_property
    def _shared(self) -> tuple[str, ...]:
        return tuple(f"{path}/" for path in (cache_dir().resolve(), self.component.tree.top))

    @property
    def build(self) -> Path:
        return self.path / "build"

    @property
    def source(self) -> Path:
        return self.path / _SOURCE

    @property
    def prefix(self) -> Path:
        """Where the installed files are."""
        configured = self.build / self.step.defines["CMAKE_INSTALL_PREFIX"]
        return Path(f"{self.destdir or ''}{configured}")

    @property
    def destdir(self) -> Path | None:
        """An artifact is configured for its prefix on the user's machine, and installed in here."""
        return self.path / "install" if self.component.is_main and self.options.artifacts else None

    @cached_property
    def step(self) -> Configure:
        """The doctor's configure step, moved to this folder."""
        tree, planned = self.component.tree, self.diagnosis.configure
        hooks = cmake_hooks.defines(self.path, self.component, self.cache.program)
        prefix = _ARTIFACT_PREFIX if self.destdir else str(self.path / "install")
        ours = {"CMAKE_INSTALL_PREFIX": prefix, **hooks}
        return replace(
            planned,
            source=str(self.source / tree.root.relative_to(tree.top)),
            build_dir=str(self.build),
            defines={**ours, **planned.defines, "CMAKE_EXPORT_COMPILE_COMMANDS": "ON"},
        )

    def adapt(self, diagnosis: Diagnosis) -> None:
        """Configure with other options from now on. The folder keeps its name."""
        self.diagnosis = diagnosis
        vars(self).pop("step", None)

    @property
    def variables(self) -> Variables:
        configured = store.load(self.path / CONFIGURED) or {}
        return {
            **self.step.variables,
            **self.component.variables,
            **self.cache.variables(self.path),
            **self.cache.for_file_names(configured.get("names", "")),
            "NINJA_STATUS": "[%f/%t] ",
            "MAKEFLAGS": None,  # an outer make's job server would overrule the budget
            "DESTDIR": None,
            # Python and git must not write into directories that are linked to the checkout.
            "PYTHONDONTWRITEBYTECODE": "1",
            "GIT_OPTIONAL_LOCKS": "0",
        }

    @cached_property
    def model(self) -> BuildModel:
        return BuildModel(self.build, self.copy, read_compiles(self.build, self.real))

    def forget_model(self) -> None:
        vars(self).pop("model", None)

    @property
    def compiles(self) -> Sequence[Compile]:
        return self.model.compiles

    def real(self, path: str) -> str:
        """For a path in the copy of the source, the path in the user's checkout."""
        for alias in (str(self.source), f"../{_SOURCE}"):
            if path.startswith(alias):
                return str(self.component.tree.top) + path.removeprefix(alias)
        return path

    def name_of(self, source: str) -> str:
        """A source's path in the checkout or the build directory, the same wherever those are."""
        inside_build = self.real(source).removeprefix(f"{self.build}/")
        return inside_build.removeprefix(f"{self.component.tree.root}/")

    def program(self, name: str) -> str:
        """The ctest or cpack of this build's CMake, which may be called cmake3."""
        return re.sub(r"cmake(?=3?$)", name, self.step.cmake)

    def ninja(self, *words: str) -> list[str]:
        return [self.step.cmake, "--build", str(self.build), "--", *words]

    def is_done(self, step: str, inputs: object) -> bool:
        """Whether `step` has run to its end with these inputs."""
        return bool(store.load(self.path / f"done-{step}.json") == store.digest(inputs))

    def set_undone(self, step: str) -> None:
        (self.path / f"done-{step}.json").unlink(missing_ok=True)

    def set_done(self, step: str, inputs: object) -> None:
        store.save(self.path / f"done-{step}.json", store.digest(inputs))

    def outputs_fingerprint(self) -> str:
        """Changes whenever Ninja has built anything."""
        built = ninja_log(self.build).items()
        return store.digest({name: stamp for name, stamp in built if "verify_globs" not in name})


def original_of(tree: Location, recipe: Recipe, options: RunOptions) -> Original:
    parts = (tree.root, *(tree.top / name for name in recipe.folders))
    return Original(tree.top, parts, _outputs(options))


def _outputs(options: RunOptions) -> tuple[Path, ...]:
    return cache_dir().resolve(), options.out.resolve()


def _wait(job: Job) -> None:
    if job.activity.doing != (doing := "waiting for another build in the same folder"):
        job.view.begin(job.activity, doing)
    job.pause(0.2)
