"""Built environments on disk. Each appears only when complete, and stays while in use."""

import contextlib
import json
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from envs.build.logged_commands import Build
from envs.support.datafile import read_json
from envs.support.errors import UsageError
from envs.support.locks import Lock, locked
from envs.support.paths import cache_dir, remove_tree
from envs.support.table import Table

FORMAT = 1
_MARKER = "environment.json"
_PARTIAL = ".partial-"
_OWN_NAME = re.compile(r"[\w.-]+-[0-9a-f]{12}(\.(sif|podman|docker))?(\.partial-\w+)?")


def environments_dir() -> Path:
    return cache_dir() / "environments"


def _lock_file(key: str) -> Path:
    return environments_dir() / f"{key}.lock"


def exclusively(key: str, build: Build) -> contextlib.AbstractContextManager[None]:
    """Wait for any other thread or process that is building `key`, and then keep them waiting."""

    def wait() -> None:
        build.say(f"Waiting for another build of {build.name}.")
        # A process does the waiting, so that an interrupt stops it like any other step.
        build.run(["flock", _lock_file(key), "true"])

    return locked(_lock_file(key), wait)


def find(key: str) -> Path | None:
    folder = environments_dir() / key
    return folder if (folder / _MARKER).is_file() else None


def obtain(key: str, build: Build, make: Callable[[Path], None]) -> Path:
    """The directory for `key`. If there is none yet, `make` fills a new one."""
    if folder := find(key):
        return folder
    with exclusively(key, build):
        if folder := find(key):
            return folder
        folder = environments_dir() / key
        remove_tree(folder)
        with partial_folder(key) as partial:
            make(partial)
            (partial / _MARKER).write_text(json.dumps({"format": FORMAT, "name": build.name}))
            partial.chmod(folder.parent.stat().st_mode & 0o755)
            partial.rename(folder)
        return folder


@contextlib.contextmanager
def partial_folder(key: str) -> Iterator[Path]:
    """A temp directory for the holder of `key`'s lock. Leftovers of killed builds are removed."""
    for leftover in environments_dir().glob(f"{key}{_PARTIAL}*"):
        remove_tree(leftover)
    partial = Path(tempfile.mkdtemp(prefix=key + _PARTIAL, dir=environments_dir()))
    try:
        yield partial
    finally:
        remove_tree(partial)


@contextlib.contextmanager
def in_use(folder: Path) -> Iterator[None]:
    """Keep `discard` away from the directory."""
    with Lock(folder / _MARKER, read_only=True) as lock:
        with contextlib.suppress(OSError):  # some cluster file systems have no locks
            lock.acquire(shared=True)
        yield


def stored_names() -> list[str]:
    """The directories that the product has made here, finished or not."""
    entries = environments_dir().glob("*")
    folders = (path.name for path in entries if path.is_dir() and not path.is_symlink())
    return sorted(name for name in folders if _OWN_NAME.fullmatch(name))


def discard(name: str) -> bool:
    """Remove one of `stored_names`, unless it is being built or used."""
    folder = environments_dir() / name
    with Lock(_lock_file(name.partition(_PARTIAL)[0])) as building:
        if not building.try_acquire():
            return False
        # The marker goes first, so that a half-removed directory never counts as built.
        if (marker := folder / _MARKER).exists():
            with Lock(marker) as using:
                if not using.try_acquire():
                    return False
                marker.unlink()
        remove_tree(folder)
    return not folder.exists()


def holds(path: Path) -> bool:
    return path.parent.parent == environments_dir() and find(path.parent.name) is not None


def remember(
    key: str, name: str, rocm_version: str | None, extras: Sequence[str], base: str | None = None
) -> None:
    """Note what a key was made from, so that pruning can tell whether it is still current."""
    note = environments_dir() / "origins" / name / f"{key}.json"
    content = {"format": FORMAT, "rocm_version": rocm_version, "extras": list(extras), "base": base}
    with contextlib.suppress(OSError):  # a shared cache may be read-only
        if not note.exists():
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(json.dumps(content))


class Origin(NamedTuple):
    key: str
    rocm_version: str | None
    extras: tuple[str, ...]
    base: str | None
    """For a layer of added packages, the key of its base."""


def origins(name: str) -> Iterator[Origin]:
    """Each key that an environment has had, with the choices that gave it."""
    for note in (environments_dir() / "origins" / name).glob("*.json"):
        with contextlib.suppress(UsageError):
            table = Table(read_json(note), str(note))
            version, base = table.optional("rocm_version", str), table.optional("base", str)
            yield Origin(note.stem, version, table.strings("extras"), base)
