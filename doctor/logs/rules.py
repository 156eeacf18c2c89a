"""The built-in rules, and a user's, which are tried first. docs/logs.md gives the format."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import cast, get_args

from doctor.core.causes import all_causes, find_cause
from doctor.core.model import SEVERITIES, Blame, Confidence, Severity
from doctor.logs.lines import same_quotes
from doctor.logs.messages import Message
from doctor.logs.patterns import MIN_ANCHOR, AnchorIndex, Regex, anchors_of, any_of
from envs.support.commandline import split_list
from envs.support.datafile import read_bundled, read_toml
from envs.support.errors import UsageError, nearest, unknown
from envs.support.table import Table

SCHEMA = 1
BUILT_IN = Path(__file__).parents[1] / "data" / "rules"
BLANK = r"(?<!\$)\{(\w+)\}"
"""In a summary or fix, `{name}` stands for the text that the group of that name matched."""
Matches = Iterator[tuple["Rule", re.Match[str]]]
_KEYS = (
    *("cause", "match", "unless", "near", "log_has", "at_end", "fallback", "rank", "severity"),
    *("transient", "clears", "leads_to", "subject", "summary", "blame", "fix", "commands", "needs"),
    *("candidates", "confidence", "decide", "examples", "vague"),
)
# A compiler cannot report these, so such words in its error come from the source code.
_NEVER_FROM_A_COMPILER = (
    *("cache.", "ci.", "gpu.", "miopen.", "network.", "process.", "profiler.", "python."),
    *("resources.", "runtime.", "tmpdir.", "xnack.disabled", "targets.no-code", "targets.bad-"),
)
# Lines that state the setting of a build. They are collected from the whole log.
_ANNOUNCEMENT = Regex(
    r"compiler identification is |Check for working \w+ compiler: |GPU_TARGETS|GPU_ARCHS"
    r"|PRETTY_NAME|CMAKE_BUILD_TYPE|Build type: |HIP version|ROCm version|AMD clang version "
    r"|module load |PYTORCH_ROCM_ARCH=|CMAKE_HIP_ARCHITECTURES|gcnArchName"
)


class Rank(IntEnum):
    """How much a line tells. A hit of a lower rank explains one of a higher rank."""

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
    """docs/logs.md describes each field."""

    cause: str
    match: tuple[Regex, ...] = ()
    unless: Regex | None = None
    near: Regex | None = None
    log_has: Regex | None = None
    at_end: bool = False
    fallback: bool = False
    vague: bool = False
    rank: Rank = Rank.CAUSE
    severity: Severity = "error"
    transient: bool = False
    clears: tuple[str, ...] = ()
    leads_to: tuple[str, ...] = ()
    subject: str = ""
    summary: str = ""
    blame: Blame | None = None
    fix: str = ""
    commands: tuple[str, ...] = ()
    needs: tuple[str, ...] | None = None
    """None leaves it to the cause and the subject."""
    candidates: tuple[str, ...] = ()
    confidence: Confidence | None = None
    """None leaves it to the rank and the candidates."""
    decide: str = ""
    examples: tuple[str, ...] = ()
    is_users: bool = False


class RuleSet:
    """Rules in order of precedence. Their patterns are known by their index in `patterns`."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = rules
        anywhere = [rule for rule in rules if not (rule.at_end or rule.fallback)]
        anywhere.append(Rule("", (_ANNOUNCEMENT,), rank=Rank.IGNORE))
        self.patterns = [pattern for rule in anywhere for pattern in rule.match]
        self._owners = [rule for rule in anywhere for _ in rule.match]
        self.by_anchors = any_of(anchors_of(self.patterns))

    @cached_property
    def index(self) -> AnchorIndex:
        return AnchorIndex(self.patterns)

    def owner(self, pattern: int) -> Rule:
        return self._owners[pattern]

    def announces(self, anchored: Sequence[int]) -> bool:
        return len(self.patterns) - 1 in anchored

    def matches(self, message: Message, anchored: Sequence[int]) -> Matches:
        """Each rule that the message itself satisfies, among those with an anchor in it."""
        may_quote_source = message.may_quote_source
        for index in anchored:
            rule, pattern = self._owners[index], self.patterns[index]
            is_quoted = may_quote_source and rule.cause.startswith(_NEVER_FROM_A_COMPILER)
            if pattern is not _ANNOUNCEMENT and (rule.is_users or not is_quoted):
                yield from _match(rule, pattern, message.matchable)

    def matches_at_end(self, text: str) -> Matches:
        """The first of the rules for a log's last lines that fits."""
        return islice(_match_each((rule for rule in self.rules if rule.at_end), text), 1)

    def fallback_matches(self, text: str) -> Matches:
        return _match_each((rule for rule in self.rules if rule.fallback), text)


def _match_each(rules: Iterable[Rule], text: str) -> Matches:
    return (found for rule in rules for each in rule.match for found in _match(rule, each, text))


def _match(rule: Rule, pattern: Regex, text: str) -> Matches:
    found = pattern.search(text)
    if found and not (rule.unless and rule.unless.search(text)):
        yield rule, found


@cache
def _built_in() -> list[Rule]:
    paths = sorted(BUILT_IN.glob("*.toml"))
    return [rule for path in paths for _, rule in _read(read_bundled(path), path)]


def load_rules(user_files: Sequence[str | Path] = ()) -> RuleSet:
    rules: list[Rule] = []
    for path in user_files:
        if not (entries := list(_read(read_toml(Path(path)), path))):
            raise UsageError(f"{path}: no [[rule]] in this file")
        for table, rule in entries:
            _verify(table, rule)
            rules.append(replace(rule, is_users=True))
    return RuleSet(rules + _built_in())


def _read(data: object, path: str | Path) -> Iterator[tuple[Table, Rule]]:
    file = Table(data, str(path)).only("schema", "rule")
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

    def optional_choice(key: str, kind: object) -> str | None:
        return table.choice(key, get_args(kind)) if key in table else None

    rule = Rule(
        cause=prose("cause").lower(),
        match=tuple(map(Regex, table.strings("match"))),
        unless=regex("unless"),
        near=regex("near"),
        log_has=regex("log_has"),
        at_end=table.get("at_end", bool, False),
        fallback=table.get("fallback", bool, False),
        vague=table.get("vague", bool, False),
        rank=_RANKS[table.choice("rank", _RANKS, "cause")],
        severity=cast(Severity, table.choice("severity", SEVERITIES, "error")),
        transient=table.get("transient", bool, False),
        clears=names("clears"),
        leads_to=names("leads_to"),
        subject=prose("subject"),
        summary=prose("summary"),
        blame=cast(Blame, optional_choice("blame", Blame)),
        fix=prose("fix"),
        commands=table.strings("commands"),
        needs=names("needs") if "needs" in table else None,
        candidates=names("candidates"),
        confidence=cast(Confidence, optional_choice("confidence", Confidence)),
        decide=prose("decide"),
        examples=table.strings("examples"),
    )
    if rule.fallback:
        # Wide words are too weak to blame a change for a failure, or to clear it of one.
        rule.rank, rule.confidence, rule.blame = Rank.UNEXPLAINED, "likely", "unknown"
    return rule


def _verify(table: Table, rule: Rule) -> None:
    """Check a user's rule. The tests check the built-in ones, which keeps start-up short."""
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
        if pattern and (error := pattern.syntax_error()):
            raise UsageError(f"{where}: {key} is not a valid RE2 expression: {error}")
    for pattern in () if rule.fallback or rule.at_end else rule.match:
        if min(map(len, pattern.anchors)) < MIN_ANCHOR or "\\Q" in pattern.source:
            raise UsageError(
                f"{where}: match {pattern.source[:80]!r} needs {MIN_ANCHOR} fixed characters in a "
                "row in each of its alternatives, so that its lines can be found quickly"
            )


def _verify_names(where: str, rule: Rule) -> None:
    from envs.catalog.packages import NEEDS

    if not find_cause(rule.cause):
        _verify_own_cause(where, rule)
    for cause_id in (*rule.candidates, *rule.leads_to):
        if not find_cause(cause_id):
            raise UsageError(f"{where}: {_nearest_cause(cause_id)}")
    for need in rule.needs or ():
        if need not in NEEDS:
            raise unknown("need", need, NEEDS, where=where)


def _verify_own_cause(where: str, rule: Rule) -> None:
    needed = {"blame": rule.blame, "summary": rule.summary, "fix": rule.fix}
    if missing := [key for key, value in needed.items() if not value]:
        raise UsageError(
            f"{where}: a cause of your own needs blame, summary and fix, and this rule lacks "
            f"{' and '.join(missing)}. {_nearest_cause(rule.cause)}"
        )
    if not re.fullmatch(r"[\w.-]+", rule.cause):
        raise UsageError(f"{where}: cause must be an id such as site.licence, not {rule.cause!r}")


def _nearest_cause(typed: str) -> str:
    guess = nearest(typed, all_causes())
    hint = f"Did you mean {guess!r}?" if guess else "`rocm-doctor explain` lists them."
    return f"{typed!r} is not a built-in cause. {hint}"


def _verify_blanks(where: str, rule: Rule) -> None:
    patterns = filter(None, (*rule.match, rule.near, rule.log_has))
    groups = {name for pattern in patterns for name in re.findall(r"<(\w+)>", pattern.source)}
    for name in re.findall(BLANK, rule.summary + rule.fix):
        if name not in (known := {*groups, "subject", "place", "location", "message"}):
            raise unknown("group", name, known, where=where)
