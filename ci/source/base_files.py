"""Single files as the merge base has them, for decisions that a change must not influence."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ci.cache import store
from ci.cache.workspaces import Workspace
from ci.source.history import Repository
from envs.support.errors import UsageError
from envs.support.paths import write_atomically

_LINK_MODE = "120000"
_MOST_LINKS = 8


@dataclass(frozen=True)
class BaseFiles:
    repository: Repository
    commit: str

    def holds(self, path: Path) -> bool:
        return path.is_relative_to(self.repository.top)

    def copy_of(self, path: Path) -> Path | None:
        """A copy in the cache of the base's version of this file. None if the base has none."""
        real = path
        for _ in range(_MOST_LINKS):
            if not self.holds(real):  # the base itself links to a file elsewhere
                return real if real.exists() else None
            mode, content = self._entry(real)
            if mode != _LINK_MODE:
                return self._save(path, content, mode) if mode else None
            real = Path(os.path.normpath(real.parent / content))
        return None

    def partial_copy(self, folder: Path, names: Iterable[str]) -> Path | None:
        """A folder with the base's version of those files of `folder`, if it has any of them."""
        copies = [self.copy_of(folder / name) for name in names]
        return self._copy_path(folder) if any(copies) else None

    def refuse_new_links(self, path: Path) -> None:
        """A change could replace a folder that the run mounts or writes to with a link."""
        for step in (*reversed(path.parents), path):
            link = step.parent.resolve() / step.name
            if not self.holds(link) or not link.is_symlink():
                continue
            if self._entry(link) != (_LINK_MODE, os.readlink(link)):
                raise UsageError(
                    f"{link} is a symbolic link that the base does not have, so it is not "
                    "followed under --base. If it is yours, name its target or add --trust-config."
                )

    def _entry(self, path: Path) -> tuple[str | None, str]:
        """The mode and the content of a file or a link."""
        name = str(path.relative_to(self.repository.top))
        listed = self.repository.read("--literal-pathspecs", "ls-tree", self.commit, "--", name)
        mode, kind, blob = listed.split()[:3] or ("", "", "")
        if kind != "blob":
            return None, ""
        return mode, self.repository.read("cat-file", "blob", blob)

    def _copy_path(self, path: Path) -> Path:
        top = self.repository.top
        workspace = Workspace(store.area("bases") / store.digest(top))
        workspace.create(top)
        return workspace.path / "files" / self.commit / path.relative_to(top)

    def _save(self, path: Path, content: str, mode: str) -> Path:
        copy = self._copy_path(path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(copy, content.encode(errors="surrogateescape"), int(mode, 8) & 0o777)
        return copy
