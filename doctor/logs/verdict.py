"""From the hits of one log to its root causes: what the run recovered from, and what explains what.

A job is one command or CTest test. A step is one compilation or test case within a job.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from doctor.logs.fallback import with_likely_cause
from doctor.logs.hits import Hit
from doctor.logs.rules import Rank
from doctor.logs.scan import Scan
from doctor.logs.shapes import Shape
from doctor.logs.surroundings import LAST_LINES

_FOLLOW_ON = ("code.error", "link.undefined-symbol", "unknown")
"""Causes that are usually the result of an earlier error in the same step."""
_REACH_LINES = 60
"""How far before a failure an unexplained error line is still taken as its reason."""
_REACH_HITS = 4
_OUTPUT_FOLLOWS = Shape(r"ProcessError: Command exited|^exit code: \d+$")
"""Spack and pip report a failure first, and show the failed command's output below it."""


def judge(scan: Scan) -> list[Hit]:
    """The hits worth a finding: errors first, and the root cause first among those."""
    faults = [hit for hit in scan.hits if hit.rank < Rank.SUCCESS]
    successes = [hit for hit in scan.hits if hit.rank == Rank.SUCCESS]
    cleared = _clear([*faults, *scan.complaints], successes)
    _promote_suspects(faults)
    errors = _roots([hit for hit in faults if _is_live(hit)])
    if errors and errors[0].rank == Rank.EXIT:
        # Something failed after all, so the success was that of a parallel job.
        errors = _roots(_revive(cleared)) or errors
    errors = errors or _stray_error(faults, scan)
    errors = _explained_by_warning(errors, faults)
    if errors and _is_live(errors[0]):
        errors[0] = with_likely_cause(errors[0], faults, scan.rules)
    return errors + _warnings_and_notices(faults, errors)


def _is_live(hit: Hit) -> bool:
    return hit.severity == "error" and not hit.recovered


def _clear(faults: Sequence[Hit], successes: Sequence[Hit]) -> list[Hit]:
    """Mark the faults that a later success shows to be overcome, and return them."""
    last = {
        success.rule: success.last_line
        for success in sorted(successes, key=lambda hit: hit.last_line)
    }
    cleared = [
        hit
        for hit in faults
        if _is_live(hit)
        and any(
            line > hit.last_line
            and (hit.rank >= Rank.UNEXPLAINED or hit.cause.startswith(rule.clears or ""))
            for rule, line in last.items()
        )
    ]
    for hit in cleared:
        hit.recovered = True
    return cleared


def _revive(cleared: Sequence[Hit]) -> list[Hit]:
    """The cleared causes whose own job failed."""
    failed_jobs = {hit.job for hit in cleared if hit.rank == Rank.EXIT}
    revived = [
        hit for hit in cleared if hit.rank <= Rank.GENERAL and failed_jobs & {hit.job, hit.job + 1}
    ]
    for hit in revived:
        hit.recovered = False
    return revived


def _promote_suspects(faults: Sequence[Hit]) -> None:
    """Make a warning an error if a later failure lists its cause among its candidates.

    For example, "database is locked" is the cause of a miopenStatusInternalError that follows it.
    """
    failures = [hit for hit in faults if _is_live(hit) and hit.rank >= Rank.SYMPTOM]
    last_chance = {cause: hit.last_line for hit in failures for cause in hit.rule.candidates}
    for hit in faults:
        is_suspect = hit.severity != "info" and hit.cause != "code.error"
        if is_suspect and hit.line < last_chance.get(hit.cause, 0):
            hit.severity, hit.recovered = "error", False


def _stray_error(faults: Sequence[Hit], scan: Scan) -> list[Hit]:
    """If nothing says that the run failed, an error line counts only near the end of the log."""
    strays = [hit for hit in faults if hit.rank == Rank.UNEXPLAINED and _is_live(hit)]
    final = [hit for hit in strays if hit.last_line > scan.lines - LAST_LINES]
    if not final and (complaints := list(filter(_is_live, scan.complaints))):
        final = [hit for hit in strays if hit.last_line > scan.lines - _REACH_LINES] or complaints
    return final[:1] or [replace(hit, severity="warning") for hit in strays[:1]]


def _explained_by_warning(errors: list[Hit], faults: Sequence[Hit]) -> list[Hit]:
    """A warning of a known fault becomes the root if it stands beside an unexplained failure."""
    if not errors or errors[0].cause != "unknown" or not _is_live(errors[0]):
        return errors
    for hit in faults:
        is_warned = hit.severity == "warning" and hit.rank == Rank.CAUSE and not hit.recovered
        if is_warned and abs(errors[0].line - hit.last_line) <= LAST_LINES:
            hit.severity, hit.inferred = "error", True
            return [hit, *errors]
    return errors


def _warnings_and_notices(faults: Sequence[Hit], errors: Sequence[Hit]) -> list[Hit]:
    """A notice that led to one of the errors is not harmless. It joins that error's evidence."""
    kept = []
    for hit in faults:
        if hit.rank > Rank.SYMPTOM or _is_live(hit):
            continue
        led_to = (e for e in errors if e.cause in hit.rule.leads_to and hit.line < e.last_line)
        if error := next(filter(_is_live, led_to), None):
            error.evidence += hit.evidence[:1]
        elif hit.severity == "info":
            kept.append(hit)
        elif hit.cause not in _FOLLOW_ON:
            hit.severity = "warning"
            kept.append(hit)
    return kept


def _roots(errors: Sequence[Hit]) -> list[Hit]:
    causes = _causes([hit for hit in errors if hit.rank <= Rank.GENERAL])
    symptoms = [hit for hit in errors if hit.rank == Rank.SYMPTOM]
    causes = [hit for hit in causes if hit.cause != "unknown" or not _comes_after(hit, symptoms)]
    failures = _symptoms(symptoms, causes)
    failures = sorted(failures + _failed_tests(errors), key=lambda hit: hit.line)
    _lead_with_first_error(failures, errors)
    if not failures and all(map(_is_incidental, causes)):
        failures = _first_real_error([hit for hit in errors if hit.rank >= Rank.UNEXPLAINED])
        failures = [hit for hit in failures if not causes or _ended_before(hit, causes[0], errors)]
    # The clean-up after a failure often has errors of its own, such as a missing program.
    late = [hit for hit in causes if failures and _is_incidental(hit) and hit.job > failures[0].job]
    failed_tests = {hit.job for hit in errors if hit.rank == Rank.TEST}
    late = [hit for hit in late if hit.job not in failed_tests]
    return [hit for hit in causes if hit not in late] + failures + late


def _comes_after(hit: Hit, others: Sequence[Hit]) -> bool:
    return any(0 < hit.line - other.line <= _REACH_LINES for other in others)


def _is_incidental(hit: Hit) -> bool:
    return hit.rule.transient and (hit.rank == Rank.GENERAL or hit.cause == "network.download")


def _ended_before(failure: Hit, cause: Hit, errors: Sequence[Hit]) -> bool:
    exits = (hit for hit in errors if hit.rank == Rank.EXIT and hit.job < cause.job)
    has_ended = any(not _OUTPUT_FOLLOWS.search(hit.evidence[-1].text) for hit in exits)
    return failure.job < cause.job and has_ended


def _causes(hits: Sequence[Hit]) -> list[Hit]:
    """The causes in the order of the log, without the errors that follow from another."""
    first_known = next((hit.line for hit in hits if hit.cause != "unknown"), math.inf)
    kept: list[Hit] = []
    explained_steps: set[int] = set()
    for index, hit in enumerate(hits):
        may_follow = hit.cause in _FOLLOW_ON or bool(hit.place)
        if may_follow and hit.step in explained_steps:
            continue
        if any(_settles(later, hit) for later in hits[index + 1 : index + _REACH_HITS]):
            continue
        if hit.cause == "unknown" and (kept or first_known < hit.line + _REACH_LINES):
            continue
        kept.append(hit)
        if hit.blame != "code" and hit.cause != "unknown" and not hit.rule.transient:
            explained_steps.add(hit.step)
    # Within a step, a specific rule comes before a catch-all. Compile errors keep their order.
    return sorted(kept, key=lambda h: (h.step, h.rank == Rank.GENERAL and h.cause != "code.error"))


def _settles(later: Hit, doubtful: Hit) -> bool:
    """Whether a line states one of the faults of the set-up that an earlier line only suggests."""
    candidates = doubtful.rule.candidates
    is_stated = later.rank == Rank.CAUSE and not later.rule.candidates and later.blame != "code"
    is_other = doubtful.cause in candidates and later.cause != doubtful.cause
    return is_stated and is_other and later.cause in candidates and _comes_after(later, [doubtful])


def _failed_tests(errors: Sequence[Hit]) -> list[Hit]:
    explained_jobs = {hit.job for hit in errors if hit.rank <= Rank.SYMPTOM}
    return [hit for hit in errors if hit.rank == Rank.TEST and hit.job not in explained_jobs]


def _lead_with_first_error(failures: Sequence[Hit], errors: Sequence[Hit]) -> None:
    """What a failed test or library printed says more than the line that reports the failure."""
    first_errors = {hit.job: hit for hit in reversed(errors) if hit.rank == Rank.UNEXPLAINED}
    for failure in failures:
        is_vague = failure.rank == Rank.TEST or failure.cause == "unknown"
        said = first_errors.pop(failure.job, None)
        if is_vague and said and abs(failure.line - said.line) <= _REACH_LINES:
            failure.evidence[:0] = said.evidence


def _symptoms(hits: Sequence[Hit], causes: Sequence[Hit]) -> list[Hit]:
    """The first symptom of each step, unless a cause explains it."""
    taken_steps = {hit.step for hit in causes}
    found = {hit.cause for hit in causes}
    kept = []
    for hit in hits:
        # A kernel's compile errors end a step, and the library then reports the same failure.
        echoes = hit.cause != "code.error" and any(
            cause.job == hit.job and 0 < hit.line - cause.line <= _REACH_LINES for cause in causes
        )
        if not (echoes or hit.step in taken_steps) and found.isdisjoint(hit.rule.candidates):
            kept.append(hit)
        taken_steps.add(hit.step)
    return kept


def _first_real_error(hits: Sequence[Hit]) -> list[Hit]:
    """Many programs print errors and continue, so an error line counts only near a failure."""
    unexplained = [hit for hit in hits if hit.rank == Rank.UNEXPLAINED]
    exits = [hit for hit in hits if hit.rank == Rank.EXIT]
    if summarised_tests := [hit for hit in exits if hit.cause != "unknown"]:
        return summarised_tests
    if not exits:
        return []
    first = exits[0]
    same_job = [hit for hit in unexplained if hit.job == first.job]
    before = [hit for hit in unexplained if 0 <= first.line - hit.line <= _REACH_LINES]
    reasons = [hit for hit in same_job if hit.line >= first.line - _REACH_LINES] or same_job[-1:]
    if reasons or (before and len(first.evidence) == 1):
        return [(reasons or before)[0]]
    return [first]
