"""CMake's syntax: the commands of a file, each with the conditions around it.

Nothing is evaluated here. What a file does is for CMake to say (see doctor/cmake/trial.py).
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from doctor.checkout.files import read_text

# An unclosed quote or bracket runs to the end of the text, so that nothing is scanned twice.
_TOKEN = re.compile(
    r"""
      \#\[(?P<a>=*)\[ .*? (?:\](?P=a)\]|\Z) | \#[^\n]*
    | \[(?P<b>=*)\[ (?P<bracket>.*?) (?:\](?P=b)\]|\Z)
    | " (?P<quoted>[^"\\]*(?:\\.[^"\\]*)*) "?
    | (?P<paren> [()] )
    | (?P<plain> (?: [^\s()\#"\\] | \\.? )+ )
    """,
    re.VERBOSE | re.DOTALL,
)
_FALSE = re.compile(r"|0|OFF|NO|FALSE|N|IGNORE|(.*-)?NOTFOUND", re.IGNORECASE)
_MOST_CONDITIONS = 60


class Condition(NamedTuple):
    words: tuple[str, ...]
    holds: bool
    """False if the condition must fail: in an `else` branch, or after `if(...) return()`."""


@dataclass(frozen=True)
class Command:
    name: str
    """In lower case."""
    arguments: tuple[str, ...]
    file: str
    line: int
    conditions: tuple[Condition, ...] = ()
    """What decides whether the command is reached, the innermost last."""


def is_on(value: str) -> bool:
    return not _FALSE.fullmatch(value)


def argument_after(keyword: str, arguments: tuple[str, ...]) -> str:
    return arguments[arguments.index(keyword) + 1] if keyword in arguments[:-1] else ""


def literal(text: str) -> str:
    """Quote text as a CMake bracket argument, in which nothing is expanded."""
    fence = "=" * (1 + max(map(len, re.findall("=+", text)), default=0))
    return f"[{fence}[{text}]{fence}]"


def read_commands(path: str) -> Iterator[Command]:
    open_ifs: list[list[Condition]] = []
    after_returns: list[Condition] = []
    for name, arguments, line in _calls(read_text(path)):
        if name == "if":
            open_ifs.append([Condition(arguments, True)])
        elif name in ("elseif", "else") and open_ifs:
            open_ifs[-1][-1] = open_ifs[-1][-1]._replace(holds=False)
            open_ifs[-1] += [Condition(arguments, True)] if name == "elseif" else []
        elif name == "endif":
            del open_ifs[-1:]
        elif name == "return" and open_ifs:
            words, holds = open_ifs[-1][-1]
            after_returns.append(Condition(words, not holds))
        elif name in ("endfunction", "endmacro"):
            after_returns.clear()
        else:
            branches = (after_returns, *open_ifs[-_MOST_CONDITIONS:])
            around = tuple(each for branch in branches for each in branch[-_MOST_CONDITIONS:])
            yield Command(name, arguments, path, line, around)


def _calls(text: str) -> Iterator[tuple[str, tuple[str, ...], int]]:
    name, depth, line, counted = "", 0, 1, 0
    arguments: list[str] = []
    for token in _TOKEN.finditer(text):
        kind = token.lastgroup
        if kind == "paren":
            depth = depth + 1 if token[0] == "(" else max(depth - 1, 0)
            if depth == 0:
                yield name, tuple(arguments), line
        elif kind and depth:
            arguments += [token[kind]] if kind in ("bracket", "quoted", "plain") else []
        elif kind == "plain":
            line += text.count("\n", counted, token.start())
            name, arguments, counted = token[0].lower(), [], token.start()
