"""Bounded reading of a file that may be huge, truncated or hostile."""

from __future__ import annotations

import os
import struct
from typing import Any, NamedTuple

CHUNK = 1 << 16
_MOST_RECORDS = 1_000_000


class Damaged(Exception):
    """The file contradicts itself. The message says how."""


class RecordLimit:
    """Caps the members, bundles and entries of one file, and with them the time that it takes."""

    def __init__(self) -> None:
        self._left = _MOST_RECORDS

    def spend(self, records: int = 1) -> None:
        self._left -= records
        if self._left < 0:
            raise Damaged("it has far more members or bundles than any real binary")


class Span(NamedTuple):
    """A byte range of an open file. It is read on demand, and never past its end."""

    descriptor: int
    start: int
    size: int
    limit: RecordLimit

    def part(self, offset: int, size: int, what: str) -> Span:
        if size < 0 or offset + size > self.size:
            raise Damaged(f"it ends before {what} does")
        return self._replace(start=self.start + offset, size=size)

    def rest(self, offset: int) -> Span:
        return self.part(offset, self.size - offset, "its content")

    def peek(self, most: int, offset: int = 0) -> bytes:
        count = min(most, self.size - offset)
        return os.pread(self.descriptor, count, self.start + offset) if count > 0 else b""

    def unpack(self, layout: str, offset: int, what: str) -> tuple[Any, ...]:
        size = struct.calcsize(layout)
        if len(data := self.peek(size, offset)) < size:
            raise Damaged(f"it ends before {what} does")
        return struct.unpack(layout, data)

    def text(self, offset: int, most: int = 256) -> str:
        """The string that starts there and ends at a zero byte."""
        return self.peek(most, offset).partition(b"\0")[0].decode(errors="replace")

    def after_padding(self, offset: int) -> int:
        """The offset of the next byte that is not zero, or the size."""
        while chunk := self.peek(CHUNK, offset):
            if chunk != bytes(len(chunk)):
                return offset + len(chunk) - len(chunk.lstrip(b"\0"))
            offset += len(chunk)
        return self.size
