"""Running checks side by side, each after its prerequisites and within a deadline."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from doctor.checks import all_checks
from doctor.core.check import CONFIGURE_FACTOR, Check, Context, Outcome, Request, Skip, once
from doctor.core.model import SEVERITIES, CheckResult, Finding, Report, Status
from doctor.core.probe import in_time
from doctor.fixes.advice import distro
from doctor.gpu.facts import machine_facts
from envs.runners.base import Runner
from envs.support.errors import ProductError, record_bug, unknown


@dataclass(frozen=True)
class _Ending:
    status: Status
    outcome: Outcome
    blocker: str | None = None
    """The id of the failed check because of which the checks after this one are skipped."""
    seconds: float = 0.0


_Run = Callable[[Context], _Ending]
"""The first call runs a check. Any other call waits for that one, and returns the same."""


def diagnose(runner: Runner, request: Request) -> Report:
    """Check the machine that `runner` reaches for the build that `request` describes."""
    context = Context(runner, request)
    if request.source:
        from doctor.checkout import checkout

        checkout(context)  # a bad --source gives one usage error here, instead of in every check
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
    checks = _with_prerequisites(checks, wanted)
    runs: dict[str, _Run] = {}
    runs |= {check.id: once(partial(_after_prerequisites, check, runs)) for check in checks}
    first = [runs[check.id] for check in checks if not check.configures]
    last = [runs[check.id] for check in checks if check.configures]
    for work in filter(None, (check.head_start for check in checks)):
        threading.Thread(target=_start_early, args=(work, context), daemon=True).start()
    context.earlier_findings = _ranked(_run_together(first, context))
    _run_together(last, context)
    endings = {name: run(context) for name, run in runs.items()}
    # A prerequisite that --only did not select is shown only if it failed.
    shown = {name: end for name, end in endings.items() if name in wanted or end.blocker == name}
    facts = {key: fact for end in shown.values() for key, fact in end.outcome.facts.items()}
    results = (
        CheckResult(name, ending.status, _reason(ending.outcome), round(ending.seconds, 3))
        for name, ending in shown.items()
    )
    return Report(_ranked(shown.values()), tuple(results), facts)


def _run_together(runs: Sequence[_Run], context: Context) -> list[_Ending]:
    for run in runs:
        threading.Thread(target=run, args=(context,), daemon=True).start()
    return [run(context) for run in runs]


def _start_early(work: Callable[[Context], object], context: Context) -> None:
    with contextlib.suppress(Exception):  # the check that needs the work gets the same exception
        work(context)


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


def _after_prerequisites(check: Check, runs: Mapping[str, _Run], context: Context) -> _Ending:
    if check.runs_programs and not context.runner.runs_programs:
        return _Ending("skipped", Outcome("nothing runs on a saved machine"))
    for name in check.after:
        if name in runs and (blocker := runs[name](context).blocker):
            return _Ending("skipped", Outcome(f"needs {blocker} to pass"), blocker)
    return _within_deadline(check, context)


def _within_deadline(check: Check, context: Context) -> _Ending:
    is_long = check.configures and context.request.source
    deadline = context.request.deadline * (4 * CONFIGURE_FACTOR if is_long else 1)
    too_late = _Ending("crashed", Outcome(f"no answer within {deadline:g} s"), check.id)
    started = time.monotonic()
    ending = in_time(deadline, lambda: _attempt(check, context)) or too_late
    return replace(ending, seconds=time.monotonic() - started)


def _attempt(check: Check, context: Context) -> _Ending:
    try:
        result = check.run(context)
    except Skip as skip:
        return _Ending("skipped", Outcome(str(skip)))
    except (ProductError, TimeoutError) as error:
        return _Ending("crashed", Outcome(str(error)), check.id)
    except Exception as error:
        if not isinstance(error, OSError):  # a full disk, for example, is not a bug
            record_bug(error)
        return _Ending("crashed", Outcome(f"{type(error).__name__}: {error}"), check.id)
    outcome = Outcome(findings=[result]) if isinstance(result, Finding) else result
    severities = {found.severity for found in outcome.findings}
    status: Status = "failed" if severities - {"info"} else "passed"
    return _Ending(status, outcome, check.id if "error" in severities else None)


def _reason(outcome: Outcome) -> str:
    return outcome.reason or next((found.summary for found in outcome.findings), "")


def _ranked(endings: Iterable[_Ending]) -> tuple[Finding, ...]:
    """The findings, worst first and then in the order of the checks, each fault only once."""
    findings = (found for ending in endings for found in ending.outcome.findings)
    unique: dict[tuple[str, str], Finding] = {}
    for found in sorted(findings, key=lambda found: SEVERITIES.index(found.severity)):
        unique.setdefault((found.id, found.subject or found.summary), found)
    return tuple(unique.values())
