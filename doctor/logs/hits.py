"""A hit: a line that a rule matches, with what the lines around it add."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from doctor.core.causes import find_cause
from doctor.core.model import Blame, Evidence, Severity
from doctor.logs import surroundings
from doctor.logs.compilation import Compilation, read_compilation
from doctor.logs.lines import Line, Spot
from doctor.logs.messages import Message
from doctor.logs.rules import Rank, Rule
from doctor.logs.subjects import recognise
from envs.support.redaction import safe

MAX_EVIDENCE = 5
MAX_QUOTE = 400
# A feature test may fail because its feature is absent. These faults make every test fail.
_SPOILS_FEATURE_TESTS = ("tmpdir.", "resources.", "rocm.device-libs", "cxx.stdlib-missing")
# What a script can run into when it tries out a compiler flag, a header or a library.
_FOUND_BY_PROBING = ("boost.", "code.", "cxx.", "dependency.", "link.", "rocm.", "targets.")


@dataclass(eq=False)
class Hit:
    rule: Rule
    pattern: str
    cause: str
    severity: Severity
    values: dict[str, str]
    """What the rule's named groups matched. It always has `subject`."""
    evidence: list[Evidence]
    line: int
    last_line: int
    place: str = ""
    place_line: int | None = None
    step: int = 0
    job: int = 0
    count: int = 1
    recovered: bool = False
    """The run continued after it."""
    inferred: bool = False
    """It was only a warning, and is taken for the cause of a failure that came later."""
    scene: Spot | None = None
    """The lines around it. Only the first errors of a log keep theirs."""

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

    @cached_property
    def compilation(self) -> Compilation:
        return read_compilation(self.scene) if self.scene else Compilation()

    @property
    def key(self) -> tuple[str, ...]:
        """Equal for repeats of one fault. A fault in the code is known by its file and line."""
        words = self.evidence[0].text
        if self.place and self.blame == "code":
            position = "" if self.rank >= Rank.SYMPTOM else str(self.place_line or words)
            return self.cause, self.subject, self.place, position
        if self.cause in ("unknown", "code.error", ""):
            return self.cause, re.sub(r"\d+", "", words)
        summary = self.rule.summary if self.cause == "notice.fallback" else ""
        return self.cause, self.subject, summary

    def covers(self, later: Hit) -> bool:
        """Whether an equal hit adds nothing. One in another step may explain a failure there."""
        return later.step == self.step and not self.recovered

    def absorb(self, later: Hit) -> Hit:
        """The same wording adds to the count. Another wording of the fault adds evidence."""
        if later.pattern == self.pattern:
            return self.repeat(later.line)
        self.evidence, self.last_line = (self.evidence + later.evidence)[:MAX_EVIDENCE], later.line
        return self

    def repeat(self, line: int, times: int = 1) -> Hit:
        self.count, self.last_line = self.count + times, max(line, self.last_line)
        return self


def make_hit(
    file: str,
    message: Message,
    rule: Rule,
    match: re.Match[str],
    conditions: Iterable[re.Match[str]],
) -> Hit:
    """`conditions` are the matches of the rule's `near` and `log_has`."""
    groups = match.groupdict()
    values = {name: text for found in conditions for name, text in found.groupdict("").items()}
    values |= {name: message.text[slice(*match.span(match.re.groupindex[name]))] for name in groups}
    values["subject"] = values.get("subject") or rule.subject
    at = match.start(match.re.groupindex["at"]) if groups.get("at") else match.start()
    line = message.line_at(at)
    quoted = [line, *(other for other in message.lines[:3] if other is not line)][:3]
    severity = "warning" if rule.severity == "error" and message.is_warning else rule.severity
    evidence = [quote(file, line, match.start() if len(quoted) == 1 else 0) for line in quoted]
    cause = _cause(rule, values)
    hit = Hit(rule, match.re.pattern, cause, severity, values, evidence, line.number, line.number)
    if values.get("place"):
        hit.place = values["place"]
    elif error := message.compile_error:
        hit.place, hit.place_line = error["file"], int((error["line"] or error["msvc_line"])[:9])
        values.setdefault("message", error["message"])
    return hit


def _cause(rule: Rule, values: dict[str, str]) -> str:
    """The rule's cause, or a more exact one that follows from the name of what is missing."""
    if rule.cause == "dependency.missing" and not rule.fix:
        return recognise(values["subject"]).cause
    if rule.cause == "dependency.version" and not rule.fix:
        return recognise(values["subject"]).version_cause
    quoted_finding = values.get("cause", "").rpartition(" ")[2]
    return quoted_finding if find_cause(quoted_finding) else rule.cause


def read_surroundings(hit: Hit, message: Message) -> Hit | None:
    """Complete a hit from the lines around it. None if they show that it is no fault."""
    spot, file = message.spot, hit.evidence[0].file or ""
    if hit.severity == "info" or hit.rank == Rank.SUCCESS:
        return hit
    if not message.is_cmake:
        was_expected = hit.severity == "error" and surroundings.in_passed_test(spot)
        if was_expected or message.is_source_excerpt:
            return None
        if surroundings.in_feature_test(spot):
            hit.severity = "warning"
            return hit if hit.cause.startswith(_SPOILS_FEATURE_TESTS) else None
        hit.recovered = _recovered(hit, spot)
    if hit.rank == Rank.UNEXPLAINED:
        was_probe = hit.rule.at_end and surroundings.was_only_a_probe(spot)
        hit.recovered = was_probe or surroundings.ended_well(spot)
    if hit.rank == Rank.SYMPTOM and hit.cause == "code.error":
        if test := surroundings.test_name(spot):
            hit.place, hit.place_line = test, None
    elif (
        hit.rank == Rank.EXIT and hit.cause == "unknown" and (said := surroundings.last_words(spot))
    ):
        hit.evidence.insert(0, quote(file, said))
    return hit


def _recovered(hit: Hit, spot: Spot) -> bool:
    if hit.rule.transient:
        # Tests pass bad arguments on purpose, and a library logs each one that it refuses.
        may_be_expected = hit.cause == "code.error" and surroundings.in_test_with_no_result(spot)
        return may_be_expected or surroundings.carried_on(spot)
    is_stated = hit.rank <= Rank.GENERAL or ": error: " in spot.line.text
    is_from_compiler = hit.cause.startswith(_FOUND_BY_PROBING) and is_stated
    only_says_it_failed = "generated" in spot.line.text or "command failed" in spot.line.text
    may_be_probe = hit.severity == "error" and (is_from_compiler or only_says_it_failed)
    return may_be_probe and not hit.rule.is_users and surroundings.was_only_a_probe(spot)


def quote(file: str, line: Line, focus: int = 0) -> Evidence:
    """A long line is cut to its start and the part at `focus`, after its secrets are masked."""
    text = safe(line.text)
    if len(text) > MAX_QUOTE and focus > MAX_QUOTE * 3 // 4:
        text = f"{text[: MAX_QUOTE // 4]} ... {text[max(min(focus, len(text)) - 60, 0) :]}"
    return Evidence(text if len(text) <= MAX_QUOTE else f"{text[:MAX_QUOTE]}...", file, line.number)
