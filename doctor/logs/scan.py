"""One pass over one log. It keeps a bounded number of hits, however long the log is."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import NamedTuple

from doctor.logs.hits import Hit, make_hit, read_surroundings
from doctor.logs.lines import CONTEXT_BYTES, Line, Spot, line_around, same_quotes
from doctor.logs.messages import Message, enclosing_cmake_message, enclosing_spack_line
from doctor.logs.rules import Rank, Rule, RuleSet
from doctor.logs.shapes import JOB_START, STEP_START
from doctor.logs.sieve import FLOOD_LINES, Sieve, Trace

HEAD_BYTES = 256 << 10
TAIL_BYTES = 16 << 10
"""The end of a log tells how the run ended, so no flood is skipped there."""
MAX_KEPT = 200
"""The limit on distinct faults for one rule, and on separate occurrences of one fault."""
_MAX_SCENES = 200
_MAX_ANNOUNCEMENTS = 400
_FINAL_LINES = 4
_FAMILIAR_AFTER = 100
"""After this many repeats, a line that differs only in its digits is counted without being read."""
_FAMILIAR_WORK = 0.05
_MAX_FAMILIAR = 50_000
_DIGITS = b"0123456789"


class _Familiar(NamedTuple):
    hit: Hit | None
    trace: Trace


class Scan:
    def __init__(self, rules: RuleSet, file: str) -> None:
        self.rules, self.file = rules, file
        self.hits: list[Hit] = []
        self.lines = self.size = 0
        self.head = self.tail = b""
        self.announcements: dict[str, None] = {}
        """Lines from anywhere in the log that state a compiler, a target or a version."""
        self.last_lines: list[Line] = []
        """The last few lines that are not blank, the very last first."""
        self.complaints: list[Hit] = []
        """Those of `last_lines` that sound like a failure, though no ordinary rule knows them."""
        self._sieve = Sieve(rules.patterns, rules.by_anchors)
        self._kept: dict[Rule, dict[tuple[str, ...], list[Hit]]] = {}
        self._familiar: dict[int, _Familiar] = {}
        self._settings_shown: dict[Rule, tuple[object, re.Match[str] | None]] = {}
        self._decided: deque[int] = deque(maxlen=100)
        self._last_unexplained: Hit | None = None
        self._message_end = self._scenes = 0
        self._step = self._job = 0
        self._job_has_result = False
        self._previous = (b"", 0)

    def read(self, blocks: Iterable[bytes]) -> Scan:
        for block, following in pairwise(chain(filter(None, blocks), [b""])):
            self.head += block[: HEAD_BYTES - len(self.head)]
            buffer = b"".join((self.tail, block, following[:CONTEXT_BYTES]))
            start, end = len(self.tail), len(self.tail) + len(block)
            self._read_block(buffer, start, end, is_last=len(following) < TAIL_BYTES)
            self.lines, self.size = self.lines + _count_lines(block), self.size + len(block)
            self.tail = buffer[max(end - CONTEXT_BYTES, 0) : end]
        self._read_ending()
        self.lines += self.tail[-1:] not in (b"", b"\n")
        self.hits += filter(None, [self._last_unexplained])
        return self

    def _read_block(self, buffer: bytes, start: int, end: int, *, is_last: bool) -> None:
        ending = max(buffer.rfind(b"\n", 0, max(end - TAIL_BYTES, 0)), start) if is_last else end
        self._sieve.end_floods(buffer, start, end)
        number = self._read_range(buffer, start, ending, self.lines + 1, counts_lines=is_last)
        if is_last:
            self._sieve.end_floods()
            self._read_range(buffer, ending, end, number, counts_lines=False)

    def _read_range(
        self, buffer: bytes, at: int, end: int, number: int, *, counts_lines: bool
    ) -> int:
        """`number` is that of the line at `at`. With `counts_lines`, returns that at `end`."""
        while spans := self._sieve.lines(buffer, at, end):
            self._count_floods(buffer, at, spans[-1][1], number)
            for start, stop in spans:
                number, at = number + _count_lines(buffer[at:start]), stop
                if number > self._message_end:
                    self._recognise(buffer, start, stop, number)
            self._sieve.review()
        self._count_floods(buffer, at, end, number)
        return number + buffer.count(b"\n", at, end) if counts_lines else number

    def _count_floods(self, buffer: bytes, start: int, end: int, number: int) -> None:
        """A flood of one single finding still adds to its count, by how often its anchor occurs."""
        for index, anchor in self._sieve.floods.items():
            faults = list(self._kept.get(self.rules.owner(index), {}).values())
            if len(faults) == 1 and faults[0][-1].count >= FLOOD_LINES // 2:
                faults[0][-1].repeat(number, buffer.count(anchor, start, end))

    def _recognise(self, buffer: bytes, start: int, end: int, number: int) -> None:
        shape = hash(buffer[start:end].translate(None, _DIGITS))
        if (known := self._familiar.get(shape)) is None:
            self._read_line(Spot(buffer, start, end, number), shape)
            return
        self._sieve.charge(known.trace, _FAMILIAR_WORK)
        self._decided.append(number)
        if known.hit:
            known.hit.repeat(number)

    def _read_line(self, spot: Spot, shape: int) -> None:
        # In a flood of CMake warnings the first line of each is skipped, but not its text.
        whole = enclosing_cmake_message(spot) if self._sieve.may_have_skipped else None
        message = whole or enclosing_spack_line(spot) or Message(spot)
        text = message.text.encode() if message.is_joined else spot.raw
        anchored = self.rules.index.patterns_in(text)
        trace = self._sieve.trace(text, anchored, message.is_quotation)
        self._sieve.charge(trace, 1)
        if self.rules.announces(anchored) and len(self.announcements) < _MAX_ANNOUNCEMENTS:
            self.announcements[message.text] = None
        if message.is_joined:
            self._message_end = message.lines[-1].number
        found = None if message.is_quotation else self._best_match(message, anchored)
        hit = self._record(found, message) if found and found.rank != Rank.IGNORE else None
        if found:
            self._decided.extend(line.number for line in message.lines)
        is_routine = hit and found and hit.pattern == found.pattern and hit.count >= _FAMILIAR_AFTER
        is_always_alike = (is_routine or message.is_quotation) and not message.is_joined
        if is_always_alike and len(self._familiar) < _MAX_FAMILIAR:
            self._familiar[shape] = _Familiar(hit, trace)

    def _read_ending(self) -> None:
        for spot in islice(_last_spots(self.tail, self.lines + 1), _FINAL_LINES):
            self.last_lines.append(spot.line)
            message = enclosing_cmake_message(spot) or Message(spot)
            if spot.line.number in self._decided or message.is_quotation:
                continue
            for rule, match in self.rules.matches_at_end(message.matchable):
                if hit := read_surroundings(make_hit(self.file, message, rule, match, ()), message):
                    hit.scene = message.spot.detached()
                    self.complaints.insert(0, hit)

    def _best_match(self, message: Message, anchored: Sequence[int]) -> Hit | None:
        """The first rule wins, unless it fits a harmless line beside a fatal one in a message."""
        matches = self._matches(message, anchored)
        first = next(matches, None)
        if not (first and message.is_cmake and first.rule.severity == "warning"):
            return first
        others = (hit for hit in matches if hit.rule.cause != first.rule.cause)
        fatal = (hit for hit in others if hit.severity == "error" and hit.rank <= Rank.GENERAL)
        return next((hit for hit in fatal if hit.line != first.line), first)

    def _matches(self, message: Message, anchored: Sequence[int]) -> Iterator[Hit]:
        for rule, match in self.rules.matches(message, anchored):
            shown = [rule.near.search(message.spot.nearby)] if rule.near else []
            if rule.log_has and all(shown):
                shown.append(self._log_has(rule, message.spot))
            if all(shown):
                yield make_hit(self.file, message, rule, match, filter(None, shown))

    def _log_has(self, rule: Rule, spot: Spot) -> re.Match[str] | None:
        """The search covers 350 KB, so its result is reused for lines that are close together."""
        area = (self.lines, spot.start // TAIL_BYTES)
        if rule.log_has and self._settings_shown.get(rule, (None, None))[0] != area:
            text = b"\n".join((self.head, spot.surroundings)).decode(errors="replace")
            self._settings_shown[rule] = (area, rule.log_has.search(same_quotes(text)))
        return self._settings_shown[rule][1]

    def _record(self, hit: Hit, message: Message) -> Hit | None:
        """Keep the hit, or count it toward an equal one. Returns the one that stands for it."""
        if hit.severity != "info":
            self._locate(hit, message.spot)
        same, key = self._kept.setdefault(hit.rule, {}), (hit.severity, *hit.key)
        earlier = same.get(key, [])
        is_full = len(earlier or same) >= MAX_KEPT
        if earlier and (is_full or earlier[-1].covers(hit)):
            return earlier[-1].absorb(hit)
        if hit.rank == Rank.UNEXPLAINED and is_full:
            self._last_unexplained = hit
            return None
        if is_full or not read_surroundings(hit, message):
            return None
        same.setdefault(key, []).append(hit)
        self.hits.append(hit)
        is_first_of_rule = len(same) == 1 and not earlier
        if hit.severity == "error" and (is_first_of_rule or self._scenes < _MAX_SCENES):
            hit.scene, self._scenes = message.spot.detached(), self._scenes + 1
        return hit

    def _locate(self, hit: Hit, spot: Spot) -> None:
        """Number the hit's job and step, from the lines between it and the hit before."""
        buffer, end = self._previous
        if buffer is not spot.buffer:
            end = _line_start(spot, self.hits[-1].last_line + 1 if self.hits else 0)
        gap = spot.buffer[max(end, spot.end - CONTEXT_BYTES) : spot.end].decode(errors="replace")
        if JOB_START.search(gap) or (hit.rank == Rank.TEST and self._job_has_result):
            self._job, self._step, self._job_has_result = self._job + 1, self._step + 1, False
        elif STEP_START.search(gap):
            self._step += 1
        self._job_has_result |= hit.rank == Rank.TEST and "***" in spot.line.text
        self._previous = (spot.buffer, spot.end)
        hit.job, hit.step = self._job, self._step


def _last_spots(tail: bytes, number: int) -> Iterator[Spot]:
    """The lines that are not blank, from the end backwards. `number` is that of the last."""
    end = len(tail)
    while end > 0:
        start, _ = line_around(tail, end)
        if start < end and (spot := Spot(tail, start, end, number)).line.text:
            yield spot
        number -= tail[start - 1 : start] == b"\n"
        end = start - 1


def _line_start(spot: Spot, number: int) -> int:
    """The offset of an earlier line, or 0 if it is far back."""
    back = spot.line.number - number + 1
    parts = spot.buffer[: spot.start].rsplit(b"\n", back) if 0 < back < 1000 else []
    return len(parts[0]) if len(parts) > back else 0


def _count_lines(block: bytes) -> int:
    # Deleting the line feeds runs on memchr, which takes a third of the time of count().
    return len(block) - len(block.replace(b"\n", b""))
