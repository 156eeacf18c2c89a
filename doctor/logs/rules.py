"""Rule files: ours, and a user's, which are tried first. docs/logs.md gives the format."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import cast, get_args

from doctor.core.causes import all_causes, find_cause
from doctor.core.model import SEVERITIES, Blame, Severity
from doctor.logs.lines import same_quotes
from doctor.logs.patterns import MIN_ANCHOR, Anchors, Regex
from envs.support.commandline import split_list
from envs.support.datafile import read_toml
from envs.support.errors import UsageError, unknown
from envs.support.table import Table

SCHEMA = 1
BUILT_IN = Path(__file__).parents[1] / "data" / "rules"
BLANK = r"(?<!\$)\{(\w+)\}"
"""In a summary or fix, stands for what a named group caught."""
_KEYS = (
    *("cause", "match", "unless", "near", "log_has", "rank", "severity", "transient", "clears"),
    *("subject", "summary", "blame", "fix", "commands", "needs", "candidates", "examples"),
)


class Rank(IntEnum):
    """How much a line tells. A lower rank explains a higher one."""

    CAUSE = 0
    GENERAL = 1
    SYMPTOM = 2
    TEST = 3
    UNEXPLAINED = 4
    EXIT = 5
    SUCCESS = 6
    IGNORE = 7


_RANKS = {rank.name.lower(): rank for rank in Rank}


@dataclass(eq=False)
class Rule:
    cause: str
    match: tuple[Regex, ...]
    unless: Regex | None
    near: Regex | None
    log_has: Regex | None
    rank: Rank
    severity: Severity
    transient: bool
    clears: tuple[str, ...]
    subject: str
    summary: str
    blame: Blame | None
    fix: str
    commands: tuple[str, ...]
    needs: tuple[str, ...] | None
    """None leaves it to the cause and the subject."""
    candidates: tuple[str, ...]
    examples: tuple[str, ...]


class RuleSet:
    """Rules in order of precedence."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = rules
        self._patterns = [(rule, pattern) for rule in rules for pattern in rule.match]
        self.anchors = Anchors([pattern for _, pattern in self._patterns])

    def matches(self, text: str, anchors: Sequence[int]) -> Iterator[tuple[Rule, re.Match[str]]]:
        """Each rule that `text` itself satisfies, given the anchors in it."""
        for index in self.anchors.patterns(anchors):
            rule, pattern = self._patterns[index]
            found = pattern.search(text)
            if found and not (rule.unless and rule.unless.search(text)):
                yield rule, found


@cache
def _built_in() -> list[Rule]:
    return [rule for path in sorted(BUILT_IN.glob("*.toml")) for _, rule in _read(path)]


def load_rules(user_files: Sequence[str | Path] = ()) -> RuleSet:
    rules: list[Rule] = []
    for path in user_files:
        if not (entries := list(_read(Path(path)))):
            raise UsageError(f"{path}: no [[rule]] in this file")
        for table, rule in entries:
            _verify(table, rule)
            rules.append(rule)
    return RuleSet(rules + _built_in())


def _read(path: Path) -> Iterator[tuple[Table, Rule]]:
    file = Table(read_toml(path), str(path)).only("schema", "rule")
    file.check_version("schema", SCHEMA)
    is_single = isinstance(file.raw.get("rule"), dict)
    tables = [file.table("rule")] if is_single else file.tables("rule")
    return ((table, _rule(table.only(*_KEYS))) for table in tables)


def _rule(table: Table) -> Rule:
    def regex(key: str) -> Regex | None:
        return Regex("|".join(table.strings(key))) if table.strings(key) else None

    def names(key: str) -> tuple[str, ...]:
        return tuple(split_list(" ".join(table.strings(key))))

    def prose(key: str) -> str:
        return " ".join(table.get(key, str, "").split())

    return Rule(
        cause=prose("cause").lower(),
        match=tuple(map(Regex, table.strings("match"))),
        unless=regex("unless"),
        near=regex("near"),
        log_has=regex("log_has"),
        rank=_RANKS[table.choice("rank", _RANKS, "cause")],
        severity=cast(Severity, table.choice("severity", SEVERITIES, "error")),
        transient=table.get("transient", bool, False),
        clears=names("clears"),
        subject=prose("subject"),
        summary=prose("summary"),
        blame=cast(Blame, table.choice("blame", get_args(Blame))) if "blame" in table else None,
        fix=prose("fix"),
        commands=table.strings("commands"),
        needs=names("needs") if "needs" in table else None,
        candidates=names("candidates"),
        examples=table.strings("examples"),
    )


def _verify(table: Table, rule: Rule) -> None:
    """Find a user's mistakes now. For our own rules the tests do, which keeps start-up short."""
    _verify_patterns(table.where, rule)
    if rule.rank < Rank.SUCCESS:
        table.require("cause", str)
        _verify_names(table.where, rule)
        _verify_blanks(table.where, rule)
    for example in rule.examples:
        lines = [*map(str.strip, example.splitlines()), " ".join(example.split())]
        if not any(pattern.search(same_quotes(line)) for pattern in rule.match for line in lines):
            raise UsageError(f"{table.where}: match does not fit the example {example[:80]!r}")


def _verify_patterns(where: str, rule: Rule) -> None:
    if not rule.match:
        raise UsageError(f"{where}: match is missing")
    conditions = {"unless": rule.unless, "near": rule.near, "log_has": rule.log_has}
    for key, pattern in (*(("match", pattern) for pattern in rule.match), *conditions.items()):
        if pattern and (fault := pattern.fault()):
            raise UsageError(f"{where}: {key} is not a valid RE2 expression: {fault}")
    for pattern in rule.match:
        if min(map(len, pattern.anchors)) < MIN_ANCHOR or "\\Q" in pattern.source:
            raise UsageError(
                f"{where}: match {pattern.source[:80]!r} needs {MIN_ANCHOR} fixed characters in a "
                "row, in each of its alternatives, by which to find its lines quickly"
            )


def _verify_names(where: str, rule: Rule) -> None:
    from envs.catalog.packages import NEEDS

    is_own_cause = rule.blame and rule.summary and rule.fix and re.fullmatch(r"[\w.-]+", rule.cause)
    for cause_id in (*rule.candidates, *(() if is_own_cause else (rule.cause,))):
        if not find_cause(cause_id):
            error = unknown("cause", cause_id, all_causes(), where=where)
            raise UsageError(f"{error} A cause of your own needs blame, summary and fix.")
    for need in rule.needs or ():
        if need not in NEEDS:
            raise unknown("need", need, NEEDS, where=where)


def _verify_blanks(where: str, rule: Rule) -> None:
    patterns = filter(None, (*rule.match, rule.near, rule.log_has))
    groups = {name for pattern in patterns for name in re.findall(r"<(\w+)>", pattern.source)}
    for name in re.findall(BLANK, rule.summary + rule.fix):
        if name not in (known := {*groups, "subject", "place"}):
            raise unknown("group", name, known, where=where)
