"""The base class of sandboxes and containers, whose files can be read from the host."""

import errno
import os
import posixpath
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from envs.runners.base import READ_LIMIT, Mount, Runner, Variables
from envs.runners.filetree import FileTree


@dataclass(eq=False, repr=False, kw_only=True)
class IsolatedRunner(Runner):
    """A subclass adds positional fields for its image.

    Files are read through `_files` where the host can see them, and otherwise by a shell inside.
    """

    label: str = ""
    mounts: Iterable[Mount] = ()
    variables: Variables = field(default_factory=dict)
    network: bool = False
    gpu: bool = False

    _SEEN_ONLY_INSIDE = ("/dev", "/proc/self/mount", "/proc/mounts", "/proc/1/")

    def __post_init__(self) -> None:
        super().__init__()
        self._files: FileTree | None = None
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    @abstractmethod
    def _open(self) -> None:
        """Get ready to run programs, and set `environ`."""

    def _reopen(self, **options: Any) -> Runner:
        """A second runner of the same image, with only these options."""
        image = (getattr(self, each.name) for each in fields(self) if not each.kw_only)
        return type(self)(*image, label=self.label, **options)

    def online(self, folder: Path) -> Runner:
        mounts = [Mount(folder, writable=True)]
        return self._reopen(mounts=mounts, variables=self.proxies, network=True)

    def _view(self, *paths: str) -> FileTree | None:
        hidden = any(path.startswith(self._SEEN_ONLY_INSIDE) for path in paths)
        return None if hidden else self._files

    def read_bytes(self, path: str, limit: int = READ_LIMIT) -> bytes:
        if not (view := self._view(path)):
            return super().read_bytes(path, limit)
        try:
            with open(view.locate(path), "rb", opener=_without_waiting) as file:
                return file.read(limit) or b""
        except OSError as error:
            raise OSError(error.errno or errno.EIO, error.strerror, path) from None

    def glob(self, *patterns: str) -> list[str]:
        if not (view := self._view(*patterns)):
            return super().glob(*patterns)
        return [path for pattern in patterns for path in view.glob(pattern)]

    def exists(self, path: str) -> bool:
        return view.exists(path) if (view := self._view(path)) else super().exists(path)

    def is_dir(self, path: str) -> bool:
        return view.is_dir(path) if (view := self._view(path)) else super().is_dir(path)

    def realpath(self, path: str) -> str:
        try:
            return view.realpath(path) if (view := self._view(path)) else super().realpath(path)
        except OSError:
            return path

    def which(self, program: str) -> str | None:
        if not (view := self._files):
            return super().which(program)
        folders = [""] if "/" in program else self.environ.get("PATH", "").split(":")
        for path in (posixpath.join(folder, program) for folder in folders):
            found = view.locate(path)
            if os.path.isfile(found) and os.access(found, os.X_OK):
                return path
        return None


def _without_waiting(path: str, flags: int) -> int:
    """Without O_NONBLOCK, opening a named pipe would block for ever."""
    return os.open(path, flags | os.O_NONBLOCK)
