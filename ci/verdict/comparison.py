"""The verdict on a cell, from its result and the base's."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath

from ci.results import STAGES, STEP_STAGE, CellResult, Judgement, Verdict
from ci.verdict.failures import Failure, failures_of
from ci.verdict.lost_features import may_have_lost_features, with_lost_features
from ci.verdict.outcome import cause_of, is_acceptable, label, was_cut_short
from ci.verdict.step_results import on_steps
from envs.support.listing import some_of

# These compile only a sample of the sources, or generate no code.
_PARTIAL_DEPTHS = ("smoke", "syntax")
_MOST_FAILURES = 200
# From this many errors on, clang gives up on a source, and the log reader soon after.
_ERROR_LIMIT = 19


def judged(head: CellResult, base: CellResult | None) -> CellResult:
    if doubt := _why_incomparable(head, base):
        return without_base(head, doubt)
    assert base
    judgements = _once_each(
        (*_on_failures(head, base), *_on_tests(head, base), *on_steps(head, base))
    )
    if head.is_red:
        verdict, reason = _on_red_cell(head, base, {item.verdict for item in judgements})
    elif base.is_red and _got_past(head, base):
        verdict, reason = "fixed", f"The base fails: {cause_of(base)}"
    else:
        verdict, reason = "unchanged", ""
    result = replace(head, verdict=verdict, verdict_reason=reason, judgements=judgements)
    return with_lost_features(result, base)


def without_base(head: CellResult, why: str) -> CellResult:
    if is_acceptable(head):
        doubt = f"It is not known whether the base builds what this cell left out. {why}"
        reason = doubt if may_have_lost_features(head) else ""
        return replace(head, verdict="unchanged", verdict_reason=reason, judgements=())
    failed = [failure.label for failure in failures_of(head)]
    failed += [label(test) for test in head.tests if test.status == "failed"]
    failed += [STEP_STAGE + step.name for step in head.steps if step.status == "failed"]
    judgements = _once_each(Judgement(what, "unknown") for what in failed)
    return replace(head, verdict="unknown", verdict_reason=why, judgements=judgements)


def _once_each(judgements: Iterable[Judgement]) -> tuple[Judgement, ...]:
    """A finding may stand for several errors, and is old only if all of them are."""
    kept: dict[str, Judgement] = {}
    for item in judgements:
        if item.what not in kept or item.verdict in ("new", "unknown"):
            kept[item.what] = item
    return tuple(kept.values())


def _why_incomparable(head: CellResult, base: CellResult | None) -> str | None:
    if was_cut_short(head) or (head.status == "skipped" and not head.reason):
        return "The cell did not run to its end, which says nothing about the change."
    if base is None:
        return "The base has no result for this cell."
    if was_cut_short(base):
        return f"The base did not run to its end: {cause_of(base)}"
    return None


def _rank(cell: CellResult) -> int | None:
    return STAGES.index(cell.stage) if cell.stage in STAGES else None


def _got_past(cell: CellResult, failed: CellResult) -> bool:
    """Whether `cell` ran the stage at which `failed` stopped, and so could have had its errors."""
    reached, needed = _rank(cell), _rank(failed)
    if cell.status == "passed" and cell.depth == failed.depth:
        return True
    if (stage := failed.stage or "").startswith(STEP_STAGE):
        return any(STEP_STAGE + s.name == stage and s.status != "skipped" for s in cell.steps)
    if reached is None or needed is None:
        return cell.status != "skipped"
    if cell.depth in _PARTIAL_DEPTHS and failed.stage == "build" and _is_deeper(failed, cell):
        return False
    return reached > needed or (reached == needed and cell.status != "skipped")


def _is_deeper(one: CellResult, other: CellResult) -> bool:
    return one.depth not in _PARTIAL_DEPTHS[: _PARTIAL_DEPTHS.index(other.depth) + 1]


def _on_failures(head: CellResult, base: CellResult) -> Iterator[Judgement]:
    now = failures_of(head)[:_MOST_FAILURES] if head.is_red else []
    before = failures_of(base)[:_MOST_FAILURES] if base.is_red else []
    otherwise: Verdict = "new" if _got_past(base, head) and _lists_every_error(base) else "unknown"
    for index, failure in enumerate(now):
        # A second copy of an old error, on another line, is a new error.
        is_old = _occurrences(failure, now[: index + 1]) <= _occurrences(failure, before)
        yield Judgement(failure.label, "pre-existing" if is_old else otherwise)
    # Within one stage, a new error may have stopped the build short of the old one.
    if _got_past(head, base) and not (head.is_red and head.stage == base.stage):
        yield from (Judgement(old.label, "fixed") for old in before if not _occurrences(old, now))


def _occurrences(failure: Failure, among: Sequence[Failure]) -> int:
    return len({(other.file, other.line) for other in among if other.is_like(failure)})


def _lists_every_error(cell: CellResult) -> bool:
    return len(cell.errors) < _ERROR_LIMIT


def _on_tests(head: CellResult, base: CellResult) -> Iterator[Judgement]:
    before = {test.name: test.status for test in base.tests}
    base_tested = bool(before) or (base.status == "passed" and _got_past(base, head))
    verdicts: dict[str | None, Verdict] = {
        "failed": "pre-existing",
        "passed": "new",
        "skipped": "unknown",
        None: "new" if base_tested else "unknown",
    }
    for test in head.tests:
        if test.status == "failed":
            yield Judgement(label(test), verdicts[before.get(test.name)])
        elif test.status == "passed" and before.get(test.name) == "failed":
            yield Judgement(label(test), "fixed")


def _on_red_cell(head: CellResult, base: CellResult, seen: set[Verdict]) -> tuple[Verdict, str]:
    if not base.is_red and _got_past(base, head) and "unknown" not in seen:
        return "new", "The base does not fail."
    if "new" in seen:
        return "new", "The base fails too, but not in this way." if base.is_red else ""
    if not _got_past(base, head):
        cause = f": {cause_of(base)}" if base.is_red else "."
        return "unknown", f"The base did not get as far (depth {base.depth}, {base.stage}){cause}"
    if not _lists_every_error(head) or not _lists_every_error(base):
        return "unknown", "There are too many errors to list, so a new one could be among them."
    if "unknown" in seen or "pre-existing" not in seen:
        return "unknown", "Nothing shows whether the base fails in the same way."
    return "pre-existing", f"The base fails in the same way.{_untested(head)}"


def _untested(head: CellResult) -> str:
    if head.stage in STAGES[: STAGES.index("build")]:
        return " The change is untested: nothing was compiled."
    if files := head.uncompiled_changes:
        names = some_of([PurePath(file).name for file in files])
        return f" The change is untested: the build did not compile {names}."
    if (counts := head.coverage) and (counts.unchecked or counts.gaps):
        why = counts.gaps[0] if counts.gaps else f"Sources not compiled: {counts.unchecked}"
        return f" The change is untested in part. {why}."
    if head.stage == "build" and files is None:
        return " The change may be untested: the build stopped early."
    return ""
