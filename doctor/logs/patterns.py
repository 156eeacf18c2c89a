"""The regular expressions of rules, and the fixed words by which their lines are found.

An anchor is a fixed text that every match of a pattern contains: `cannot open \\S+ file` has the
anchor "cannot open ". Searching for anchors needs no pattern to be compiled, which keeps start-up
short. All matching is done by RE2, whose time is linear in the text, so no rule can hang a scan.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import re2  # type: ignore[import-untyped]

from doctor.logs.lines import same_quotes

MIN_ANCHOR = 4
_MAX_ANCHOR = 40
_CLASS = r"\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]"
_OPTIONAL = r"[*?]|\{\d+(?:,\d*)?\}"
_GROUP_START = r"\((?:\?P?<\w+>|\?[\w-]*:?)?"
# Quotes, <, > and & are left out of anchors, since a log may spell them in several ways.
_TOKEN = re.compile(
    rf"(?P<text>(?:[^\\\[\]().^$|*+?{{'<>&]|\\[^\w'<>&])+)(?!{_OPTIONAL})"
    rf"|(?P<open>{_GROUP_START})|(?P<close>\)(?:{_OPTIONAL})?)|(?P<bar>\|)"
    rf"|{_CLASS}|{_OPTIONAL}|\\[xpP](?:\{{\w+\}}|\w\w?)|\\\d+|\\?."
)
_ANY_SPELLING = r"(?:['\"`<>&]|[\x80-\xff]{2,3}|&#?\w+;)"
_RAW_FORMS = {
    "^": "(?:)",
    "$": r"[ \t\r]*(?m:$)",
    **dict.fromkeys("'<>&", _ANY_SPELLING),
}


class Regex:
    """An RE2 expression, compiled when first used. Any kind of quote matches any other."""

    def __init__(self, source: str) -> None:
        self.source = same_quotes(source)

    @cached_property
    def _compiled(self) -> Any:
        options = re2.Options()
        options.log_errors = False
        return re2.compile(self.source, options)

    def search(self, text: str) -> re.Match[str] | None:
        found: re.Match[str] | None = self._compiled.search(text)
        return found

    def syntax_error(self) -> str | None:
        try:
            self.search("")
        except re2.error as error:
            reason = error.args[0]
            return reason.decode(errors="replace") if isinstance(reason, bytes) else str(reason)
        return None

    @cached_property
    def anchors(self) -> list[str]:
        """Every match contains at least one of these. An empty one means that there are none."""
        texts = _required(_TOKEN.finditer(self.source))
        return [re.sub(r"\\(.)", r"\1", text)[:_MAX_ANCHOR] for text in texts]

    @cached_property
    def anchor_sources(self) -> list[bytes]:
        """An expression for each anchor."""
        if re.search(r"\(\?[msU]*i", self.source):
            return [b"(?i:%s)" % re.escape(text.lower().encode()) for text in self.anchors]
        return [re.escape(text.encode()) for text in self.anchors]

    @cached_property
    def raw_source(self) -> bytes | None:
        """The pattern, widened to fit a line that still has its timestamp and its own quotes.

        None for a pattern that names non-ASCII characters, since raw lines are matched as bytes.
        """
        if not self.source.isascii() or re.search(r"\\[xpP]", self.source):
            return None
        return f"(?:{_TOKEN.sub(_widen, self.source)})".encode()


def _widen(token: re.Match[str]) -> str:
    if re.fullmatch(r"\{\d+,\d\d+\}", token[0]):
        return "*"  # Counting up to 80 characters would multiply the states of RE2's automaton.
    if token[0].startswith("[") and not token[0].startswith("[^") and "'" in token[0]:
        return f"(?:{token[0]}|{_ANY_SPELLING})"
    return _RAW_FORMS.get(token[0], token[0])


def _required(tokens: Iterator[re.Match[str]]) -> list[str]:
    """Read to the end of the group. Each of its branches gives its longest required text."""
    earlier_branches: list[str] = []
    best = [""]
    for token in tokens:
        if token.lastgroup == "bar":
            earlier_branches, best = earlier_branches + best, [""]
        elif token.lastgroup == "close":
            return earlier_branches + best if token[0] == ")" else [""]
        elif token.lastgroup:
            texts = _required(tokens) if token.lastgroup == "open" else [token[0]]
            best = max(best, texts, key=_worth)
    return earlier_branches + best


def _worth(texts: list[str]) -> float:
    return min(map(len, texts)) - len(texts) / 10


def _byte_options() -> Any:
    options = re2.Options()
    options.encoding = options.Encoding.LATIN1
    options.never_capture = options.never_nl = True
    options.max_mem = 48 << 20  # With less, RE2 gives up its automaton for a far slower method.
    return options


def any_of(sources: Sequence[bytes]) -> re.Pattern[bytes]:
    """One expression for searching raw bytes. No match crosses the end of a line."""
    compiled: re.Pattern[bytes] = re2.compile(b"|".join(sources), _byte_options())
    re2.purge()  # RE2's own cache would keep each automaton, and its memory, for ever.
    return compiled


def anchors_of(patterns: Iterable[Regex]) -> list[bytes]:
    """Sorted, because RE2 then shares their common prefixes and builds its automaton far faster."""
    return sorted({source for pattern in patterns for source in pattern.anchor_sources})


class AnchorIndex:
    """Tells which of many patterns have an anchor in a line."""

    def __init__(self, patterns: Sequence[Regex]) -> None:
        owners: dict[bytes, list[int]] = {}
        for index, pattern in enumerate(patterns):
            for source in pattern.anchor_sources:
                owners.setdefault(source, []).append(index)
        self._owners = list(owners.values())
        self._set = re2.Set.SearchSet(_byte_options())
        for source in owners:
            self._set.Add(source)
        self._set.Compile()

    def patterns_in(self, line: bytes) -> list[int]:
        found = self._set.Match(line) or ()
        return sorted({index for anchor in found for index in self._owners[anchor]})
