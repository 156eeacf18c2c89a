"""Lines for a terminal: 80 columns, colour only where it is wanted, commands that can be pasted."""

import os
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator
from typing import TextIO

from envs.support.redaction import safe

WIDTH = 80
_MOST_QUOTED_ROWS = 4
Line = tuple[tuple[str, str], ...]
"""Pieces of text, each with a rich style."""

BLANK: Line = ()
_SHELL_WORD = r"""(?:[^\s'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+"""


def prose(
    text: str, *, indent: int = 0, label: str = "", style: str = "", whole: str = ""
) -> Iterator[Line]:
    margin = " " * (indent + len(label))
    for number, row in enumerate(_wrap(text, WIDTH - len(margin), whole)):
        yield ((margin if number else " " * indent + label, "bold"), (row, style))


def quotation(text: str, *, indent: int = 0, whole: str = "") -> Iterator[Line]:
    rows = _wrap(text, WIDTH - indent - 2, whole)
    if len(rows) > _MOST_QUOTED_ROWS + 1:
        rows[_MOST_QUOTED_ROWS:] = ["[...]"]
    for row in rows:
        yield ((f"{' ' * indent}| {row}", "dim"),)


def _wrap(text: str, width: int, whole: str) -> list[str]:
    """Break between words only, so that a path or a flag can be copied or clicked.

    `whole` is a path that is not broken even at its spaces.
    """
    flat = " ".join(safe(text).split()).replace(whole, whole.replace(" ", "\0"))
    rows = textwrap.wrap(flat, width, break_long_words=False, break_on_hyphens=False)
    return [row.replace("\0", " ") for row in rows]


def command(text: str, *, indent: int = 0) -> Iterator[Line]:
    """Break a long command with backslashes, outside quotes, so that it runs as pasted."""
    text = safe(text)
    words = re.findall(_SHELL_WORD, text)
    if " ".join(words) != text or "\n" in text or any(word[0] == "#" for word in words):
        rows = f"{' ' * indent}{text}".splitlines()  # spacing that may matter stays as it is
    else:
        rows = [" " * indent + words[0]] if words else []
        for word in words[1:]:
            if len(rows[-1]) + len(word) + 3 <= WIDTH:
                rows[-1] += f" {word}"
            else:
                rows[-1] += " \\"
                rows.append(" " * max(0, min(indent + 4, WIDTH - 2 - len(word))) + word)
    for row in rows:
        yield ((row, "cyan"),)


def show(lines: Iterable[Line], stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    coloured = stream.isatty() or os.environ.get("FORCE_COLOR")
    if not coloured or os.environ.get("NO_COLOR"):
        for line in lines:
            print("".join(text for text, _ in line), file=stream)
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(file=stream, soft_wrap=True, highlight=False)
    for line in lines:
        console.print(Text.assemble(*line))
