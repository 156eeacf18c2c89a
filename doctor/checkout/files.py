"""The files of a source tree, listed and read once however many checks ask for them."""

import os
import re
import stat
from functools import cached_property
from pathlib import Path

LISTS = "CMakeLists.txt"
MAX_FILES = 200_000
MAX_FILE_BYTES = 2 << 20

_COMMENT = re.compile(r"(?:^|[ \t])#.*", re.MULTILINE)


def read_bytes(path: str, limit: int = MAX_FILE_BYTES) -> bytes:
    """The start of a regular file. Anything else, such as a pipe, counts as empty."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return b""
        with open(path, "rb") as file:
            return file.read(limit)
    except (OSError, ValueError):
        return b""


def read_text(path: str | Path) -> str:
    return read_bytes(str(path)).decode("utf-8-sig", "replace").replace("\r\n", "\n")


def without_comments(text: str) -> str:
    return _COMMENT.sub("", text)


class Files:
    def __init__(self, root: Path) -> None:
        self._root = str(root)

    @cached_property
    def paths(self) -> list[str]:
        """Every file of the project, leaving out hidden directories and build directories."""
        found: list[str] = []
        for folder, inner, names in os.walk(self._root):
            if folder != self._root and ("CMakeCache.txt" in names or "pyvenv.cfg" in names):
                inner.clear()
                continue
            inner[:] = sorted(name for name in inner if not name.startswith("."))
            found.extend(f"{folder}/{name}" for name in sorted(names))
            if len(found) > MAX_FILES:
                break
        return found

    @cached_property
    def scripts(self) -> dict[str, str]:
        """The text of each CMake file, without its comments."""
        paths = (path for path in self.paths if path.endswith((f"/{LISTS}", ".cmake")))
        return {path: without_comments(read_text(path)) for path in paths}
