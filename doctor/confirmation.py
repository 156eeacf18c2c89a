"""`log --probe`: deciding between a finding's candidates by running their checks on a machine."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from doctor.checks import all_checks
from doctor.core.check import Request
from doctor.core.model import Finding, Report
from doctor.engine import diagnose
from envs.runners.base import Runner


def confirm(report: Report, runner: Runner) -> Report:
    """The report, with each finding replaced by the candidate that the checks prove, if any."""
    suspects = {cause for found in report.errors for cause in _suspects(found)}
    families = {check.id.partition(".")[0] for check in all_checks(runner.runs_programs)}
    only = tuple(sorted(families & {cause.partition(".")[0] for cause in suspects}))
    if not only:
        return report
    machine = diagnose(runner, Request(only=only, require_gpu="gpu.absent" in suspects))
    faults = [found for found in machine.findings if found.severity != "info"]
    findings = (confirmed for found in report.findings for confirmed in _confirmed(found, faults))
    return Report(tuple(findings), machine.checks, {**report.facts, **machine.facts})


def _suspects(found: Finding) -> tuple[str, ...]:
    return (*found.candidates, found.id) if found.severity == "error" else ()


def _confirmed(found: Finding, faults: Sequence[Finding]) -> Iterator[Finding]:
    proved = [
        fault for cause in _suspects(found) for fault in faults if _explains(fault, cause, found)
    ]
    if not proved:
        yield found
    for fault in {fault.id: fault for fault in proved}.values():
        evidence = (*found.evidence[:1], *fault.evidence, *found.evidence[1:])
        yield replace(fault, severity="error", evidence=evidence, count=found.count)


def _explains(fault: Finding, cause: str, found: Finding) -> bool:
    """A machine can lack many packages. Only the one that the log names is the cause."""
    is_same_thing = fault.subject.lower() == found.subject.lower()
    return fault.id == cause and (is_same_thing or not cause.startswith("dependency."))
