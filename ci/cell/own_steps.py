"""Running the `[step.NAME]` commands of a cell.

A failed step does not stop the cell, so an old fault of formatting cannot hide a new compile error.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from ci.cell.context import outputs
from ci.cell.context.ending import Ended
from ci.cell.context.job import Job
from ci.cell.folder.build_folder import BuildFolder, original_of
from ci.cell.folder.source_copy import SourceCopy
from ci.cell.sandbox.gpu_access import gpu_runner, why_no_gpu
from ci.matrix.step_tables import Step
from ci.resources.progress import clock
from ci.results import MOST_STEP_OUTPUT, STEP_STAGE, StepResult
from doctor.checkout.private_git import head_commit, make_repository
from doctor.core.causes import finding
from doctor.core.model import Finding
from envs.runners.base import Runner, Variables
from envs.support import locks

_QUOTED_LINES = 5
# After this, `git diff` shows exactly what the step has changed. The base's tree has no repository.
_TRACK_EDITS = """
if [ -e .git ]; then
    git ls-files -z | git update-index -z --no-assume-unchanged --stdin && git add --update
else
    git init --quiet && git -c core.compression=0 add --all --force
fi
"""


class OwnSteps:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._waiting = list(job.steps)

    def after(self, stage: str, folder: BuildFolder | None = None) -> None:
        """In a chain, steps follow the stages of the cell's own project."""
        if folder and not folder.component.is_main:
            return
        job, reached = self._job, self._job.record.stage
        for step in [step for step in self._waiting if step.after == stage]:
            self._waiting.remove(step)
            with job.stage(STEP_STAGE + step.name):
                job.record.steps.append(self._run(step, folder))
            job.record.stage = reached

    @contextmanager
    def counted(self) -> Iterator[None]:
        """Around the stages of the cell. Unless one of them fails, a failed step fails the cell."""
        try:
            yield
        except Ended as ending:
            if ending.status in ("passed", "skipped"):
                self._finish()
            raise
        self._finish()

    def _finish(self) -> None:
        for step in self._waiting:
            self._job.record.steps.append(self._skipped(step, f"no {step.after} stage passed"))
        if failed := [step for step in self._job.record.steps if step.status == "failed"]:
            self._job.record.stage = STEP_STAGE + failed[0].name
            raise Ended("failed")

    def _skipped(self, step: Step, reason: str) -> StepResult:
        self._job.record.warnings.append(f"The step {step.name} did not run: {reason}.")
        return StepResult(step.name, "skipped")

    def _run(self, step: Step, folder: BuildFolder | None) -> StepResult:
        job = self._job
        if step.gpu and (reason := why_no_gpu(job)):
            return self._skipped(step, reason)
        opened = gpu_runner(job) if step.gpu else nullcontext(job.runner)
        with self._working_directory() as directory, opened as runner, job.share():
            started = time.monotonic()
            errors, output = _run_script(job, step, runner, directory, _variables(job, folder))
            seconds = round(time.monotonic() - started, 2)
            files = tuple(_keep_files(job, step, directory))
        job.record.findings += errors
        if not errors:
            return StepResult(step.name, "passed", seconds, files)
        return StepResult(step.name, "failed", seconds, files, output[-MOST_STEP_OUTPUT:])

    @contextmanager
    def _working_directory(self) -> Iterator[Path]:
        """A clean copy of the source. It is not the build's, which a formatter must not change."""
        job, tree = self._job, self._job.own_tree
        home = job.directories.builds / "steps"
        with locks.locked(Path(f"{home}.lock"), lambda: job.pause(0.2)):
            home.mkdir(exist_ok=True)
            copy = SourceCopy(original_of(tree, job.cell.recipe, job.options), home / "source")
            copy.update(job.check)
            copy.restore()
            copy.forget_differences()
            make_repository(tree.top, head_commit(tree.top), copy.path)
            job.runner.run(["/bin/sh", "-c", _TRACK_EDITS], cwd=copy.path)
            job.log.aliases = {**job.log.aliases, str(copy.path): str(tree.top)}
            yield copy.path / tree.root.relative_to(tree.top)


def _variables(job: Job, folder: BuildFolder | None) -> Variables:
    always = {"GPU_TARGETS": ";".join(map(str, job.cell.targets)), "JOBS": str(job.budget.cores)}
    if not folder:
        return always
    directories = {"BUILD_DIR": str(folder.build), "INSTALL_DIR": str(folder.prefix)}
    return {**folder.variables, **always, **directories}


def _run_script(
    job: Job, step: Step, runner: Runner, directory: Path, variables: Variables
) -> tuple[Sequence[Finding], str]:
    """The causes of its failure, if it failed, and its output."""
    job.log.write(f"$ {step.run}")
    mark = job.log.mark()
    said: list[str] = []
    done = runner.run(
        ["/bin/sh", "-ec", step.run],
        variables=variables,
        cwd=directory,
        timeout=step.timeout,
        on_output=job.log.sink(said.append),
    )
    job.check()
    said.append(job.log.finish_line())
    output = "".join(said)
    if done.ok:
        return (), output
    ending = f"exited with {done.returncode}"
    if done.timed_out:
        ending = f"did not end within {clock(step.timeout or 0)}"
    last_lines = output.strip().splitlines()[-_QUOTED_LINES:]
    summary = f"the step {step.name} {ending}"
    diagnosed = (found for found in job.failure(mark, "").findings if found.id != "unknown")
    failed = finding("step.failed", summary, subject=step.name, evidence=last_lines)
    return [*diagnosed, failed], output


def _keep_files(job: Job, step: Step, directory: Path) -> Iterator[str]:
    for pattern in step.keep:
        matches = directory.glob(pattern)
        found = [file for path in matches for file in (path, *path.rglob("*"))]
        if not (files := sorted(set(filter(outputs.is_plain_file, found)))):
            job.record.warnings.append(f"The step {step.name} left no file {pattern} to keep.")
        for file in files:
            copy = outputs.keep(job, file, Path("steps", step.name, file.relative_to(directory)))
            yield outputs.name_in_results(job, copy)
