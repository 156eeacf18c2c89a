"""The directories in the cache that one cell may write to."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ci.cache import store
from ci.cache.workspaces import Workspace, workspaces
from envs.support import locks

# The workspace's own mark and lock stay outside of what a build can write.
WRITABLE = "work"
_OWN_CACHE = "compiler-cache"


@dataclass(frozen=True)
class Directories:
    builds: Path
    """Holds the cell's build folders."""
    own_cache: Path | None = None
    """The compiler cache of an untrusted change, which its cells share. None: it is trusted."""


@contextmanager
def directories_for(slug: str, checkout: Path, change_id: str | None) -> Iterator[Directories]:
    """An untrusted change gets directories that no trusted build and no other change will use."""
    with ExitStack() as held:
        builds = _hold(held, slug, checkout, change_id)
        own_cache = _hold(held, _OWN_CACHE, checkout, change_id) if change_id else None
        yield Directories(builds, own_cache)


def directories_in(workspace: Workspace) -> Directories:
    """Those of an earlier run. A shell there must not give a change's files the shared cache."""
    ending = workspace.path.name.rpartition("-")[2]
    own_cache = workspace.path.with_name(f"{_OWN_CACHE}-{ending}") / WRITABLE
    is_untrusted = "." in ending  # its name ends in .CHANGE_ID
    return Directories(workspace.path / WRITABLE, own_cache if is_untrusted else None)


def _hold(held: ExitStack, kind: str, checkout: Path, change_id: str | None) -> Path:
    name = f"{kind}-{store.digest(checkout)}"
    workspace = Workspace(store.area("builds") / (f"{name}.{change_id}" if change_id else name))
    held.enter_context(locks.Lock(workspace.lock)).acquire(shared=True)
    if change_id:  # a CI runner builds one change after another in the same checkout
        for earlier in workspaces("builds", f"{name}.*"):
            if earlier != workspace:
                earlier.remove()
    workspace.create(checkout)
    (workspace.path / WRITABLE).mkdir(exist_ok=True)
    return workspace.path / WRITABLE
