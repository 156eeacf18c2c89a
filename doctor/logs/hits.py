"""A line that a rule knows, with what its surroundings say about it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from doctor.core.causes import find_cause
from doctor.core.model import Blame, Evidence, Severity
from doctor.logs import structure
from doctor.logs.lines import Line
from doctor.logs.rules import Rank, Rule
from doctor.logs.structure import Message
from doctor.logs.subjects import recognise
from envs.support.redaction import safe

MAX_EVIDENCE = 5
MAX_QUOTE = 400
# A feature test may fail for lack of its feature, but for these it was never really tried.
_SPOILS_FEATURE_TESTS = ("tmpdir.", "resources.", "rocm.device-libs", "cxx.stdlib-missing")


@dataclass(eq=False)
class Hit:
    rule: Rule
    pattern: str
    cause: str
    severity: Severity
    values: dict[str, str]
    """What the rule's named groups caught, `subject` among them."""
    evidence: list[Evidence]
    line: int
    last_line: int
    place: str = ""
    step: int = 0
    job: int = 0
    count: int = 1
    recovered: bool = False

    @property
    def rank(self) -> Rank:
        return self.rule.rank

    @property
    def subject(self) -> str:
        return self.values["subject"]

    @property
    def blame(self) -> Blame:
        known = find_cause(self.cause)
        return self.rule.blame or (known.blame if known else "unknown")

    @property
    def key(self) -> tuple[str, ...]:
        """Equal for repeats of one fault. Faults of the code differ by their place and words."""
        words = self.evidence[0].text
        if self.place and self.blame == "code":
            return self.cause, self.subject, self.place, "" if self.rank >= Rank.SYMPTOM else words
        if self.cause in ("unknown", "code.error", ""):
            return self.cause, re.sub(r"\d+", "", words)
        return (
            self.cause,
            self.subject,
            self.rule.summary if self.cause == "notice.fallback" else "",
        )

    def covers(self, later: Hit) -> bool:
        """Whether an equal hit adds nothing. One in another step may explain a failure there."""
        return later.step == self.step and not self.recovered

    def absorb(self, later: Hit) -> Hit:
        """Another wording of the fault adds evidence, and the same one adds to the count."""
        if later.pattern == self.pattern:
            return self.repeat(later.line)
        self.evidence, self.last_line = (self.evidence + later.evidence)[:MAX_EVIDENCE], later.line
        return self

    def repeat(self, line: int) -> Hit:
        self.count, self.last_line = self.count + 1, line
        return self


def make_hit(
    file: str,
    message: Message,
    rule: Rule,
    match: re.Match[str],
    conditions: Iterable[re.Match[str]],
) -> Hit:
    """The hit as the message and the rule's conditions give it."""
    groups = match.groupdict()
    values = {name: text for found in conditions for name, text in found.groupdict("").items()}
    values |= {name: message.text[slice(*match.span(match.re.groupindex[name]))] for name in groups}
    values["subject"] = values.get("subject") or rule.subject
    at = match.start(match.re.groupindex["at"]) if groups.get("at") else match.start()
    line = message.line_at(at)
    quoted = [line, *(other for other in message.lines[:3] if other is not line)][:3]
    named = values.get("cause", "").rpartition(" ")[2]
    cause = named if find_cause(named) else rule.cause
    if cause == "dependency.missing" and not rule.fix:
        cause = recognise(values["subject"]).cause
    elif cause == "dependency.version" and not rule.fix:
        cause = recognise(values["subject"]).version_cause
    severity = "warning" if rule.severity == "error" and message.is_warning else rule.severity
    evidence = [quote(file, line, match.start() if len(quoted) == 1 else 0) for line in quoted]
    place = values.get("place") or message.source_file
    return Hit(
        rule, match.re.pattern, cause, severity, values, evidence, line.number, line.number, place
    )


def read_surroundings(hit: Hit, message: Message) -> Hit | None:
    """Complete a hit from the lines around it. None if they show that it is no fault."""
    spot, file = message.spot, hit.evidence[0].file or ""
    if hit.severity == "info" or hit.rank == Rank.SUCCESS:
        return hit
    if not message.is_cmake:
        if message.is_source_excerpt or (
            hit.severity == "error" and structure.in_passed_test(spot)
        ):
            return None
        if structure.in_feature_test(spot):
            hit.severity = "warning"
            return hit if hit.cause.startswith(_SPOILS_FEATURE_TESTS) else None
        hit.recovered = hit.rule.transient and structure.carried_on(spot)
    if hit.rank == Rank.UNEXPLAINED:
        hit.recovered = structure.ended_well(spot)
    if hit.rank == Rank.SYMPTOM and hit.cause == "code.error":
        hit.place = structure.test_name(spot) or hit.place
    if hit.rank == Rank.EXIT and hit.cause == "unknown" and (said := structure.last_words(spot)):
        hit.evidence.insert(0, quote(file, said))
    return hit


def quote(file: str, line: Line, focus: int = 0) -> Evidence:
    """A long line is cut to its start and the part at `focus`. Secrets go first, while whole."""
    text = safe(line.text)
    if len(text) > MAX_QUOTE and focus > MAX_QUOTE * 3 // 4:
        text = f"{text[: MAX_QUOTE // 4]} ... {text[max(min(focus, len(text)) - 60, 0) :]}"
    return Evidence(text if len(text) <= MAX_QUOTE else f"{text[:MAX_QUOTE]}...", file, line.number)
