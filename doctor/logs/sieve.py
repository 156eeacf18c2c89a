"""Finding the few lines of a log that are worth reading, at close to the speed of grep.

One RE2 automaton searches for all patterns at once. Reading a line in Python takes a thousand
times longer than searching it, so the search adapts to the log. A pattern has three stages:

1. At first, any line with one of its anchors is read.
2. If those anchors are common in this log, only lines that match the whole pattern are read.
3. If matches are common too, they are a flood, such as 100,000 warnings of one kind. The pattern is
   left out of the search until a block has no match for it. Other patterns still find their lines.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from doctor.logs.lines import line_around
from doctor.logs.patterns import Regex, anchors_of, any_of

FLOOD_LINES = 100
"""A pattern floods once this many lines that match it were read."""
FREE_LINES = 1000
"""Nothing counts as a flood before this many lines were read in all."""
_COMMON_LINES = 10
_LINES_PER_REVIEW = 200
# The start of a line, up to where it turns out to be quoted source ("  40 | ...") or a compiler's
# warning or note ("a.cpp:40:9: warning: ..."). Such lines fill many logs, and no rule fits them.
_NOT_QUOTED = (
    rb"(?m:^|\r)(?:[A-Za-z][\w.+-]* +\|)?"  # Docker Compose's prefix
    rb"(?:[^|:]|\D:|:\S|: (?:[^wn|]|w[^a]|n[^o]|no[^t]|not[^e]))*(?:: ?)?"
)


class Trace(NamedTuple):
    """Which patterns drew attention to a line."""

    anchored: Sequence[int]
    matched: Sequence[int]
    """Those in stage 2 that match it."""


class Sieve:
    def __init__(self, patterns: Sequence[Regex], by_anchors: re.Pattern[bytes]) -> None:
        self._patterns = patterns
        self._search = by_anchors
        self._anchored: Counter[int] = Counter()
        self._matched: dict[int, float] = {}
        self._whole: dict[int, re.Pattern[bytes]] = {}
        self.floods: dict[int, bytes] = {}
        """The patterns in stage 3, each with the anchor that its lines have."""
        self._last_match: dict[int, bytes] = {}
        self._work = self._reviewed_at = 0.0

    @property
    def may_have_skipped(self) -> bool:
        return self._work >= FREE_LINES

    def lines(self, buffer: bytes, start: int, end: int) -> list[tuple[int, int]]:
        """The start and end of the next lines to read. Call `review` after reading them."""
        found: list[tuple[int, int]] = []
        while len(found) < _LINES_PER_REVIEW and (match := self._search.search(buffer, start, end)):
            found.append(line_around(buffer, match.end()))
            start = max(found[-1][1], match.end())
        return found

    def trace(self, line: bytes, anchored: Sequence[int], is_quotation: bool) -> Trace:
        """Quoted text makes no flood, since the same words may come later as a real error."""
        in_stage_2 = () if is_quotation else (at for at in anchored if at in self._whole)
        matched = [at for at in in_stage_2 if self._whole[at].search(line)]
        self._last_match.update(dict.fromkeys(matched, line))
        return Trace(anchored, matched)

    def charge(self, trace: Trace, work: float) -> None:
        """`work` is 1 for a line that was read, and less for one that was only recognised."""
        self._work += work
        self._anchored.update(trace.anchored)
        for index in trace.matched:
            self._matched[index] = self._matched.get(index, 0) + work

    def review(self) -> None:
        """Move patterns on to their next stage."""
        if self._work - self._reviewed_at < _LINES_PER_REVIEW:
            return
        self._reviewed_at, before = self._work, (len(self._whole), len(self.floods))
        for index, count in self._anchored.items():
            is_new = count >= _COMMON_LINES and index not in self._whole
            if is_new and (source := self._patterns[index].raw_source):
                self._whole[index] = any_of([source])
        for index, work in self._matched.items() if self.may_have_skipped else ():
            if work >= FLOOD_LINES and index not in self.floods:
                self.floods[index] = _anchor_in(self._last_match[index], self._patterns[index])
        if before != (len(self._whole), len(self.floods)):
            self._compile()

    def end_floods(self, buffer: bytes = b"", start: int = 0, end: int = 0) -> None:
        """Search again for each flooding pattern that this range, if any, has no match for."""
        ended = [index for index in self.floods if not self._occurs(index, buffer, start, end)]
        for index in ended:
            del self.floods[index], self._matched[index]
        if ended:
            self._compile()

    def _occurs(self, index: int, buffer: bytes, start: int, end: int) -> bool:
        at = buffer.find(self.floods[index], start, end)
        return at >= 0 and bool(self._whole[index].search(buffer, line_around(buffer, at)[0], end))

    def _compile(self) -> None:
        stage_1 = (each for at, each in enumerate(self._patterns) if at not in self._whole)
        sources = anchors_of(stage_1)
        if stage_2 := [each.pattern for at, each in self._whole.items() if at not in self.floods]:
            sources.append(b"%s(?:%s)" % (_NOT_QUOTED, b"|".join(stage_2)))
        self._search = any_of(sources)


def _anchor_in(line: bytes, pattern: Regex) -> bytes:
    found = re.search(b"|".join(pattern.anchor_sources), line)
    return found[0] if found else pattern.anchors[0].encode()
