"""The build stage: Ninja within the budget, and again with fewer jobs after a kill for memory."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from ci.cell import smoke
from ci.cell.compile_db import Compile
from ci.cell.costs import CostRecorder
from ci.cell.coverage import Coverage
from ci.cell.dispatch import dispatching
from ci.cell.folder import BuildFolder
from ci.cell.job import Ended, Job

# Going on shows a new error behind an old one. The bound spares hours when a header is broken.
_MOST_FAILED_STEPS = 25
_PROGRESS = re.compile(r"^\[(\d+)/(\d+)\] ", re.MULTILINE)


def build(job: Job, folder: BuildFolder) -> Sequence[Compile]:
    """Build to the part's depth, and say which compile steps that covers."""
    sample = smoke.choose(job, folder) if folder.part.depth == "smoke" else None
    if sample:
        job.log.write(f"Smoke build: {len(sample)} of {len(folder.compiles)} sources.")
    goals = smoke.goals(folder, sample) if sample else _whole_goals(job, folder)
    compiles = sample or folder.compiles
    ninja = _Ninja(job, folder, goals, compiles)
    try:
        ninja.run_to_the_end()
    except Ended:
        ninja.account(finished=False)
        raise
    ninja.account(finished=True)
    if folder.part.depth != "smoke":
        _install(job, folder)
    return compiles


class _Ninja:
    def __init__(
        self, job: Job, folder: BuildFolder, goals: Sequence[str], compiles: Sequence[Compile]
    ) -> None:
        self._job, self._folder, self._goals, self._compiles = job, folder, goals, compiles
        self._costs = CostRecorder(job, folder, compiles)
        self._coverage = Coverage(job, folder)
        self._jobs, self._least_bytes = job.budget.cores, 0

    def run_to_the_end(self) -> None:
        job = self._job
        while True:
            mark = job.log.mark()
            if not (code := self._run_once()):
                return
            failure = job.failure(mark, f"the build exited with {code}")
            if not any(found.id == "resources.oom" for found in failure.findings):
                raise failure
            self._make_room(failure)

    def account(self, *, finished: bool) -> None:
        if not self._folder.part.is_dependency:
            self._job.record.costs += self._costs.costliest()
        self._coverage.settle(self._compiles, None if finished else self._goals)

    def _make_room(self, failure: Ended) -> None:
        """The last resort, for when the recorded peaks or the memory limit were wrong."""
        job, before = self._job, self._jobs
        if before > 1:
            self._jobs = before // 2
            # Each job claims more, or another cell would fill the room.
            self._least_bytes = 2 * max(self._least_bytes, self._costs.hungriest_bytes())
            job.note(f"out of memory with {before} jobs, so it went on with {self._jobs}")
        elif self._least_bytes < job.budget.memory:
            self._least_bytes = job.budget.memory
            job.note("out of memory with one job, so it went on with no other cell beside it")
        else:
            raise failure
        job.view.say(f"{job.cell.id}: {job.record.notes[-1]}")

    def _run_once(self) -> int:
        job, folder = self._job, self._folder
        job.view.restart(job.activity, job.activity.doing)
        with dispatching(job, folder, self._costs, self._jobs, self._least_bytes) as dispatch:
            self._jobs = dispatch.jobs
            argv = folder.ninja(f"-j{self._jobs}", f"-k{_MOST_FAILED_STEPS}", *self._goals)
            folder.cache.take_counts(folder.path)
            argv_in_cache = folder.cache.around(argv, folder.path)
            done = job.run(argv_in_cache, variables=dispatch.variables, on_text=self._follow)
        hits, misses = folder.cache.take_counts(folder.path)
        job.record.cache_hits += hits
        job.record.cache_misses += misses
        return done.returncode

    def _follow(self, text: str) -> None:
        self._coverage.read(text)
        if counts := _PROGRESS.findall(text):
            self._job.activity.done, self._job.activity.total = map(int, counts[-1])


def _whole_goals(job: Job, folder: BuildFolder) -> list[str]:
    part = folder.part
    if library := _library_only(folder):
        return [f"{library}/all"]
    wanted = [target for variant in part.variants for target in variant.build_targets]
    optional = part.recipe.test_targets if part.depth == "test" else ()
    present = [name for name in optional if job.runner.run(folder.ninja("-t", "query", name)).ok]
    return ["all", *wanted, *present]


def _library_only(folder: BuildFolder) -> str | None:
    """The folder to build of a dependency that has no option for leaving out the rest."""
    part = folder.part
    library = part.recipe.library_folder
    has_option = part.insists.keys() & set(folder.diagnosis.known_options)
    if not library or not part.is_dependency or has_option:
        return None
    return library if (folder.build / library / "cmake_install.cmake").exists() else None


def _install(job: Job, folder: BuildFolder) -> None:
    """Always run, since a header can change without any object changing. It copies only news."""
    cmake, manifest = folder.step.cmake, folder.build / "install_manifest.txt"
    before = _listed(manifest)
    is_unchanged = folder.is_done("install", built := folder.outputs_fingerprint())
    folder.set_undone("install")
    variables = folder.variables
    if library := _library_only(folder):
        top = folder.build / "cmake_install.cmake"
        job.require([cmake, "-DCMAKE_INSTALL_LOCAL_ONLY=1", "-P", top], variables)
        job.require([cmake, "--install", folder.build / library], variables)
    else:
        job.require([cmake, "--install", folder.build], variables)
        for dropped in before - _listed(manifest):
            if dropped.is_relative_to(folder.path):
                dropped.unlink(missing_ok=True)
    folder.set_done("install", built)
    if is_unchanged and folder.part.is_dependency:
        job.announce(f"reusing the installed {folder.part.recipe.name}")


def _listed(manifest: Path) -> set[Path]:
    lines = manifest.read_text(errors="surrogateescape").splitlines() if manifest.exists() else ()
    return set(map(Path, lines))
