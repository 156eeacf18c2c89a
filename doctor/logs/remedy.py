"""Wording the findings: repeats folded, and the fix put in terms of the distro."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING

from doctor.core.causes import find_cause
from doctor.core.model import SEVERITIES, Finding, Fix
from doctor.logs.hits import MAX_EVIDENCE, Hit
from doctor.logs.rules import BLANK, Rank
from doctor.logs.subjects import recognise
from envs.support.redaction import safe

if TYPE_CHECKING:
    from envs.catalog.distro import Distro

MAX_FINDINGS_PER_CAUSE = 25
_MAX_VALUE = 200


def findings_for(verdicts: Sequence[Sequence[Hit]], distro: Distro | None) -> tuple[Finding, ...]:
    """One verdict for each log. A known cause in one log outranks a symptom in another."""
    by_root = sorted(filter(None, verdicts), key=lambda hits: max(hits[0].rank, Rank.GENERAL))
    ranked = sorted(chain(*by_root), key=lambda hit: SEVERITIES.index(hit.severity))
    repeats: dict[tuple[str, ...], list[Hit]] = {}
    for hit in ranked:
        repeats.setdefault(hit.key, []).append(hit)
    shown: Counter[str] = Counter()
    findings = []
    for same in repeats.values():
        shown[same[0].cause] += 1
        if shown[same[0].cause] <= MAX_FINDINGS_PER_CAUSE:
            findings.append(_finding(same, distro))
    return tuple(findings)


def _finding(same: Sequence[Hit], distro: Distro | None) -> Finding:
    first = same[0]
    evidence = {item.text: item for hit in same[::-1] for item in hit.evidence[::-1]}
    in_order = dict.fromkeys(evidence[item.text] for hit in same for item in hit.evidence)
    return Finding(
        id=first.cause,
        severity=first.severity,
        blame=first.blame,
        summary=_summary(first),
        fix=_fix(first, distro),
        subject=_value(first.subject),
        evidence=tuple(in_order)[:MAX_EVIDENCE],
        count=sum(hit.count for hit in same if hit.rule is first.rule),
        candidates=first.rule.candidates,
        place=_value(first.place),
    )


def _summary(hit: Hit) -> str:
    known = find_cause(hit.cause)
    summary = _fill(hit.rule.summary, hit) or (known.title if known else "")
    return f"{summary} (the run went on)" if hit.recovered else summary


def _fix(hit: Hit, distro: Distro | None) -> Fix:
    rule, known = hit.rule, find_cause(hit.cause)
    text, needs = rule.fix, rule.needs
    if rule.cause == "dependency.missing" and not rule.fix:
        subject = recognise(hit.subject)
        text, needs = subject.fix, subject.needs or None
    if known:
        text, needs = text or known.fix, known.needs if needs is None else needs
    if not needs or hit.recovered:
        return Fix(_fill(text, hit), rule.commands)
    return Fix(_fill(text, hit), _installs(needs, hit, distro) + rule.commands, manual=not distro)


def _installs(needs: Sequence[str], hit: Hit, distro: Distro | None) -> tuple[str, ...]:
    from envs.catalog.distro import representatives
    from envs.catalog.packages import install_commands

    # Text from a log reaches a command only as a number.
    values = {
        name: value for name, value in hit.values.items() if re.fullmatch("[0-9]{1,3}", value)
    }
    if distro:
        return install_commands(distro, needs, values, sudo=True)
    commands: list[str] = []
    for each in representatives():
        if steps := install_commands(each, needs, values, sudo=True):
            commands += (f"{step}  # {each.id}" for step in steps)
    return tuple(commands)


def _fill(template: str, hit: Hit) -> str:
    values = {"place": hit.place, **hit.values}
    return re.sub(BLANK, lambda name: _value(values.get(name[1], name[0])), template)


def _value(text: str) -> str:
    return safe(text)[:_MAX_VALUE]
