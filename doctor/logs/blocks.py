"""A log as blocks of whole lines, in UTF-8 and without colour, so that memory stays flat."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO

BLOCK_BYTES = 512 << 10
SNIFF_BYTES = 4096

_BINARY_MAGIC = (
    b"\x7fELF",
    b"!<arch>\n",
    b"%PDF-",
    b"\x89PNG",
    b"SQLite format 3\0",
    b"BC\xc0\xde",
)
_TEXT_BYTES = bytes(range(0x20, 0x100)) + b"\0\a\b\t\n\f\r\x1b"
_ESCAPES = re.compile(
    rb"\x1b(?:\[8mha:[\w+/=]*(?:\x1b\[0m)?"  # a Jenkins console note
    rb"|\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-B])"
)


def is_binary(head: bytes) -> bool:
    """Whether a file with this start is binary. A log may hold a run of NULs, or stray bytes."""
    text = b"".join(_as_utf8([head], head))
    filled = len(text) - text.count(0)
    controls = len(text.translate(None, _TEXT_BYTES))
    return (
        head.startswith(_BINARY_MAGIC) or controls > 2 + filled // 20 or (bool(head) and not filled)
    )


def read_blocks(stream: IO[bytes]) -> Iterator[bytes]:
    """Only a line longer than a block is split. Line feeds are kept, so they number the lines."""
    head = stream.read(BLOCK_BYTES)
    pieces = _as_utf8(chain([head], iter(lambda: stream.read(BLOCK_BYTES), b"")), head)
    first = next(pieces, b"")
    # In a log with line feeds, a bare CR redraws a progress line. Otherwise it ends the line.
    ends_with_cr = b"\n" not in first.rstrip() and b"\r" in first.rstrip()
    rest = b""
    for piece in chain([first], pieces):
        if ends_with_cr:
            piece = piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        cut = piece.rfind(b"\n") + 1 or piece.rfind(b"\r") + 1 or _cut_in_line(piece)
        yield _plain(b"".join((rest, memoryview(piece)[:cut])))
        rest = piece[cut:]
    yield _plain(rest)


def _as_utf8(pieces: Iterable[bytes], head: bytes) -> Iterator[bytes]:
    """A log that starts with `head`, in UTF-8. Windows PowerShell writes logs in UTF-16."""
    # A run of NULs is a hole that log rotation left, and says nothing about the encoding.
    encoding = json.detect_encoding(re.sub(rb"\0{2,}", b"", head[:SNIFF_BYTES]))
    if encoding == "utf-8":
        return iter(pieces)
    return (text.encode() for text in codecs.iterdecode(pieces, encoding, "replace"))


def _cut_in_line(piece: bytes) -> int:
    return len(piece) if len(piece) >= BLOCK_BYTES // 2 else 0


def _plain(block: bytes) -> bytes:
    # A search for one byte is many times quicker than any replacement that finds nothing.
    if b"\x1b" in block:
        block = _ESCAPES.sub(b"", block)
    if b"\0" in block:
        block = block.replace(b"\0", b"")
    if b"\xc2" in block:
        block = block.replace("\N{NO-BREAK SPACE}".encode(), b" ")
    return block
