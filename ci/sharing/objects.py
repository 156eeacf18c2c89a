"""The results that the cells of one run hand to each other."""

from __future__ import annotations

import contextlib
import os
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import IO

from ci.cache import store
from ci.matrix.cell import Cell


class SharedObjects:
    """They are kept in a file without a name: no build can reach it, and a kill leaves nothing."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self._cells = Counter((cell.project, cell.env, cell.rocm_version) for cell in cells)
        self._lock = threading.Lock()
        self._turns: dict[str, threading.Lock] = {}
        self._ranges: dict[str, tuple[int, int]] = {}
        self._file: IO[bytes] | None = None

    def has_takers(self, cell: Cell) -> bool:
        """Whether the run has another cell that may want this one's objects."""
        return self._cells[cell.project, cell.env, cell.rocm_version] > 1

    @contextlib.contextmanager
    def turn(self, key: str, on_wait: Callable[[], None]) -> Iterator[None]:
        """Wait while another cell works on `key`. `on_wait` may raise to give up."""
        with self._lock:
            turn = self._turns.setdefault(key, threading.Lock())
        while not turn.acquire(timeout=1):
            on_wait()
        try:
            yield
        finally:
            turn.release()

    def get(self, key: str) -> bytes | None:
        with self._lock:
            if key not in self._ranges or not self._file:
                return None
            start, size = self._ranges[key]
            self._file.seek(start)
            return self._file.read(size)

    def put(self, key: str, content: bytes) -> None:
        with self._lock:
            self._file = self._file or tempfile.TemporaryFile(dir=store.area("builds"))  # noqa: SIM115
            start = self._file.seek(0, os.SEEK_END)
            self._file.write(content)
            self._file.flush()
            self._ranges[key] = start, len(content)

    def close(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._ranges.clear()
            if self._file:
                self._file.close()
