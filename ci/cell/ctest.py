"""The test stage: CTest on a GPU of the cell's target, with a result for each test."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from ci.cell.choosing import selected_tests
from ci.cell.choosing.goals import Goals
from ci.cell.context.ending import Ended
from ci.cell.context.job import Job
from ci.cell.folder.build_folder import BuildFolder
from ci.cell.sandbox.gpu_access import gpu_runner, why_no_gpu
from ci.results import TestResult, TestStatus
from envs.runners.base import Runner

_PROGRESS = re.compile(r"^ *(\d+)/(\d+) Test +#", re.MULTILINE)
_KEPT_OUTPUT = 8000
# CTest keeps only the first 300 kB by default, and a test usually fails at the end of its output.
_WHOLE_OUTPUT = ("--test-output-size-failed", str(1 << 30))


def run_tests(job: Job, builds: Mapping[BuildFolder, Goals]) -> None:
    if reason := why_no_gpu(job):
        raise Ended("skipped", reason=f"built and verified, but not tested: {reason}")
    with gpu_runner(job) as runner, job.share():
        for folder, goals in builds.items():
            selection = selected_tests.ctest_arguments(job, folder, goals.names, runner)
            if selection is not None:
                _run_ctest(job, folder, runner, selection)
            elif folder.component.is_main:
                raise selected_tests.nothing_selected(job, folder, runner)
    if all(test.status == "skipped" for test in job.record.tests):
        raise Ended("skipped", reason="it was built, but no test ran")


def _run_ctest(job: Job, folder: BuildFolder, runner: Runner, selection: Sequence[str]) -> None:
    def follow(text: str) -> None:
        if counts := _PROGRESS.findall(text):
            job.activity.done, job.activity.total = map(int, counts[-1])

    shutil.rmtree(folder.build / "Testing", ignore_errors=True)
    ctest = folder.program("ctest")
    # The XML of -T Test is the one format that every version of CTest writes.
    argv = [ctest, "-T", "Test", "--no-compress-output", "--output-on-failure", *_WHOLE_OUTPUT]
    argv += selection
    (folder.build / "DartConfiguration.tcl").touch()
    mark = job.log.mark()
    done = job.run(
        argv, variables=folder.variables, cwd=folder.build, on_text=follow, runner=runner
    )
    tests = [test for path in folder.build.glob("Testing/*/Test.xml") for test in _read(path)]
    project = folder.component.recipe.name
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
