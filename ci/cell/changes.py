"""The files that a change touches, and the sources that exercise them."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from ci.cell.compile_db import Compile
from ci.source.trees import Tree

_CODE = (".c", ".cc", ".cpp", ".cxx", ".cu", ".hip", ".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc")
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*["<](?:\.\.?/)*([^">\n]+)', re.MULTILINE)


def changed_sources(changes: Mapping[str, str] | None, tree: Tree) -> dict[str, str]:
    """The changed code of this tree: each file's path, with its name in the change."""
    return {
        path: name
        for path, name in (changes or {}).items()
        if path.startswith(f"{tree.root}/") and path.endswith(_CODE) and os.path.isfile(path)
    }


def code_files(root: Path, *more_endings: str) -> Iterator[str]:
    """Hidden folders and the user's own build folders are passed by."""
    for folder, folders, names in os.walk(root):
        if "CMakeCache.txt" in names and folder != str(root):
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths = (f"{folder}/{name}" for name in names if name.endswith((*_CODE, *more_endings)))
        yield from (path for path in paths if os.path.isfile(path) and os.access(path, os.R_OK))


def nearest_users(headers: Iterable[str], compiles: Sequence[Compile], root: Path) -> list[Compile]:
    """For each header, the smallest of the sources that include it most directly."""
    by_source = {item.source: item for item in compiles}
    includers = _includers(root)
    chosen = []
    for header in headers:
        seen = level = {header}
        while level and not (users := level & by_source.keys()):
            level = {user for path in level for user in _users_of(path, includers)} - seen
            seen = seen | level
        if level:
            chosen.append(min((by_source[user] for user in sorted(users)), key=Compile.size))
    return chosen


def _includers(root: Path) -> Mapping[str, list[str]]:
    """Each name that follows an #include in the tree, with the files that have that line."""
    includers = defaultdict(list)
    for path in code_files(root):
        for included in _INCLUDE.findall(Path(path).read_bytes()):
            includers[included.decode(errors="replace")].append(path)
    return includers


def _users_of(path: str, includers: Mapping[str, list[str]]) -> list[str]:
    parts = path.split("/")
    endings = ("/".join(parts[start:]) for start in range(len(parts)))
    return [user for ending in endings for user in includers.get(ending, ())]
