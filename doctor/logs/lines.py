"""Single lines, without the prefixes that CI systems and pasting add, and their neighbours."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple

MAX_LINE_BYTES = 4096
"""Rules see only this much of a longer line, around the anchor that was found in it."""
_LEAD_BYTES = MAX_LINE_BYTES * 3 // 4
CONTEXT_BYTES = 48 << 10
NEAR_LINES = 30
_ROOM_PER_LINE = 1024

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_PREFIXES = (
    rf"\[?(?:\d{{4}}[-/]\d\d[-/]\d\d[T ])?{_CLOCK}(?:Z|[+-]\d\d:?\d\d| UTC)?\]?:?(?: \d\d[OE]\+?)?",
    rf"\({_CLOCK}\)|(?:std(?:out|err)|remote):|DEBUG util\.py:\d+:",  # Bazel, Git, Mock
    rf"[A-Za-z][a-z]{{2}} +\d+ {_CLOCK} \S+ [^\s:]+:",  # syslog
    rf"[A-Z][a-z]{{2}} +\d+ {_CLOCK}",  # ts
    r"[^\t]{1,99}\t[^\t]{1,99}\t\ufeff?\d{4}-\S+Z",  # gh run view --log
    r"\[ *\d+(?:\.\d+s?|s)\]",  # dmesg, Open Build Service
    r"#\d+(?: \d+\.\d+)?|\d+\.\d{1,3}|=> => #",  # BuildKit
    r"\d+[:>]|\[rank\d+\]:|\([\w -]+ pid=\d+[^)]*\)",  # CTest, srun, MSBuild, torchrun, Ray
    r"[A-Za-z][\w.+-]*(?:>| +\|)",  # Nix, Docker Compose
    r"\[(?!Pipeline\]|TIMEOUT|(?i:error|fatal|fail|(?:\w+ )?warn|critical))"
    r"[A-Za-z][\w .@/:=,+-]{0,60}\]",
    # vLLM prints each line of a traceback as a log record.
    r"(?:ERROR|CRITICAL) \d\d-\d\d [\d:.]+ \[?[\w./]+:\d+\](?=  | Traceback| [\w.]+Error\b)",
    r"[│┃]|\d+   ",  # pip, Spack
)
# No space follows these: Markdown, TAP, Azure, GitHub, Python logging, TeamCity, mpirun, torchrun.
_MARKS = (
    r">+ ?|# \+|\*\*(?=\w.*\*\*$)|`+(?=.*`$)|##\[\w+\]|::(?:error|warning)::|INFO:[\w.]+:"
    rf"|\[{_CLOCK}\][ WE:]{{0,3}}(?=\[)|\[\d+,\d+\]<std\w+>:|\[default\d+\]:"
)
_PREFIX = re.compile(rf"(?:[ \t]*(?:(?:{'|'.join(_PREFIXES)})(?:[ \t]|$)|{_MARKS})){{1,8}}")
_NEXT_LINE = re.compile(rb"(\r*\n|\r)([^\r\n]*)")
_QUOTES = '"`\u2018\u2019\u201c\u201d\u00ab\u00bb\ufffd'
_ENTITIES = {"&lt;": "<", "&gt;": ">", "&quot;": '"', "&#39;": "'", "&#039;": "'", "&amp;": "&"}


class Line(NamedTuple):
    number: int
    text: str
    indent: int = 0


def same_quotes(text: str) -> str:
    """Tools and locales use many quote marks. Rules see each as ', so offsets do not change."""
    for quote in _QUOTES[:2] if text.isascii() else _QUOTES:
        text = text.replace(quote, "'")
    return text


def clean(number: int, raw: bytes) -> Line:
    return Line(number, *_text_and_indent(raw[:MAX_LINE_BYTES].rstrip()))


@lru_cache(maxsize=1024)  # The same line is a neighbour of many errors.
def _text_and_indent(raw: bytes) -> tuple[str, int]:
    text = raw.decode(errors="replace").rstrip().lstrip("\ufeff")
    if "&" in text:
        for entity, character in _ENTITIES.items():
            text = text.replace(entity, character)
    if prefix := _PREFIX.match(text):
        text = text[prefix.end() :]
    bare = text.lstrip()
    return bare, len(text) - len(bare)


class Spot:
    """One line of a buffer, from which the lines before and after it can be reached."""

    def __init__(self, buffer: bytes, start: int, end: int, number: int) -> None:
        self.buffer, self.start, self.end = buffer, start, end
        self.raw = buffer[start:end]
        self.line = clean(number, self.raw)

    def before(self, count: int) -> Iterator[Line]:
        """Nearest first."""
        number, reach = self.line.number, min(count * _ROOM_PER_LINE, CONTEXT_BYTES)
        earlier = self.buffer[max(self.start - reach, 0) : self.start].splitlines(True)
        for raw in islice(reversed(earlier), count):
            number -= raw.endswith(b"\n")
            yield clean(number, raw)

    def upwards(self, count: int) -> Iterator[Line]:
        """This line, and then those before it."""
        yield self.line
        yield from self.before(count)

    def after(self, count: int) -> Iterator[Line]:
        number = self.line.number
        for found in islice(
            _NEXT_LINE.finditer(self.buffer, self.end, self.end + CONTEXT_BYTES), count
        ):
            number += found[1] != b"\r"
            yield clean(number, found[2])

    @cached_property
    def nearby(self) -> str:
        """The text that a rule's `near` is matched against."""
        lines = (*list(self.before(NEAR_LINES))[::-1], self.line, *self.after(NEAR_LINES))
        return same_quotes("\n".join(line.text for line in lines))

    @cached_property
    def following(self) -> bytes:
        return self.buffer[self.end : self.end + CONTEXT_BYTES]

    @property
    def surroundings(self) -> bytes:
        return self.buffer[max(self.start - CONTEXT_BYTES, 0) : self.end + CONTEXT_BYTES]

    def detached(self) -> Spot:
        """A copy that holds only the surroundings, so that the whole buffer can be freed."""
        start = min(self.start, CONTEXT_BYTES)
        return Spot(self.surroundings, start, start + len(self.raw), self.line.number)


def line_around(buffer: bytes, offset: int) -> tuple[int, int]:
    """The start and end of the line that holds the byte before `offset`."""
    floor = offset - _LEAD_BYTES if offset > _LEAD_BYTES else 0
    start = buffer.rfind(b"\n", floor, offset) + 1 or floor
    start = buffer.rfind(b"\r", start, offset) + 1 or start
    end = buffer.find(b"\n", offset, start + MAX_LINE_BYTES)
    end = end if end >= 0 else min(start + MAX_LINE_BYTES, len(buffer))
    redrawn = buffer.find(b"\r", offset, end)
    return start, redrawn if redrawn >= 0 else end
