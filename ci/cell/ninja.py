"""Running Ninja within the cell's cores and memory."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase

from ci.cell.compile_db import Compile
from ci.cell.costs import CostRecorder
from ci.cell.dispatch import dispatching
from ci.cell.folder import BuildFolder
from ci.cell.job import Ended, Job

# Going on shows a new error behind an old one. The bound saves hours when a header is broken.
_MOST_FAILED_STEPS = 25
_PROGRESS = re.compile(r"^\[(\d+)/(\d+)\] ", re.MULTILINE)
_ORDER_EDGE = re.compile(r"^build cmake_object_order_depends_target_.*", re.MULTILINE)


class Ninja:
    """After a kill for memory, it goes on with fewer jobs."""

    def __init__(
        self,
        job: Job,
        folder: BuildFolder,
        compiles: Sequence[Compile],
        on_text: Callable[[str], None],
    ) -> None:
        self._job, self._folder, self._on_text = job, folder, on_text
        self.costs = CostRecorder(job, folder, compiles)
        self._jobs, self._least_bytes = job.budget.cores, 0

    def run(self, arguments: Sequence[str]) -> None:
        job = self._job
        while True:
            mark = job.log.mark()
            if not (code := self._run_once(arguments)):
                return
            failure = job.failure(mark, f"the build exited with {code}")
            if not any(found.id == "resources.oom" for found in failure.findings):
                raise failure
            self._make_room(failure)

    def _make_room(self, failure: Ended) -> None:
        """The last resort, for when the recorded peaks or the memory limit were wrong."""
        job, before = self._job, self._jobs
        if before > 1:
            self._jobs = before // 2
            # Each job claims more memory, or another cell would take what has been freed.
            self._least_bytes = 2 * max(self._least_bytes, self.costs.hungriest_bytes())
            job.note(f"out of memory with {before} jobs, so it went on with {self._jobs}")
        elif self._least_bytes < job.budget.memory:
            self._least_bytes = job.budget.memory
            job.note("out of memory with one job, so it went on with no other cell beside it")
        else:
            raise failure
        job.view.say(f"{job.cell.id}: {job.record.notes[-1]}")

    def _run_once(self, arguments: Sequence[str]) -> int:
        job, folder = self._job, self._folder
        job.view.restart(job.activity, job.activity.doing)
        with dispatching(job, folder, self.costs, self._jobs, self._least_bytes) as dispatch:
            self._jobs = dispatch.jobs
            argv = folder.ninja(f"-j{self._jobs}", f"-k{_MOST_FAILED_STEPS}", *arguments)
            folder.cache.take_counts(folder.path)
            argv_in_cache = folder.cache.around(argv, folder.path)
            done = job.run(argv_in_cache, variables=dispatch.variables, on_text=self._follow)
        hits, misses = folder.cache.take_counts(folder.path)
        job.record.cache_hits += hits
        job.record.cache_misses += misses
        return done.returncode

    def _follow(self, text: str) -> None:
        self._on_text(text)
        if counts := _PROGRESS.findall(text):
            self._job.activity.done, self._job.activity.total = map(int, counts[-1])


def object_goals(folder: BuildFolder, compiles: Iterable[Compile]) -> list[str]:
    """Ninja's arguments for these objects. What they wait for but never read is left unmade."""

    def without_skipped(edge: re.Match[str]) -> str:
        words = re.split(r"(?<!\$) ", edge[0])
        return " ".join(word for word in words if not is_skipped(folder, word))

    objects = [item.output for item in compiles]
    if not folder.part.recipe.smoke_skips:
        return objects
    rules = (folder.build / "build.ninja").read_text(errors="surrogateescape")
    lighter = _ORDER_EDGE.sub(without_skipped, rules)
    (folder.build / "smoke.ninja").write_text(lighter, errors="surrogateescape")
    return ["-f", "smoke.ninja", *objects]


def is_skipped(folder: BuildFolder, generated_file: str) -> bool:
    return any(fnmatchcase(generated_file, pattern) for pattern in folder.part.recipe.smoke_skips)
