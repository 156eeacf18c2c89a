"""Searching a tree's C++ sources, ignoring comments and strings."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from doctor.checkout.files import read_bytes

SUFFIXES = (".cpp", ".hpp", ".h", ".hip", ".cc", ".cxx", ".hh", ".hxx", ".cu", ".hpp.in", ".cpp.in")
_MAX_TOTAL_BYTES = 1 << 30

_NOT_CODE = re.compile(
    r"""//[^\n]* | /\*.*?(?:\*/|\Z) | R"(\w{0,16})\(.*?(?:\)\1"|\Z) | "(?:[^"\\\n]|\\.)*"?
      | '(?:[^'\\\n]|\\.)' | ^[ \t]*\#[ \t]*if[ \t]+0\b.*?(?:^[ \t]*\#[ \t]*e(?:ndif|l)|\Z)""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_STD_FOR_EACH_N = re.compile(r"\bstd ?:: ?for_each_n\b")
_BARE_FOR_EACH_N = re.compile(r"(?<![\w:.>])for_each_n ?\(")
_DEFINES_FOR_EACH_N = re.compile(r"\b(?!return|else|do)\w{1,60}\s+for_each_n ?\(")
_INCLUDE = re.compile(r'#[ \t]*include[ \t]*["<](?:\.\.?/)*([^">]+)')
_FILESYSTEM = re.compile(r"#[ \t]*include[ \t]*<(experimental/)?filesystem>")


class Position(NamedTuple):
    file: str
    line: int


@dataclass(frozen=True)
class LibraryUse:
    for_each_n: Position | None
    filesystem: Position | None
    filesystem_fallback: bool
    """The tree takes <experimental/filesystem> where <filesystem> is missing."""


def blank_out(text: str, *, keep_strings: bool = False) -> str:
    """Remove comments, strings and `#if 0` blocks. Line numbers stay the same."""

    def blank(found: re.Match[str]) -> str:
        is_string = found.group().startswith('"')
        return '""' if is_string and keep_strings else " " + "\n" * found.group().count("\n")

    return _NOT_CODE.sub(blank, text)


def holding(paths: Iterable[str], *words: bytes) -> Iterator[tuple[str, str]]:
    """The path and text of each source that contains one of the words. This is a fast filter."""
    total = 0
    for path in paths:
        if path.endswith(SUFFIXES) and total < _MAX_TOTAL_BYTES:
            raw = read_bytes(path)
            total += len(raw)
            if any(word in raw for word in words):
                yield path, raw.decode(errors="replace")


def with_includers(paths: Sequence[str], files: set[str]) -> set[str]:
    """The files, and those that seem to include one of them, directly or not."""
    includers: dict[str, set[str]] = defaultdict(set)
    for path, text in holding(paths, b"include"):
        for name in _INCLUDE.findall(text):
            includers[f"/{name}"].add(path)
    found, newest = set(files), files
    while newest:
        names = (name for name in includers if any(file.endswith(name) for file in newest))
        newest = {path for name in names for path in includers[name]} - found
        found |= newest
    return found


def position_of(path: str, found: re.Match[str]) -> Position:
    return Position(path, found.string.count("\n", 0, found.start()) + 1)


def library_use(paths: Iterable[str]) -> LibraryUse:
    code = {path: blank_out(text) for path, text in holding(paths, b"for_each_n", b"<filesystem>")}
    includes = {path: list(_FILESYSTEM.finditer(text)) for path, text in code.items()}
    includes = {path: every for path, every in includes.items() if not _is_optional(code[path])}
    standard = {path: found for path, every in includes.items() for found in every if not found[1]}
    unguarded = [path for path in standard if not any(found[1] for found in includes[path])]
    first = next(iter(unguarded or standard), None)
    return LibraryUse(
        for_each_n=_for_each_n(code),
        filesystem=position_of(first, standard[first]) if first else None,
        filesystem_fallback=len(unguarded) < len(standard),
    )


def _is_optional(code: str) -> bool:
    """Whether a file tests for <filesystem>, and needs nothing else if it is absent."""
    is_tested = re.search(r"__has_include ?\( ?<filesystem>", code)
    return bool(is_tested) and not re.search(r"<\w+/filesystem|#[ \t]*error\b", code)


def _for_each_n(code: dict[str, str]) -> Position | None:
    replacements = [text for text in code.values() if _DEFINES_FOR_EACH_N.search(text)]
    if any(re.search(r"namespace\s+std\b", text) for text in replacements):
        return None
    for path, text in code.items():
        if text in replacements or "__cpp_lib_parallel_algorithm" in text:
            continue  # the tree's own version, or a call behind the feature test
        found = _STD_FOR_EACH_N.search(text)
        if not found and not replacements and "using namespace std" in text:
            found = _BARE_FOR_EACH_N.search(text)
        if found:
            return position_of(path, found)
    return None
