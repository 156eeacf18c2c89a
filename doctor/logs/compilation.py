"""The compilation that an error belongs to: its command, its source file and its include chain."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from doctor.logs.lines import Line, Spot
from doctor.logs.shapes import COMPILE_ERROR, PATH, PROGRESS, Shape
from doctor.logs.surroundings import ends_job

_MAX_LINES = 80
_COMMAND = Shape(
    r"(?<![^\s:\"])(?P<compiler>(?:\w:)?[^\s:\"]*?"
    r"(?:clang\+\+|clang|hipcc|[gc]\+\+|\bg?cc|nvcc)(?:[-_][\d.]+|_cmake_\w+)?(?:\.exe|\.bat|\.bin)?)"
    r"\"? +-(?=.* -[co] ).*"
)
_INCLUDED_FROM = Shape(r"^(?:In file included )?from (?P<file>.+?):(?P<line>\d+)(?::\d+)?[:,]$")
_NOTE = Shape(rf"^(?P<file>{PATH}):(?P<line>\d+)(?::\d+)?:(?: note: |   (?:recursively )?required)")
_GCC_CONTEXT = Shape(r"^\S+: (?:In|At) |^\d* *\| ")
_FAILED_OBJECT = Shape(r"^FAILED: (?:\[code=\d+\] )?\S*?\.dir/(\S+)\.o(?:bj)?\b")
_SOURCE_SUFFIX = Shape(r"\.(?:c|cc|cpp|cxx|cu|hip)$")


@dataclass(frozen=True)
class Compilation:
    command: str = ""
    compiler: str = ""
    source: str = ""
    """The translation unit."""
    related: tuple[tuple[str, int], ...] = ()
    """The files and lines that the error's include chain and notes name."""
    notes: str = ""
    excerpt: Line | None = None
    """The line of source code that the compiler quotes."""

    @property
    def optimization(self) -> str:
        """The level in effect. hipcc adds -O3 where the command has none, and clang uses -O0."""
        if levels := re.findall(r"(?<!\S)-O(?:[0-3sgz]|fast|)(?!\S)", self.command):
            return str(levels[-1])
        if "hipcc" in self.compiler:
            return "-O3"
        is_whole = any(map(_SOURCE_SUFFIX.search, self.command.replace('"', "").split()))
        return "-O0" if is_whole and not re.search(r" @|\.\.\.|\u2026", self.command) else ""

    @property
    def targets(self) -> tuple[str, ...]:
        named = re.findall(r"--(?:offload-arch|amdgpu-target)=[\"']?(gfx[\w:+-]+)", self.command)
        return tuple(dict.fromkeys(named))


def read_compilation(spot: Spot) -> Compilation:
    above = list(takewhile(_introduces_error, spot.before(_MAX_LINES)))[::-1]
    below = list(takewhile(_continues_error, spot.after(_MAX_LINES)))
    includes = [found for line in above if (found := _INCLUDED_FROM.search(line.text))]
    notes = [found for line in (*above, *below) if (found := _NOTE.search(line.text))]
    later_includes = [found for line in below if (found := _INCLUDED_FROM.search(line.text))]
    error = COMPILE_ERROR.search(spot.line.text)
    files = [found["file"] for found in filter(None, (*includes, error, *notes[::-1]))]
    command = next(filter(None, map(_COMMAND.search, _possible_commands(spot))), None)
    return Compilation(
        command=command[0] if command else "",
        compiler=command["compiler"] if command else "",
        source=next(filter(_SOURCE_SUFFIX.search, files), "") or _failed_source(spot),
        related=tuple(
            (found["file"], int(found["line"][:9]))
            for found in (*includes, *notes, *later_includes)
        ),
        notes="\n".join(found.string for found in notes),
        excerpt=next((line for line in below[:1] if re.match(r"\d+ \| ", line.text)), None),
    )


def _introduces_error(line: Line) -> bool:
    is_gcc_chain = "   required" in line.text and _NOTE.search(line.text)
    return bool(is_gcc_chain or _INCLUDED_FROM.search(line.text) or _GCC_CONTEXT.search(line.text))


def _continues_error(line: Line) -> bool:
    is_next = re.search(r": (?:fatal error|error|warning): |errors? generated|\*\*\*", line.text)
    return not (is_next or ends_job(line) or re.match(r"\S+: In ", line.text))


def _possible_commands(spot: Spot) -> Iterator[str]:
    """hipcc repeats its command after the errors. Ninja and `make VERBOSE=1` print it before."""
    job = takewhile(lambda line: not ends_job(line), spot.after(_MAX_LINES))
    yield from (line.text for line in job if line.text.startswith("failed to execute:"))
    # These are raw lines, because a command is often longer than the part that rules see.
    for raw in reversed(spot.buffer[: spot.start].splitlines()):
        if b" -o " in raw or b" -c " in raw:
            yield raw.decode(errors="replace")
        if b"FAILED: " in raw or re.search(PROGRESS.encode(), raw[:200]):
            return


def _failed_source(spot: Spot) -> str:
    """Only Ninja's FAILED: line is sure to be of this job. With make, jobs print at any time."""
    start = next((line for line in spot.before(_MAX_LINES) if ends_job(line)), None)
    found = _FAILED_OBJECT.search(start.text) if start else None
    return found[1].replace("__/", "../") if found else ""
