"""Reading a root filesystem from the host, with paths resolved as they are inside it."""

import errno
import fnmatch
import glob
import os
import posixpath
from collections.abc import Mapping

_MAX_LINKS = 40


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


class FileTree:
    """The directory `root` with `mounts` (inside path: host path) on top. Links stay inside."""

    def __init__(self, root: str, mounts: Mapping[str, str] | None = None) -> None:
        self._root = root
        self._mounts = sorted((mounts or {}).items(), key=lambda mount: -len(mount[0]))

    def _outside(self, resolved: str) -> str:
        for inside, here in self._mounts:
            if is_within(resolved, inside):
                return here + resolved[len(inside) :]
        return self._root + resolved

    def realpath(self, path: str) -> str:
        """Follow links as far as they exist. A loop raises OSError."""
        resolved, pending, links = "/", path.split("/")[::-1], 0
        while pending:
            step = posixpath.normpath(posixpath.join(resolved, pending.pop()))
            try:
                target = os.readlink(self._outside(step))
            except (OSError, ValueError):
                resolved = step
                continue
            if (links := links + 1) > _MAX_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
            resolved = "/" if target.startswith("/") else resolved
            pending += target.split("/")[::-1]
        return resolved

    def locate(self, path: str) -> str:
        """Where the file is on this machine, or "" if the path leads nowhere."""
        try:
            return self._outside(self.realpath(path)) if path else ""
        except OSError:
            return ""

    def exists(self, path: str) -> bool:
        return os.path.exists(self.locate(path)) or bool(self._mounted_in(path))

    def is_dir(self, path: str) -> bool:
        return os.path.isdir(self.locate(path)) or bool(self._mounted_in(path))

    def _mounted_in(self, folder: str) -> set[str]:
        """Names in `folder` that lead to a mount, which need not exist in the root."""
        prefix = folder.rstrip("/") + "/"
        below = (inside for inside, _ in self._mounts if folder and inside.startswith(prefix))
        return {inside[len(prefix) :].partition("/")[0] for inside in below}

    def names(self, folder: str) -> list[str]:
        try:
            listed = os.listdir(self.locate(folder))
        except (OSError, ValueError):
            listed = []
        return sorted(self._mounted_in(folder).union(listed))

    def glob(self, pattern: str) -> list[str]:
        paths = ["/"]
        for part in filter(None, pattern.split("/")):
            paths = [
                posixpath.join(path, name) for path in paths for name in self._matches(path, part)
            ]
        return [path for path in paths if pattern and self.exists(path)]

    def _matches(self, folder: str, part: str) -> list[str]:
        if not glob.has_magic(part):
            return [part]
        names = fnmatch.filter(self.names(folder), part)
        return [name for name in names if part.startswith(".") or not name.startswith(".")]
