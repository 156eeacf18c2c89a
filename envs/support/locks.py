"""Locks between runs. The kernel releases them, so a killed run leaves none behind."""

import fcntl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def locked(path: Path, wait: Callable[[], None]) -> Iterator[IO[bytes]]:
    """Hold `path` alone. `wait` is called for as long as another has it, and may raise."""
    with opened(path) as file:
        while not try_lock(file, fcntl.LOCK_EX):
            wait()
        yield file


def opened(path: Path) -> IO[bytes]:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("a+b")


def try_lock(file: IO[bytes], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
