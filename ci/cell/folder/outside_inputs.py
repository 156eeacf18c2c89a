"""Noticing a change in what a build reads from outside its folder, such as a mounted prefix."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path

from ci.cache import store
from doctor.checkout.private_copy import file_state


class OutsideInputs:
    """Watches whole `directories`, and single files that Ninja has named.

    Ninja looks only for a newer time. Here any change counts: an older file, or a new one.
    """

    def __init__(
        self, record: Path, directories: Iterable[Path], without: Collection[Path]
    ) -> None:
        self._record = record
        skipped = set(map(str, without))
        states = dict(item for top in directories for item in _walk(str(top), skipped))
        self.names = store.digest(sorted(states))
        """Changes when a file is added or removed."""
        self.state = store.digest(states)
        """Changes with any file in the directories."""
        saved = store.load(record) or {"state": None, "files": {}}
        self._files: dict[str, str | None] = saved["files"]
        self.have_changed = saved["state"] != self.state or any(
            state != _state(path) for path, state in self._files.items()
        )

    def accept(self) -> None:
        """Call this once nothing is left that was built from the earlier files."""
        self._files, self.have_changed = {}, False
        self._save()

    def watch(self, paths: Iterable[str]) -> None:
        if not self.have_changed and (new := set(paths) - self._files.keys()):
            self._files |= {path: _state(path) for path in new}
            self._save()

    def _save(self) -> None:
        store.save(self._record, {"state": self.state, "files": self._files})


def _walk(top: str, skipped: set[str]) -> Iterator[tuple[str, str | None]]:
    yield top, None if os.path.isdir(top) else _state(top)
    for directory, directories, files in os.walk(top, followlinks=True):
        # Each real directory is read once, however many links lead to it.
        if (real := os.path.realpath(directory)) in skipped or directory.endswith("/.git"):
            directories.clear()
            yield directory, real
            continue
        skipped.add(real)
        directories.sort()
        yield from ((path, _state(path)) for path in (f"{directory}/{name}" for name in files))


def _state(path: str) -> str | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    # In a chain, each `cmake --install` sets the permissions again, and so the ctime.
    is_our_installation = path.startswith(_builds())
    return f"{status.st_size} {status.st_mtime_ns}" if is_our_installation else file_state(status)


@cache
def _builds() -> str:
    return f"{store.area('builds')}/"
