"""The wording that several formats share."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from doctor.core.model import Finding, Report


def headline(report: Report) -> str:
    """Such as "2 errors, 1 warning". It starts in lower case and has no full stop."""
    severities = Counter(finding.severity for finding in report.findings)
    counts = [_counted(severities[name], name) for name in ("error", "warning") if severities[name]]
    outcomes = {log.get("outcome") for log in report.facts.get("logs", ())}
    if outcomes == {"empty"}:
        return "the log is empty" if len(report.facts["logs"]) == 1 else "the logs are empty"
    if "unfinished" in outcomes and not report.errors:
        return f"{', '.join(counts) or 'no error so far'}, but the log ends before the build does"
    if "unknown" in outcomes and not counts:
        return "no known fault, but the log does not show how the run ended"
    found = ", ".join(counts) or "no fault found"
    if any(check.status == "crashed" for check in report.checks):
        return f"{found}, but not every check finished"
    return found


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def qualities(finding: Finding) -> str:
    """Such as "environment, likely, 3 times"."""
    words: list[str] = [finding.blame]
    if finding.confidence == "likely" and finding.id != "unknown":
        words.append("likely")
    if finding.count > 1:
        words.append(f"{finding.count} times")
    return ", ".join(words)


def in_words(fact: Any) -> str:
    """Any JSON value on one line, with equal items of a list counted, whatever their `node`."""
    if isinstance(fact, Mapping):
        parts = ((name, in_words(value)) for name, value in fact.items() if name != "node")
        return ", ".join(f"{name}: {text}" for name, text in parts if text)
    if isinstance(fact, list | tuple):
        counts = Counter(map(in_words, fact))
        return "; ".join(f"{n} x ({text})" if n > 1 else text for text, n in counts.items())
    if isinstance(fact, bool):
        return "yes" if fact else "no"
    return "" if fact is None else str(fact)
