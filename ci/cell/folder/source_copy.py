"""The private copy of the source that a cell builds, updated from the checkout on every run.

The build may write into it. A changed file is copied again with the present time, so Ninja sees
the edit whatever time the original has.
"""

from __future__ import annotations

import contextlib
import filecmp
import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from ci.cache import store
from doctor.checkout.private_copy import DIRECTORY, LINK_TO, Original
from envs.support.paths import erase

Difference = Literal["edited", "added", "removed", "relinked"]

_NEVER_READ = 0


class SourceCopy:
    def __init__(self, original: Original, path: Path) -> None:
        self.original, self.path = original, path
        self._record_file = path.with_name("copy.json")
        self._pending_file = path.with_name("differences.json")
        # For each name, the state of the original and the modification time of the copy.
        self._record: dict[str, tuple[str, int]] = store.load(self._record_file) or {}
        self.differences: dict[str, Difference] = store.load(self._pending_file) or {}
        """What has changed since `forget_differences`, in this run or in one that was cut short."""

    def update(self, check: Callable[[], None] = lambda: None) -> None:
        """Copy what has changed in the original. What the build wrote stays."""
        if not self._record or not self._is_own("."):
            erase(self.path)
            self.path.mkdir()
            self._record = {}
        states = self.original.states()
        found: dict[str, Difference] = {
            name: difference
            for name in {**self._record, **states}
            if (difference := self._difference(name, states.get(name)))
        }
        if found:  # saved first, so that a kill from here on loses none
            earlier = {n: kind for n, kind in self.differences.items() if kind != "edited"}
            self.differences |= found | earlier
            store.save(self._pending_file, self.differences)
        for name in sorted(found.keys() - states.keys()):
            if self._is_own(name):
                erase(self.path / name)
        record = {}
        for name, state in states.items():
            check()
            record[name] = (
                state,
                self._copy(name, state) if name in found else self._record[name][1],
            )
        self._save(record)

    def restore(self) -> None:
        """Undo whatever builds have written here."""
        if not self._is_own("."):
            self.update()
        for name in filter(self._is_own, self.written()):
            erase(self.path / name)
        record = dict(self._record)
        for name, (state, copied_at) in self._record.items():
            if not self._is_intact(name, state, copied_at):
                record[name] = state, self._copy(name, state)
        self._save(record)

    def forget_differences(self) -> None:
        self.differences = {}
        self._pending_file.unlink(missing_ok=True)

    def files(self) -> list[str]:
        return [name for name, (state, _) in self._record.items() if _is_file(state)]

    def links(self) -> dict[str, str]:
        """Each symbolic link, with the absolute path that it leads to."""
        names = (name for name, (state, _) in self._record.items() if state.startswith(LINK_TO))
        return {name: os.path.realpath(self.path / name) for name in names}

    def written(self) -> list[str]:
        """The files and directories that builds have added."""
        found = []
        for directory, directories, files in os.walk(self.path):
            prefix = f"{directory}/".removeprefix(f"{self.path}/")
            if not prefix:
                files = [name for name in files if name != ".git"]
            found += [prefix + n for n in (*directories, *files) if prefix + n not in self._record]
        return found

    def mark_unread(self) -> None:
        """The file system records the next read of each file as its access time."""
        for name in self.files():
            os.utime(self.path / name, ns=(_NEVER_READ, self._record[name][1]))

    def was_used(self, name: str) -> bool:
        """Whether a program has read or changed the file since `mark_unread`."""
        try:
            status = os.lstat(self.path / name)
        except OSError:
            return True
        return (status.st_atime_ns, status.st_mtime_ns) != (_NEVER_READ, self._record[name][1])

    def _difference(self, name: str, state: str | None) -> Difference | None:
        before = self._record[name][0] if name in self._record else None
        if state and state == before:
            return None
        if any(text and text.startswith(LINK_TO) for text in (state, before)):
            return "relinked"
        if state is None:
            return "removed"
        if before is None or DIRECTORY in (state, before):
            return "added"
        return None if self._has_same_content(name) else "edited"

    def _has_same_content(self, name: str) -> bool:
        original, copy = self.original.path_of(name), self.path / name
        try:
            before = os.lstat(copy)
            if not self._is_own(name) or not stat.S_ISREG(before.st_mode):
                return False
            filecmp.clear_cache()  # it goes by size and time
            is_same = filecmp.cmp(original, copy, shallow=False)
            os.utime(copy, ns=(before.st_atime_ns, before.st_mtime_ns))
            return is_same and before.st_mode == self.original.mode_of(name)
        except OSError:
            return False

    def _is_intact(self, name: str, state: str, copied_at: int) -> bool:
        with contextlib.suppress(OSError):
            status = os.lstat(self.path / name)
            if state == DIRECTORY:
                return stat.S_ISDIR(status.st_mode)
            return status.st_mtime_ns == copied_at
        return False

    def _copy(self, name: str, state: str) -> int:
        copy = self.path / name
        is_unread = name in self._record and not self.was_used(name)
        if not self._is_own(name):  # a build has replaced its directory, which `restore` undoes
            return 0
        erase(copy)
        self.original.copy_entry(name, state, copy)
        if is_unread and _is_file(state):
            os.utime(copy, ns=(_NEVER_READ, copy.stat().st_mtime_ns))
        return copy.lstat().st_mtime_ns

    def _is_own(self, name: str) -> bool:
        """Nothing is written or removed through a link, or outside the copy.

        The names come from a file that a build can overwrite, so one may be absolute.
        """
        if os.path.isabs(name) or ".." in name.split("/"):
            return False
        directory = self.path / os.path.dirname(name)
        return directory.is_dir() and directory.resolve() == directory

    def _save(self, record: dict[str, tuple[str, int]]) -> None:
        self._record = record
        store.save(self._record_file, record)


def _is_file(state: str) -> bool:
    return state != DIRECTORY and not state.startswith(LINK_TO)
