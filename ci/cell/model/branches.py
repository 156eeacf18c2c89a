"""The #if branches of a file: which ones hold an edit, and which ones the preprocessor has kept."""

from __future__ import annotations

import codecs
import difflib
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_CONDITIONAL = re.compile(rb"\s*#\s*(if|el|endif)")
_INCLUDE_GUARD = re.compile(rb"\s*#\s*ifndef\s+(\w+)\s*#\s*define\s+\1\s*")
_NO_CODE = re.compile(rb"\s*(?:$|//|/\*|\*(?:\s|/|$))")
_LINE_MARKER = re.compile(rb'^# (\d+) "(.*)"[ \d]*\n', re.MULTILINE)


class Branch(NamedTuple):
    """The line numbers of the directives around it, such as its #if and its #else."""

    opening: int
    closing: int

    def holds(self, line: float) -> bool:
        return self.opening < line < self.closing


def edited_branches(old: bytes, new: bytes) -> set[Branch]:
    """For each edit of more than a comment, the innermost branch of `new` that holds it."""
    lines = new.splitlines()
    branches = list(_branches(lines))
    edits = _edited_lines(old.splitlines(), lines) if branches else ()
    around = ([branch for branch in branches if branch.holds(line)] for line in edits)
    return {max(nested) for nested in around if nested}


def kept_lines(preprocessed: bytes, path: str) -> Iterator[int]:
    """The numbers of the lines of `path` that have left any text in the preprocessor's output."""
    _, *pieces = _LINE_MARKER.split(preprocessed)
    name, real = os.fsencode(os.path.basename(path)), os.path.realpath(path)
    for first, quoted, text in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        file = codecs.escape_decode(quoted)[0]
        if file.endswith(name) and os.path.realpath(os.fsdecode(file)) == real:
            numbered = enumerate(text.split(b"\n"), int(first))
            yield from (number for number, line in numbered if line.strip())


def _branches(lines: Sequence[bytes]) -> Iterator[Branch]:
    openings: list[int] = []
    for number, line in enumerate(lines, 1):
        if not (directive := _CONDITIONAL.match(line)):
            continue
        if directive[1] != b"if" and openings:
            opening = openings.pop()
            if not _INCLUDE_GUARD.fullmatch(b"\n".join(lines[opening - 1 : opening + 1])):
                yield Branch(opening, number)
        if directive[1] != b"endif":
            openings.append(number)


def _edited_lines(old: Sequence[bytes], new: Sequence[bytes]) -> Iterator[float]:
    """A deletion lies between two lines, as 7.5 does."""
    for kind, old_start, old_end, start, end in difflib.SequenceMatcher(
        None, old, new
    ).get_opcodes():
        if kind == "delete" and not all(map(_NO_CODE.match, old[old_start:old_end])):
            yield start + 0.5
        elif kind != "equal":
            yield from (index + 1 for index in range(start, end) if not _NO_CODE.match(new[index]))
