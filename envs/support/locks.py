"""File locks between runs and threads. The kernel releases them when a run is killed."""

from __future__ import annotations

import fcntl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


class Lock:
    """A lock on `path` for one owner, or shared by several. Leaving the `with` block releases it.

    `read_only` opens an existing file without write access, which is enough for a shared lock.
    """

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        if not read_only:
            path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("rb" if read_only else "a+b")

    def acquire(self, *, shared: bool = False) -> None:
        """Block until the lock is free. Acquiring it again changes its kind."""
        fcntl.flock(self._file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)

    def try_acquire(self, *, shared: bool = False) -> bool:
        try:
            fcntl.flock(self._file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def release(self) -> None:
        fcntl.flock(self._file, fcntl.LOCK_UN)

    def __enter__(self) -> Lock:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()


@contextmanager
def locked(path: Path, wait: Callable[[], object]) -> Iterator[None]:
    """Hold the lock on `path`. `wait` is called for as long as another has it, and may raise."""
    with Lock(path) as lock:
        while not lock.try_acquire():
            wait()
        yield
