"""What a clone can lack: Git LFS data, DVC data and submodules. Git itself is not needed."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from doctor.checkout.cpp_search import SUFFIXES
from doctor.checkout.files import Files, read_bytes, read_text

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_NEVER_LARGE = (*SUFFIXES, ".cmake", "CMakeLists.txt", ".py", ".md", ".rst", ".inc", ".cl")


def lfs_pointers(files: Files) -> list[str]:
    candidates = (path for path in files.paths if not path.endswith(_NEVER_LARGE))
    return [path for path in candidates if read_bytes(path, len(_LFS_POINTER)) == _LFS_POINTER]


def missing_dvc_outputs(files: Files) -> list[str]:
    missing = []
    for path in files.paths:
        if path.endswith(".dvc"):
            outputs = re.split(r"(?m)^\w+:", read_text(path).partition("outs:")[2])[0]
            for name in re.findall(r"(?m)^[ -]{1,8}path: *['\"]?([^'\"\n]+)", outputs):
                missing.append(os.path.join(os.path.dirname(path), name.strip()))
    return [path for path in missing if not os.path.exists(path)]


def empty_submodules(repository: Path, depth: int = 4) -> Iterator[Path]:
    """The submodules that are not checked out, including nested ones."""
    listed = re.findall(r"(?m)^[ \t]*path[ \t]*=(.+)", read_text(repository / ".gitmodules"))
    for name in dict.fromkeys(listed):
        folder = Path(os.path.normpath(repository / name.strip().strip('"')))
        if repository not in folder.parents or os.path.islink(folder):
            continue
        if not _has_files(folder):
            yield folder
        elif depth:
            yield from empty_submodules(folder, depth - 1)


def _has_files(folder: Path) -> bool:
    try:
        return any(name != ".git" for name in os.listdir(folder))
    except OSError:
        return False
