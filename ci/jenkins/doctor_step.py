"""The action behind `rocmDoctor`."""

import contextlib
import glob
import os
from pathlib import Path

from ci.jenkins.handover import COMMON_PARAMETERS, Request
from ci.verdict.outcome import label
from doctor import cli
from doctor.core.model import Report
from doctor.core.schema import read_report
from doctor.render import emit
from envs.support.errors import UsageError

_CHECK_FLAGS = {
    "project": "--project",
    "source": "--source",
    "gpuTargets": "--gpu-targets",
    "env": "--env",
    "image": "--image",
}
PARAMETERS = (*COMMON_PARAMETERS, *_CHECK_FLAGS, "log", "console")


def diagnose(request: Request) -> int:
    """Check the agent, or read logs. Only an error found on the agent fails the build."""
    request.options.only(*PARAMETERS)
    logs = _logs(request)
    argv = ["log", *request.flags({}), *logs] if logs else ["check", *request.flags(_CHECK_FLAGS)]
    out = request.empty_folder("out") / request.name
    out.mkdir()
    saved = out / "report.json"
    with saved.open("w", encoding="utf-8") as file, contextlib.redirect_stdout(file):
        code = cli.main([argv[0], "--format=json", *argv[1:]])
    if code not in (0, 1):
        return code
    report = read_report(saved)
    emit(report, "text")
    with (out / "report.txt").open("w", encoding="utf-8") as file, contextlib.redirect_stdout(file):
        emit(report, "text", verbose=True)
    request.conclude("FAILURE" if report.errors and not logs else "SUCCESS", _cause(report))
    return 0


def _logs(request: Request) -> list[str]:
    logs = []
    for pattern in request.options.strings("log"):
        matches = [pattern] if Path(pattern).exists() else glob.glob(pattern, recursive=True)
        logs += sorted(map(os.path.abspath, matches))
    # A build that failed before it wrote its log has left the cause in the console.
    if request.options.get("console", bool, False) or ("log" in request.options and not logs):
        if not (url := os.environ.get("BUILD_URL")):
            raise UsageError("rocmDoctor: no log to read, and no BUILD_URL. Set the Jenkins URL.")
        logs.append(url)
    return logs


def _cause(report: Report) -> str:
    if not report.errors:
        return ""
    first, others = report.errors[0], len(report.errors) - 1
    return label(first) + (f" (and {others} more)" if others else "")
