"""Adding the configure command to a report, and a warning if the source was not configured."""

import contextlib
from dataclasses import replace

from doctor.checks.blockers import PACKAGES, solution
from doctor.checks.resources import capacity
from doctor.cmake.command import first_command, in_build_directory, with_fixes
from doctor.core.causes import finding
from doctor.core.check import Context, Skip
from doctor.core.model import Configure, Fix, Report
from doctor.toolchain import required_toolchain
from envs.support.errors import ProductError


def with_build_command(context: Context, report: Report) -> Report:
    unfinished = (
        c for c in report.checks if c.id == PACKAGES and c.status in ("skipped", "crashed")
    )
    if check := next(unfinished, None):
        summary = f"The source was not configured, so its needs are unknown: {check.reason}."
        fix = None if context.request.configure else Fix("Run again without --no-configure.")
        warning = finding("configure.incomplete", summary, severity="warning", fix=fix)
        first_info = sum(found.severity != "info" for found in report.findings)
        findings = (*report.findings[:first_info], warning, *report.findings[first_info:])
        report = replace(report, findings=findings)
    if context.request.only:
        return report
    try:
        command = with_fixes(first_command(context), report.findings)
    except (Skip, TimeoutError):
        return report
    if required_toolchain(context).hip is None:
        return report  # the command would name the system's compiler, which cannot build HIP
    command = replace(
        command, verified=_has_configured(context, command), jobs=capacity(context).jobs
    )
    directory = context.request.build_dir
    if directory and all(found.id != "cmake.stale-cache" for found in report.errors):
        command = in_build_directory(command, directory)
    return replace(report, configure=command)


def _has_configured(context: Context, command: Configure) -> bool:
    with contextlib.suppress(Skip, TimeoutError, ProductError):
        solved = solution(context)
        return solved.is_proven and solved.trial.defines == command.defines
    return False
