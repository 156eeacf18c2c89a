"""Keeping a command's exit code the same when its output is closed, or is a broken pipe."""

from __future__ import annotations

import io
import os
import sys
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class _UnreadPipe(io.FileIO):
    """Drops what it is given once the reader has gone, as with `| head`."""

    def write(self, data: ReadableBuffer, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return memoryview(data).nbytes


def tolerate_closed_output() -> None:
    """Streams that the caller has replaced, as a test does, are left alone."""
    if sys.stdout is sys.__stdout__:
        sys.stdout = _reopened(1, sys.stdout)
    if sys.stderr is sys.__stderr__:
        sys.stderr = _reopened(2, sys.stderr)


def _reopened(descriptor: int, stream: TextIO | None) -> TextIO:
    if stream is None:  # closed, as with `>&-`: the next file opened must not take its number
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        os.set_inheritable(descriptor, True)
    else:
        stream.flush()
    return io.TextIOWrapper(
        io.BufferedWriter(_UnreadPipe(descriptor, "w", closefd=False)),
        encoding=stream.encoding if stream else "utf-8",
        errors="replace",  # a locale that is not UTF-8 must not cost the report
        line_buffering=True,
    )
