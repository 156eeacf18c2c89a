"""The test stage: CTest on a GPU of the cell's target, with a result for each test."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from ci.cache import store
from ci.cell import environment
from ci.cell.folder import BuildFolder
from ci.cell.job import Ended, Job
from ci.results import TestResult, TestStatus
from ci.source.trees import Tree
from doctor.core.causes import finding
from doctor.core.check import Context, Request
from doctor.targets import parse_id
from envs.runners.base import Runner
from envs.runners.host import HostRunner
from envs.support import locks

_PROGRESS = re.compile(r"^ *(\d+)/(\d+) Test +#", re.MULTILINE)
_KEPT_OUTPUT = 8000
# CTest keeps only the first 300 kB by default, and a test usually fails at the end of its output.
_WHOLE_OUTPUT = ("--test-output-size-failed", str(1 << 30))


def run_tests(job: Job, folders: Sequence[BuildFolder], trees: Collection[Tree]) -> None:
    _require_gpu(job)
    # Two suites on one GPU fail each other for memory, which would look like the code's fault.
    one_at_a_time = locks.locked(store.area("builds") / _gpu_lock_name(), lambda: job.pause(0.5))
    with_gpu = environment.enter(job, trees, gpu=True)
    with one_at_a_time, environment.as_infrastructure(job), with_gpu as runner, job.share():
        for folder in folders:
            _run_ctest(job, folder, runner)
    if all(test.status == "skipped" for test in job.record.tests):
        raise Ended("skipped", reason="it was built, but no test ran")


def _gpu_lock_name() -> str:
    """Runs on other machines, or that were given other GPUs, do not wait for this one."""
    chosen = [value for name, value in os.environ.items() if name.endswith("_VISIBLE_DEVICES")]
    return f"gpu-{store.digest(os.uname().nodename, os.environ.get('SLURM_JOB_ID'), chosen)}.lock"


def _require_gpu(job: Job) -> None:
    from doctor.gpu import usable_gpus

    with HostRunner() as host:
        present = sorted(
            {gpu.target for gpu in usable_gpus(Context(host, Request())) if gpu.target}
        )
    if any(target.is_for(parse_id(gpu)) for target in job.cell.targets for gpu in present):
        return
    summary = f"this machine has no usable {job.cell.target} GPU"
    summary += f", only {', '.join(present)}" if present else ""
    if job.options.require_gpu:
        raise Ended("failed", finding("gpu.absent", summary, subject=job.cell.target))
    raise Ended("skipped", reason=f"built and verified, but not tested: {summary}")


def _run_ctest(job: Job, folder: BuildFolder, runner: Runner) -> None:
    def follow(text: str) -> None:
        if counts := _PROGRESS.findall(text):
            job.activity.done, job.activity.total = map(int, counts[-1])

    shutil.rmtree(folder.build / "Testing", ignore_errors=True)
    ctest = re.sub(r"cmake(3?)$", r"ctest\1", folder.step.cmake)
    # The XML of -T Test is the one format that every version of CTest writes.
    argv = [ctest, "-T", "Test", "--no-compress-output", "--output-on-failure", *_WHOLE_OUTPUT]
    (folder.build / "DartConfiguration.tcl").touch()
    mark = job.log.mark()
    done = job.run(
        argv, variables=folder.variables, cwd=folder.build, on_text=follow, runner=runner
    )
    tests = [test for path in folder.build.glob("Testing/*/Test.xml") for test in _read(path)]
    project = folder.part.recipe.name
    prefix = "" if project == job.cell.project else f"{project}/"
    job.record.tests += [replace(test, name=prefix + test.name) for test in tests]
    if not done.ok:
        failed = [test.name for test in tests if test.status == "failed"]
        raise job.failure(mark, f"{len(failed)} of {len(tests)} tests failed")


def _read(path: Path) -> Iterator[TestResult]:
    for _, test in ElementTree.iterparse(path):
        if test.tag != "Test" or "Status" not in test.attrib:
            continue
        values = {m.get("name"): m.findtext("Value", "") for m in test.iter("NamedMeasurement")}
        status = _status(test.get("Status"), values.get("Completion Status", ""))
        output = test.findtext("Results/Measurement/Value", "") if status != "passed" else ""
        seconds = float(values.get("Execution Time") or 0)
        yield TestResult(test.findtext("Name", ""), status, seconds, output[-_KEPT_OUTPUT:])
        test.clear()


def _status(status: str | None, completion: str) -> TestStatus:
    """CTest also says "notrun" of a test whose program is missing, and that is a failure."""
    if status == "notrun" and completion.startswith(("SKIP_", "Disabled")):
        return "skipped"
    return "passed" if status == "passed" else "failed"
