"""Running checks side by side, each after its prerequisites and within a deadline."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from doctor.checks import all_checks
from doctor.core.check import PATIENCE, Check, Context, Outcome, Request, Skip
from doctor.core.model import SEVERITIES, CheckResult, Finding, Report, Status
from doctor.fixes.advice import distro
from doctor.gpu.facts import machine_facts
from envs.runners.base import Runner
from envs.support.errors import ProductError, record_bug, unknown


@dataclass(frozen=True)
class _Ending:
    status: Status
    outcome: Outcome
    blocker: str | None = None
    """The check to blame if this one's dependants cannot run."""
    seconds: float = 0.0


@dataclass
class _Run:
    check: Check
    done: threading.Event = field(default_factory=threading.Event)
    ending: _Ending = field(default_factory=lambda: _Ending("crashed", Outcome("did not finish")))


def diagnose(runner: Runner, request: Request) -> Report:
    """Check the machine that `runner` reaches for the build that `request` describes."""
    context = Context(runner, request)
    if request.source:
        from doctor.checkout import checkout

        checkout(context)  # a folder that is no project is bad usage, not twenty crashed checks
    report = run_checks(context, all_checks(runner.runs_programs))
    system = distro(context)
    facts = {
        "distro": {"id": system.id, "version": system.version} if system else None,
        **machine_facts(context),
        **report.facts,
    }
    report = replace(report, facts=facts)
    if request.source and runner.runs_programs:
        from doctor.checks.build_command import with_build_command

        report = with_build_command(context, report)
    return report


def run_checks(context: Context, checks: Sequence[Check]) -> Report:
    wanted = _select(checks, context.request.only)
    runs = {check.id: _Run(check) for check in _with_prerequisites(checks, wanted)}
    first = [run for run in runs.values() if not run.check.configures]
    last = [run for run in runs.values() if run.check.configures]
    if last and context.request.source:
        threading.Thread(target=_start_configuring, args=(context,), daemon=True).start()
    _run_together(first, runs, context)
    context.earlier_findings = _ranked(f for run in first for f in run.ending.outcome.findings)
    _run_together(last, runs, context)
    # An unwanted prerequisite shows only when it explains why a wanted check was skipped.
    shown = {
        name: run.ending
        for name, run in runs.items()
        if name in wanted or run.ending.blocker == name
    }
    facts: dict[str, Any] = {}
    for ending in shown.values():
        facts.update(ending.outcome.facts)
    results = (
        CheckResult(name, ending.status, _reason(ending.outcome), round(ending.seconds, 3))
        for name, ending in shown.items()
    )
    findings = (found for ending in shown.values() for found in ending.outcome.findings)
    return Report(_ranked(findings), tuple(results), facts)


def _run_together(wave: Sequence[_Run], runs: Mapping[str, _Run], context: Context) -> None:
    for run in wave:
        threading.Thread(target=_supervise, args=(run, runs, context), daemon=True).start()
    for run in wave:
        run.done.wait()


def _start_configuring(context: Context) -> None:
    """The first trial configure is the longest step, so it runs beside the first checks."""
    from doctor.cmake.trial import first_trial

    with contextlib.suppress(Exception):  # the checks that need the trial get the same exception
        first_trial(context)


def _select(checks: Sequence[Check], only: Sequence[str]) -> set[str]:
    ids = {check.id for check in checks}
    for prefix in only:
        if not any(name.startswith(prefix) for name in ids):
            raise unknown("check", prefix, ids | {name.partition(".")[0] for name in ids})
    return {name for name in ids if not only or name.startswith(tuple(only))}


def _with_prerequisites(checks: Sequence[Check], wanted: set[str]) -> list[Check]:
    while more := {name for c in checks if c.id in wanted for name in c.after} - wanted:
        wanted = wanted | more
    return [check for check in checks if check.id in wanted]


def _supervise(run: _Run, runs: Mapping[str, _Run], context: Context) -> None:
    try:
        prerequisites = [runs[name] for name in run.check.after if name in runs]
        for prerequisite in prerequisites:
            prerequisite.done.wait()
        blocker = next((p.ending.blocker for p in prerequisites if p.ending.blocker), None)
        if run.check.runs_programs and not context.runner.runs_programs:
            run.ending = _Ending("skipped", Outcome("nothing runs on a saved machine"))
        elif blocker:
            run.ending = _Ending("skipped", Outcome(f"needs {blocker} to pass"), blocker)
        else:
            run.ending = _within_deadline(run.check, context)
    finally:
        run.done.set()


def _within_deadline(check: Check, context: Context) -> _Ending:
    is_long = check.configures and context.request.source
    deadline = context.request.deadline * (4 * PATIENCE if is_long else 1)
    endings = [_Ending("crashed", Outcome(f"no answer within {deadline:g} s"), check.id)]
    worker = threading.Thread(target=lambda: endings.append(_attempt(check, context)), daemon=True)
    started = time.monotonic()
    worker.start()
    worker.join(deadline)
    return replace(endings[-1], seconds=time.monotonic() - started)


def _attempt(check: Check, context: Context) -> _Ending:
    try:
        outcome = check.run(context)
    except Skip as skip:
        return _Ending("skipped", Outcome(str(skip)))
    except (ProductError, TimeoutError) as error:
        return _Ending("crashed", Outcome(str(error)), check.id)
    except Exception as error:
        if not isinstance(error, OSError):  # a full disk, for example, is no bug
            record_bug(error)
        return _Ending("crashed", Outcome(f"{type(error).__name__}: {error}"), check.id)
    severities = {found.severity for found in outcome.findings}
    status: Status = "failed" if severities - {"info"} else "passed"
    return _Ending(status, outcome, check.id if "error" in severities else None)


def _reason(outcome: Outcome) -> str:
    return outcome.reason or next((found.summary for found in outcome.findings), "")


def _ranked(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Worst first, then in the order of the checks. Two checks that see one fault give one."""
    unique: dict[tuple[str, str], Finding] = {}
    for found in sorted(findings, key=lambda found: SEVERITIES.index(found.severity)):
        unique.setdefault((found.id, found.subject or found.summary), found)
    return tuple(unique.values())
