"""Another commit of a checkout, as a tree in the cache. The user's work tree stays as it is."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ci.cache import store
from ci.cache.workspaces import Workspace
from ci.source.history import Repository
from envs.support import locks

_SUBMODULE_MODE = "160000"


@contextmanager
def exported(repository: Repository, commit: str, folder: Path) -> Iterator[Path]:
    """`folder` holds one commit at a time. Runs that want the same commit share it."""
    tree, stamp = folder / "tree", folder / "commit.json"
    if not tree.is_dir():
        stamp.unlink(missing_ok=True)
    workspace = Workspace(folder)
    with locks.Lock(workspace.lock) as lock:
        while not (lock.try_acquire(shared=True) and store.load(stamp) == commit):
            if lock.try_acquire():
                workspace.create(repository.top)
                stamp.unlink(missing_ok=True)
                export(repository, commit, tree, folder / "indexes")
                store.save(stamp, commit)
            else:
                lock.release()
                time.sleep(0.2)
        yield tree


def export(repository: Repository, commit: str, tree: Path, indexes: Path) -> None:
    """Bring `tree` to `commit`, rewriting only files that differ, so that builds stay warm."""
    tree.mkdir(parents=True, exist_ok=True)
    indexes.mkdir(parents=True, exist_ok=True)
    index = indexes / store.digest(tree)
    index.with_suffix(".lock").unlink(missing_ok=True)  # left by a kill; the caller holds a lock
    own_index = ("-c", "core.splitIndex=false")
    update = ("read-tree", "--reset", "-u", "--no-recurse-submodules", commit)
    repository.read(*own_index, f"--work-tree={tree}", *update, GIT_INDEX_FILE=str(index))
    for path, pinned in _submodules(repository, commit):
        inner = Repository(repository.top / path)
        if (inner.top / ".git").exists():
            export(inner, pinned, tree / path, indexes)


def _submodules(repository: Repository, commit: str) -> list[tuple[str, str]]:
    listing = repository.read("ls-tree", "-r", "-d", "-z", commit).split("\0")
    entries = (entry.partition("\t") for entry in listing if entry.startswith(_SUBMODULE_MODE))
    return [(path, about.split()[2]) for about, _, path in entries]
