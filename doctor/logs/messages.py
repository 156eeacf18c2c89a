"""Messages: single lines, and text that CMake, clang or Spack wrapped over several."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile

from doctor.logs.lines import Line, Spot, line_around, same_quotes
from doctor.logs.shapes import (
    CMAKE_END,
    CMAKE_HEADER,
    COMPILE_ERROR,
    PROGRESS_LINE,
    QUOTATION,
    WARNING,
    WORKAROUND,
    Shape,
)

_CARET = Shape(r"^[~ ]*\^[~^ ]*$")
# MIOpen prints the errors of a kernel's compiler as a warning.
_BUILD_LOG_ERROR = Shape(r"Warning \[Build\w+\] .*\berror: ")
_COMMAND = re.compile(r"(?<=\d )\([A-Za-z_]+\):")
_SPACK_LINE = re.compile(rb"(?: {0,2}>> | {5})\d+ {4,}")
_SPACK_REST = b" " * 10
_MOST_SPACK_PARTS = 20
_DIAGNOSTIC = Shape(r"^\S+ (?:fatal )?error:")
_OPEN_QUOTE = Shape(r" '\w[^' ]*$")
_BEFORE_NAME = Shape(r" (?:identifier|named?|call to)$")
_WRAP_INDENT = 6
"""How far clang indents the rest of a diagnostic that it wraps to the terminal's width."""
_LONGEST_CMAKE_MESSAGE = 8 << 10


class Message:
    """One line, or the lines of a wrapped message joined again."""

    def __init__(self, spot: Spot) -> None:
        self.spot = spot
        header = CMAKE_HEADER.search(spot.line.text)
        self.is_cmake = header is not None
        self.lines, self._joint = [spot.line], " "
        if header:
            self.lines = _cmake_lines(spot, header.start())
        elif margin := _SPACK_LINE.match(spot.buffer, spot.start):
            self.lines, self._joint = _spack_lines(spot, len(margin[0])), ""
        elif "error:" in spot.line.text and _DIAGNOSTIC.search(spot.line.text):
            self.lines = _clang_lines(spot)
            if len(self.lines) == 1:
                self.lines, self._joint = _cut_in_quotes(spot), ""
        self.is_joined = self.is_cmake or len(self.lines) > 1
        self.text = self._joint.join(line.text for line in self.lines)
        self.matchable = same_quotes(self.text)
        if header:
            # CMake's commands can be written in capitals, and its messages repeat that spelling.
            self.matchable = _COMMAND.sub(lambda name: name[0].lower(), self.matchable, count=1)

    def line_at(self, offset: int) -> Line:
        for line in self.lines:
            offset -= len(line.text + self._joint)
            if offset < 0:
                return line
        return self.lines[-1]

    @cached_property
    def is_quotation(self) -> bool:
        """An echoed command, quoted source, or a compiler's note: it reports no fault itself."""
        return not self.is_cmake and bool(QUOTATION.search(self.matchable))

    @property
    def is_source_excerpt(self) -> bool:
        """Older compilers print the source without a margin, above a line with a caret."""
        following = next(self.spot.after(1), None)
        is_marked = following is not None and _CARET.search(following.text)
        return bool(is_marked) and "error" not in self.text.partition('"')[0]

    @cached_property
    def compile_error(self) -> re.Match[str] | None:
        """The `file`, `line` and `message` of a compiler's error."""
        return COMPILE_ERROR.search(self.text) if "error" in self.text else None

    @property
    def may_quote_source(self) -> bool:
        """Whether its words can come from the source, as in `#error No space left on device`.

        A compiler reports trouble of its own, such as a full disk, as a fatal error.
        """
        error = None if self.is_cmake else self.compile_error
        if not error or not re.search(
            r"(?i)\.(c|cc|[ch](pp|xx)|cuh?|h|hip|inc|in?l)$", error["file"]
        ):
            return False
        return not error["fatal"] or error["message"].endswith("file not found")

    @property
    def is_warning(self) -> bool:
        if self.is_cmake:
            return "Warning" in self.lines[0].text.partition(" at ")[0]
        if self.compile_error or _BUILD_LOG_ERROR.search(self.text):
            return False
        return bool(WARNING.search(self.matchable) or WORKAROUND.search(self.text))


def enclosing_cmake_message(spot: Spot) -> Message | None:
    """The CMake warning that this line is a later part of, if there is one."""
    floor = max(spot.start - _LONGEST_CMAKE_MESSAGE, 0)
    if (at := spot.buffer.rfind(b"CMake Warning", floor, spot.start)) < 0:
        return None
    start, end = line_around(spot.buffer, at + 1)
    number = spot.line.number - spot.buffer.count(b"\n", start, spot.start)
    message = Message(Spot(spot.buffer, start, end, number))
    return message if message.is_cmake and message.lines[-1].number >= spot.line.number else None


def enclosing_spack_line(spot: Spot) -> Message | None:
    """The line that this one is a later part of, if Spack has cut it."""
    start = spot.start
    for back in range(1, _MOST_SPACK_PARTS):
        if not start or not spot.buffer.startswith(_SPACK_REST, start):
            break
        start, end = line_around(spot.buffer, start - 1)
        if _SPACK_LINE.match(spot.buffer, start):
            return Message(Spot(spot.buffer, start, end, spot.line.number - back))
    return None


def _cmake_lines(spot: Spot, lead: int) -> list[Line]:
    """`lead` is the width of an unknown prefix before "CMake Error", which every line will have."""
    lines = [spot.line._replace(text=spot.line.text[lead:])]
    margin, is_indented = spot.line.indent + lead, False
    for line in spot.after(120):
        padded = " " * line.indent + line.text
        text = padded[margin:].strip() if lead else line.text
        if not text or PROGRESS_LINE.search(text):
            continue
        deeper = padded[margin : margin + 1].isspace()
        # Pasting can lose the indentation. Then only CMake's next output ends the message.
        if not deeper and (is_indented or CMAKE_END.search(text) or _is_complete(lines)):
            break
        is_indented |= deeper
        lines.append(Line(line.number, " ".join(text.split())))
    return lines


def _is_complete(lines: Sequence[Line]) -> bool:
    return len(lines) >= (20 if lines[0].text.endswith(":") else 3)


def _spack_lines(spot: Spot, margin: int) -> list[Line]:
    """Spack cuts a line in mid-word, and numbers only its first part."""
    below = spot.following[: _MOST_SPACK_PARTS * len(spot.raw)].splitlines()[1:]
    parts = [spot.raw, *takewhile(lambda raw: raw.startswith(b" " * margin), below)]
    # A part that was cut after a space may have lost it, and is then shorter than the others.
    width = max(map(len, parts))
    texts = [part.ljust(width)[margin:].decode(errors="replace") for part in parts]
    texts[0] = texts[0].lstrip()
    texts[-1] = texts[-1].rstrip()
    return [Line(number, text) for number, text in enumerate(texts, spot.line.number)]


def _clang_lines(spot: Spot) -> list[Line]:
    lines = [spot.line]
    for line in spot.after(6):
        if _CARET.search(line.text):
            return lines[:-1] or lines  # The line above a caret is source code.
        is_its_name = _BEFORE_NAME.search(lines[-1].text) and line.text.startswith("'")
        is_wrapped = line.indent == spot.line.indent + _WRAP_INDENT or is_its_name
        if not is_wrapped or QUOTATION.search(line.text):
            break
        lines.append(line)
    return lines


def _cut_in_quotes(spot: Spot) -> list[Line]:
    """A terminal may cut a line anywhere. An unclosed quote shows that it did."""
    if not _OPEN_QUOTE.search(spot.line.text):
        return [spot.line]
    return [spot.line, *(line for line in spot.after(1) if "'" in line.text and not line.indent)]
