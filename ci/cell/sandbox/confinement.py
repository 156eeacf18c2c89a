"""Keeping this process from following a link that a build or a change has planted.

A sandbox confines the build, but the host reads and writes in the same directories afterwards. A
build could replace `.ninja_log` with a link to a private key, or `Testing` with a link to someone's
home. Python's audit hook sees every file operation of this process, so one check covers them all.
"""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

# For each audit event: which arguments are paths, and whether a link at the path's end is followed.
_EVENTS = {
    **dict.fromkeys(("open", "os.listdir", "os.scandir"), ((0,), True)),
    **dict.fromkeys(("os.chmod", "os.utime", "os.truncate"), ((0,), True)),
    **dict.fromkeys(("os.remove", "os.rmdir", "os.mkdir", "shutil.rmtree"), ((0,), False)),
    **dict.fromkeys(("os.rename", "os.link"), ((0, 1), False)),
    "os.symlink": ((1,), False),
}


class PlantedLink(PermissionError):
    """A path inside a guarded directory leads out of it, or to a pipe that would block."""


@dataclass(frozen=True, eq=False)
class _Guard:
    guarded: tuple[str, ...]
    readable: tuple[str, ...]


_guards: list[_Guard] = []


@contextmanager
def guarding(directories: Iterable[Path], readable: Iterable[Path]) -> Iterator[None]:
    """Paths in `directories` must stay in them. For reading, they may also lead to `readable`."""
    _install_hook()
    guard = _Guard(_prefixes(directories), _prefixes(readable))
    _guards.append(guard)
    try:
        yield
    finally:
        _guards.remove(guard)


def refuse_way_out(path: Path) -> None:
    """For a path that another program will open, such as an engine that is to mount it."""
    _check(str(path), follows=True, only_reads=True)


def _prefixes(directories: Iterable[Path]) -> tuple[str, ...]:
    return tuple(f"{directory.resolve()}/" for directory in directories)


@cache
def _install_hook() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[object, ...]) -> None:
    if not _guards or event not in _EVENTS:
        return
    positions, follows = _EVENTS[event]
    if event == "open":
        only_reads = isinstance(flags := arguments[2], int) and not flags & os.O_ACCMODE
    else:
        only_reads = event in ("os.listdir", "os.scandir")
    for path in (arguments[position] for position in positions):
        if isinstance(path, str | bytes | os.PathLike):
            _check(os.fsdecode(path), follows=follows, only_reads=only_reads)


def _check(path: str, *, follows: bool, only_reads: bool) -> None:
    guards = [guard for guard in tuple(_guards) if path.startswith(guard.guarded)]
    if not guards:
        return
    real = os.path.realpath(path if follows else os.path.dirname(path))
    allowed = (g.guarded + g.readable if only_reads else g.guarded for g in guards)
    if not any(f"{real}/".startswith(prefixes) for prefixes in allowed):
        raise PlantedLink(errno.EACCES, "it leads out of the cell's directories", path)
    if os.path.exists(real) and not (os.path.isfile(real) or os.path.isdir(real)):
        raise PlantedLink(errno.EACCES, "it is neither a file nor a directory", path)
