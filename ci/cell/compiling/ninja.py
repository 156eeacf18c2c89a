"""Running Ninja within the cell's cores and memory, and noting how each step ended."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ci.cell.compiling import ninja_file
from ci.cell.compiling.dispatch import dispatching
from ci.cell.compiling.measuring import CostRecorder
from ci.cell.compiling.ninja_file import JUDGING, Action, output_of
from ci.cell.context.ending import Ended
from ci.cell.context.job import Job
from ci.cell.folder.build_folder import BuildFolder
from ci.cell.model.compile_db import Compile
from ci.results import SourceCost

# Going on shows a new error behind an old one. The bound saves hours when a header is broken.
MOST_FAILED_STEPS = 25
_OUT_OF_TIME = 124  # the exit status of `timeout`
_PROGRESS = re.compile(r"^\[(\d+)/(\d+)\] ", re.MULTILINE)
_FAILED_STEP = re.compile(r"^FAILED: (?:\[code=\d+\] )?(.+?) *$", re.MULTILINE)
_DESCRIPTION = re.compile(
    r"^\[\d+/\d+\] (?:Checking|Scanning|Building \S+ object"
    r"|Linking \S+ (?:executable|\w+ library|\w+ module)) (.+)",
    re.MULTILINE,
)


class Ninja:
    """For one build folder. After a kill for memory, it goes on with fewer jobs."""

    def __init__(self, job: Job, folder: BuildFolder) -> None:
        self._job, self.folder = job, folder
        self._jobs, self._least_bytes = job.budget.cores, 0
        self.passed: set[Compile] = set()
        """The sources that have been compiled or checked without an error."""
        self.failed: set[Compile] = set()
        self.cut_short: set[Compile] = set()
        """The failed sources that the compiler may not have read to their end."""
        self.other_failures: set[str] = set()
        """The outputs of failed steps that are no compiles, such as links and generators."""
        self.costliest: list[SourceCost] = []
        self._failed_outputs: set[str] = set()
        self._saw_fatal_error = False

    def run(
        self,
        action: Action,
        compiles: Sequence[Compile],
        targets: Sequence[str] = (),
        *,
        seconds: float | None = None,
        most_failures: int = MOST_FAILED_STEPS,
    ) -> list[Compile]:
        """Returns the `compiles` that are done, which is all unless the `seconds` ran out."""
        costs = CostRecorder(self._job, self.folder, compiles, syntax_only=action != "compile")
        # With a time limit, the caller has put the most telling sources first.
        order = [] if seconds else costs.longest_first(compiles)
        arguments = ninja_file.arguments(
            self.folder, action, order or compiles, targets, bool(order)
        )
        code, failure = self._run_to_the_end([f"-k{most_failures}", *arguments], costs, seconds)
        steps = {output_of(item, action): item for item in compiles}
        made = self._up_to_date(steps, arguments) - self._failed_outputs if code else steps
        done = [item for output, item in steps.items() if output in made]
        if action in JUDGING:
            self.passed.update(done)
            self.costliest = costs.costliest()
        if failure:
            failed = {steps[output] for output in self._failed_outputs & steps.keys()}
            self.failed |= failed
            self.cut_short |= failed if self._saw_fatal_error else set()
            self.other_failures |= self._failed_outputs - steps.keys()
            raise failure
        return done

    def linked(self, outputs: Sequence[str]) -> set[str]:
        """Those of these libraries and programs that are up to date."""
        return self._up_to_date(outputs, ninja_file.arguments(self.folder, "compile", (), outputs))

    def _up_to_date(self, outputs: Iterable[str], arguments: Sequence[str]) -> set[str]:
        """None are if Ninja refuses to start, as it does when an input is missing."""
        folder = self.folder
        dry_run = self._job.runner.run(folder.ninja("-n", *arguments), variables=folder.variables)
        return {*outputs} - {*_DESCRIPTION.findall(dry_run.stdout)} if dry_run.ok else set()

    def _run_to_the_end(
        self, arguments: Sequence[str], costs: CostRecorder, seconds: float | None
    ) -> tuple[int, Ended | None]:
        job = self._job
        while True:
            mark = job.log.mark()
            code = self._run_once(arguments, costs, seconds)
            if not code or (seconds and code == _OUT_OF_TIME and not self._failed_outputs):
                return code, None
            failure = job.failure(mark, f"the build exited with {code}")
            is_out_of_memory = any(found.id == "resources.oom" for found in failure.findings)
            if not is_out_of_memory or not self._make_room(costs):
                return code, failure

    def _make_room(self, costs: CostRecorder) -> bool:
        """The last resort, for when the recorded peaks or the memory limit were wrong."""
        job, before = self._job, self._jobs
        if before > 1:
            self._jobs = before // 2
            # Each job claims more memory, or another cell would take what has been freed.
            self._least_bytes = 2 * max(self._least_bytes, costs.hungriest_bytes())
            job.note(f"out of memory with {before} jobs, so it went on with {self._jobs}")
        elif self._least_bytes < job.budget.memory:
            self._least_bytes = job.budget.memory
            job.note("out of memory with one job, so it went on with no other cell beside it")
        else:
            return False
        job.view.say(f"{job.cell.id}: {job.record.notes[-1]}")
        return True

    def _run_once(
        self, arguments: Sequence[str], costs: CostRecorder, seconds: float | None
    ) -> int:
        job, folder = self._job, self.folder
        job.view.restart(job.activity, job.activity.doing)
        job.record.compiling.clear()
        self._failed_outputs, self._saw_fatal_error = set(), False
        # The limit runs inside the environment, so it reaches the compilers under every engine.
        limit = ["timeout", f"{seconds:.2f}"] if seconds else []
        with dispatching(job, folder, costs, self._jobs, self._least_bytes) as dispatch:
            self._jobs = dispatch.jobs
            argv = [*limit, *folder.ninja(f"-j{self._jobs}", *arguments)]
            folder.cache.take_counts(folder.path)
            argv_in_cache = folder.cache.around(argv, folder.path)
            done = job.run(argv_in_cache, variables=dispatch.variables, on_text=self._follow)
        hits, misses = folder.cache.take_counts(folder.path)
        job.record.cache_hits += hits
        job.record.cache_misses += misses
        return done.returncode

    def _follow(self, text: str) -> None:
        self._failed_outputs.update(_FAILED_STEP.findall(text))
        self._saw_fatal_error |= "fatal error: " in text
        if counts := _PROGRESS.findall(text):
            self._job.activity.done, self._job.activity.total = map(int, counts[-1])
