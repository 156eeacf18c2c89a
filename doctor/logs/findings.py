"""From hits to findings: repeats are folded, and each finding says how sure it is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from doctor.core.causes import find_cause
from doctor.core.model import SEVERITIES, Evidence, Finding
from doctor.logs.certainty import confidence_of
from doctor.logs.hits import MAX_EVIDENCE, Hit, quote
from doctor.logs.lines import same_quotes
from doctor.logs.log_setting import LogSetting
from doctor.logs.rules import Rank
from doctor.logs.shapes import Shape
from doctor.logs.wording import advice_for, fill, fix_for, shown

MAX_FINDINGS_PER_CAUSE = 25
_MAX_SOURCE_LINES = 50
_UNDECLARED = Shape(
    r"(?:no \w+ named|use of undeclared \w+|unknown type name) '\w+'",
    r"^'\w+' (?:was not declared|does not name)",
)


class Judged(NamedTuple):
    """The result for one log."""

    hits: Sequence[Hit]
    setting: LogSetting


def findings_for(logs: Sequence[Judged]) -> tuple[Finding, ...]:
    """A known cause in one log comes before a symptom in another."""
    logs = [log for log in logs if log.hits]
    logs.sort(key=lambda log: max(log.hits[0].rank, Rank.GENERAL))
    settings = {hit: log.setting for log in logs for hit in log.hits}
    groups = _fold(sorted(settings, key=lambda hit: SEVERITIES.index(hit.severity)))
    seen: Counter[str] = Counter()
    findings = []
    for same in groups:
        seen[same[0].cause] += 1
        if seen[same[0].cause] <= MAX_FINDINGS_PER_CAUSE:
            findings.append(_finding(same, settings[same[0]]))
    return tuple(findings)


def _fold(hits: Sequence[Hit]) -> list[list[Hit]]:
    """Group the hits that come from one mistake."""
    groups: list[list[Hit]] = []
    by_mark: dict[tuple[object, ...], list[Hit]] = {}
    for hit in hits:
        own, related = _marks(hit)
        group = next((by_mark[mark] for mark in chain(own, related) if mark in by_mark), None)
        if group is None:
            groups.append(group := [])
        group.append(hit)
        by_mark.update(dict.fromkeys(own, group))
    return groups


def _marks(hit: Hit) -> tuple[list[tuple[object, ...]], list[tuple[object, ...]]]:
    """What identifies the hit's mistake, and what identifies earlier ones that it follows from.

    A misspelt declaration gives the same message at each use, and an error in a template is
    followed by errors whose notes point back at it. Other errors stay apart, even in one file.
    """
    if hit.cause != "code.error" or not hit.place_line:
        return [hit.key], []
    message = same_quotes(hit.values.get("message", ""))
    own: list[tuple[object, ...]] = [hit.key, (hit.place, hit.place_line)]
    if undeclared := _UNDECLARED.search(message):
        own.append((undeclared[0],))
    return own, list(hit.compilation.related)


def _finding(same: Sequence[Hit], setting: LogSetting) -> Finding:
    first = same[0]
    confidence = confidence_of(first)
    candidates = _candidates(first) if confidence == "likely" else first.rule.candidates
    source = first.compilation.source if first.place_line else ""
    return Finding(
        id=first.cause,
        severity=first.severity,
        blame=first.blame,
        summary=_summary(first, setting),
        fix=fix_for(first, setting),
        subject=shown(first.subject),
        evidence=_evidence(same),
        count=sum(
            hit.count for hit in same if hit.pattern == first.pattern or hit.rule is first.rule
        ),
        candidates=candidates,
        place=shown(first.place),
        confidence=confidence,
        decide=_deciding_command(first, candidates) if confidence == "likely" else "",
        place_line=first.place_line,
        compiling=shown(source) if source != first.place else "",
    )


def _evidence(same: Sequence[Hit]) -> tuple[Evidence, ...]:
    first = same[0]
    is_in_source = first.blame == "code" and first.place_line
    excerpt = first.compilation.excerpt if is_in_source else None
    source_line = [quote(first.evidence[0].file or "", excerpt)] if excerpt else []
    # An error that is repeated for each instantiation of a template is quoted once.
    others = {hit.key: hit for hit in same[::-1]} if is_in_source else dict(enumerate(same[::-1]))
    rest = (item for hit in sorted(others.values(), key=same.index) for item in hit.evidence)
    distinct: dict[str, Evidence] = {}
    for item in chain(first.evidence[:1], source_line, rest):
        distinct.setdefault(item.text, item)
    return tuple(distinct.values())[: _MAX_SOURCE_LINES if is_in_source else MAX_EVIDENCE]


def _summary(hit: Hit, setting: LogSetting) -> str:
    known = find_cause(hit.cause)
    summary = fill(hit.rule.summary, hit, setting) or (known.title if known else "")
    return f"{summary} (the run went on)" if hit.recovered else summary


def _candidates(hit: Hit) -> tuple[str, ...]:
    if hit.rule.candidates or hit.cause == "unknown":
        return hit.rule.candidates
    return (hit.cause, *advice_for(hit.cause).confused_with)


def _deciding_command(hit: Hit, candidates: Sequence[str]) -> str:
    if command := hit.rule.decide or advice_for(hit.cause).decide:
        return command
    at_run_time = ("gpu.", "xnack.", "cache.", "hipbuild.", "targets.no-code", "targets.bad-")
    needs_gpu = any(cause.startswith(at_run_time) for cause in candidates)
    return "rocm-doctor check --require-gpu" if needs_gpu else "rocm-doctor check --source ."
