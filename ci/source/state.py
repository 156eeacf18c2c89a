"""Telling whether a source has been edited between two runs."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ci.cache import store
from ci.source.history import Repository, differences
from envs.support.errors import ProductError
from envs.support.paths import cache_dir


class Revision(NamedTuple):
    commit: str | None
    files: list[tuple[Path, tuple[int, int] | None]]
    """Those that differ from the commit, or all if there is none, each with its times."""


def state_of(revisions: Iterable[Revision]) -> str:
    return store.digest(list(revisions))


def revision(top: Path, out: Path) -> Revision:
    """`out` and the cache do not count, even if they are inside the checkout."""
    ignored = [path for path in (out, cache_dir().resolve()) if not top.is_relative_to(path)]
    commit, files = None, _files(top, ignored)
    with contextlib.suppress(ProductError):  # no git: every file is looked at
        if (top / ".git").exists() and (commit := Repository(top).commit("HEAD")):
            edited = differences(Repository(top), commit)
            files = (file for path in edited for file in _files(path, ignored))
    return Revision(commit, [(file, _times(file)) for file in files])


def _files(path: Path, ignored: list[Path]) -> Iterator[Path]:
    if any(map(path.is_relative_to, ignored)) or path.name == ".git":
        return
    if path.is_symlink() or not path.is_dir() or not os.access(path, os.R_OK):
        yield path
    else:
        for entry in sorted(path.iterdir()):
            yield from _files(entry, ignored)


def _times(file: Path) -> tuple[int, int] | None:
    """`touch` and `tar` can set the mtime back, but no program can do that to the ctime."""
    try:
        status = file.lstat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_ctime_ns
