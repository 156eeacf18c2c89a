"""How two machines differ, according to the doctor's reports on them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from doctor.core.check import Request
from doctor.core.model import Report
from doctor.core.schema import read_report
from doctor.engine import diagnose
from doctor.render.phrases import in_words
from envs.runners.sysroot import SysrootRunner
from envs.support.errors import UsageError

_DEEPEST = 20


class Difference(NamedTuple):
    kind: str
    """`fact`, `finding` or `check`."""
    name: str
    a: str | None
    b: str | None


def load(path: Path) -> Report:
    """A saved JSON report, or the report on a saved machine."""
    if path.is_dir():
        with SysrootRunner(path) as runner:
            report = diagnose(runner, Request())
        return replace(report, facts={**report.facts, "variables": runner.saved_variables})
    report = read_report(path)
    if _is_deeper(report.facts, _DEEPEST):
        raise UsageError(f"{path}: its facts are nested more than {_DEEPEST} deep")
    return report


def _is_deeper(value: Any, depth: int) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth < 0 or any(_is_deeper(item, depth - 1) for item in items)


def differences(a: Report, b: Report) -> list[Difference]:
    left, right = _entries(a), _entries(b)
    order = ("finding", "fact", "check")
    return [
        Difference(*key, left.get(key), right.get(key))
        for key in sorted({**left, **right}, key=lambda key: order.index(key[0]))
        if left.get(key) != right.get(key)
    ]


def _entries(report: Report) -> dict[tuple[str, str], str]:
    """What to compare. Timings and the wording of a check's reason are left out."""
    entries = {("fact", name): text for name, text in _flatten(report.facts, "") if text}
    for found in report.findings:
        key = ("finding", f"{found.id} ({found.subject})" if found.subject else found.id)
        text = f"{found.severity}: {found.summary}"
        entries[key] = f"{entries[key]}; {text}" if key in entries else text
    return entries | {("check", check.id): check.status for check in report.checks}


def _flatten(facts: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for name, value in facts.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", '""' if value == "" else in_words(value)
