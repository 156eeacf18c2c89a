"""A saved machine, whose files can be read but which runs no programs."""

import errno
import os
import posixpath
import stat
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from envs.runners.base import READ_LIMIT, Runner, Variables, with_variables
from envs.runners.filetree import FileTree
from envs.support.datafile import read_json
from envs.support.errors import UsageError
from envs.support.process import Launch
from envs.support.table import Table

CAPTURE_VERSION = 1
MANIFEST = "/capture.json"
ROCMINFO = "/rocminfo.txt"
_TOP_FOLDERS = ("/sys", "/proc", "/dev", "/boot", "/etc")
_ROCMINFO_MARKS = (b"HSA Agents", b"Device Type:", b"ROCk module", b"/dev/kfd", b"HSA_STATUS_")
_MOST_MATCHES = 4096


class _SavedTree(FileTree):
    """Its files never change, so resolved directories are cached."""

    def __init__(self, root: str) -> None:
        super().__init__(root)
        self._real_folder = cache(self.realpath)

    def realpath(self, path: str) -> str:
        folder, name = posixpath.split(path)
        if name in ("", ".", "..") or path.count("/") > 100:
            return super().realpath(path)
        step = posixpath.join(self._real_folder(folder), name)
        return super().realpath(step) if os.path.islink(self._root + step) else step


class SysrootRunner(Runner):
    """Reads a capture, any copy of the same directories, or a file with rocminfo's output."""

    runs_programs = False
    is_root = False

    def __init__(self, folder: Path | str, variables: Variables | None = None) -> None:
        super().__init__()
        if not os.path.exists(folder):
            raise UsageError(f"{folder}: no such file or directory")
        self.label = str(folder)
        self._files = _SavedTree(os.path.realpath(folder).rstrip("/"))
        self._denied: frozenset[str] = frozenset()
        self.saved_variables: Mapping[str, str] = {}
        self._rocminfo = self._find_rocminfo(Path(folder))
        if self.exists(MANIFEST):
            self._read_manifest()
        elif not self._rocminfo and not any(map(self.is_dir, _TOP_FOLDERS)):
            raise UsageError(
                f"{folder}: not a saved machine. Give a directory from `rocm-doctor capture`, one "
                "with sys/ in it, or a file with the output of rocminfo."
            )
        self.environ = with_variables({**self.saved_variables, **os.environ}, variables or {})

    def _find_rocminfo(self, given: Path) -> bytes | None:
        inside = map(self._files.locate, self.glob(ROCMINFO, "/*rocminfo*"))
        if (found := next(filter(os.path.isfile, [str(given), *inside]), None)) is None:
            return None
        with open(found, "rb") as file:
            text = file.read(READ_LIMIT)
        return text if any(mark in text for mark in _ROCMINFO_MARKS) else None

    def _read_manifest(self) -> None:
        if not (path := Path(self._files.locate(MANIFEST))).is_file():
            raise UsageError(f"{path}: not a regular file")
        table = Table(read_json(path), str(path))
        table.check_version("capture", CAPTURE_VERSION, required=True)
        self.saved_variables = table.mapping("variables")
        self._denied = frozenset(table.strings("denied"))

    def launch(self, argv: Sequence[str], variables: Variables, cwd: str | None) -> Launch:
        raise UsageError(f"{self.label} is a saved machine, so {argv[0]} cannot run there")

    def read_bytes(self, path: str, limit: int = READ_LIMIT) -> bytes:
        if path == ROCMINFO and self._rocminfo:
            return self._rocminfo[:limit]
        located = self._files.locate(path)
        status = os.stat(located)
        if path in self._denied or not status.st_mode & 0o444:
            raise PermissionError(errno.EPERM, os.strerror(errno.EPERM), path)
        if not stat.S_ISREG(status.st_mode):  # a pipe or a device could block for ever
            raise OSError(errno.EINVAL, "not a regular file", path)
        with open(located, "rb") as file:
            return file.read(limit)

    def glob(self, *patterns: str) -> list[str]:
        found = [path for pattern in patterns for path in self._files.glob(pattern)]
        if len(found) > _MOST_MATCHES:
            raise UsageError(f"{self.label}: more files match {patterns[0]} than a machine has")
        return found

    def exists(self, path: str) -> bool:
        return self._files.exists(path)

    def is_dir(self, path: str) -> bool:
        return self._files.is_dir(path)

    def can_read_and_write(self, path: str) -> bool:
        """Copies are often made read-only, so only the read permission counts."""
        located = self._files.locate(path)
        readable = os.access(located, os.R_OK) and bool(os.stat(located).st_mode & 0o444)
        return readable and path not in self._denied

    def realpath(self, path: str) -> str:
        return self._files.realpath(path) if self._files.locate(path) else path

    def which(self, program: str) -> str | None:
        return None
