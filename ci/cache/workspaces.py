"""The cache's folders that belong to one checkout: its builds, and its merge base."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from ci.cache import store
from envs.support import locks
from envs.support.paths import erase

_ORIGIN = "origin"


@dataclass(frozen=True)
class Workspace:
    """A folder with a link to its checkout. Only a folder with that link is ever removed."""

    path: Path

    @property
    def lock(self) -> Path:
        return Path(f"{self.path}.lock")

    @property
    def origin(self) -> Path:
        return (self.path / _ORIGIN).readlink()

    def create(self, origin: Path) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        _point(self.path / _ORIGIN, origin)

    def remove(self) -> bool:
        """False if it is in use."""
        with locks.Lock(self.lock) as lock:
            if not lock.try_acquire():
                return False
            # The link is removed last, so that an interrupted removal can be finished later.
            for entry in sorted(self.path.glob("*"), key=lambda entry: entry.name == _ORIGIN):
                erase(entry)
            erase(self.path)
        return True


def workspaces(area: str, pattern: str = "*") -> list[Workspace]:
    marks = sorted(folder / _ORIGIN for folder in store.area(area).glob(pattern))
    return [Workspace(m.parent) for m in marks if m.is_symlink() and not m.parent.is_symlink()]


def unwanted_workspaces(*, every: bool) -> list[Workspace]:
    """The folders of checkouts that no longer exist, including the builds of their bases."""
    bases = [base for base in workspaces("bases") if every or not base.origin.exists()]

    def is_orphan(build: Workspace) -> bool:
        return not build.origin.exists() or any(build.origin.is_relative_to(b.path) for b in bases)

    return [*bases, *(build for build in workspaces("builds") if every or is_orphan(build))]


def _point(link: Path, target: Path) -> None:
    if not link.is_symlink() or link.readlink() != target:
        erase(link)
        link.symlink_to(target)
