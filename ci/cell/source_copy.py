"""A private copy of a project whose build writes into its own source.

Links to the files would not do: a host build writes through them, `install()` copies them as links,
and `..` and recursive globs take them for what they are.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from ci.cache import store
from ci.cache.workspaces import erase
from ci.cell.changes import code_files
from ci.source.trees import Tree, git_folder

_SOURCE_FOLDER = r"(?:CMAKE|CMAKE_CURRENT|PROJECT)_SOURCE_DIR|CMAKE_CURRENT_LIST_DIR"
_ALIAS = re.compile(rf'\bset\s*\(\s*(\w+)\s+"?\$\{{(?:{_SOURCE_FOLDER})\}}', re.IGNORECASE)
# What comes before a path that is written. A wrong match costs only the copy.
_BEFORE_WRITTEN = (
    r"configure_file\s*\(\s*\S+\s+",
    r"file\s*\(\s*(?:WRITE|APPEND|TOUCH|MAKE_DIRECTORY)\s+",
    r"(?:OUTPUT|OUTPUT_FILE|OUTPUT_PATH|OUTPUT_DIRECTORY|BYPRODUCTS|DESTINATION)\s+",
    r"execute_process\s*\([^)]*?(?:zip|\btar\b|\bpatch\b)[^)]*",
)
_LINK_TO = "-> "


def writes_into_itself(root: Path) -> bool:
    endings = ("CMakeLists.txt", ".cmake")
    scripts = (Path(path) for path in code_files(root, *endings) if path.endswith(endings))
    return any(_writes_to_source(script.read_text(errors="replace")) for script in scripts)


def _writes_to_source(script: str) -> bool:
    code = re.sub(r"^[ \t]*#.*", "", script, flags=re.MULTILINE)
    names = "|".join([_SOURCE_FOLDER, *_ALIAS.findall(code)])
    write = rf'(?:{"|".join(_BEFORE_WRITTEN)})"?\$\{{(?:{names})\}}'
    return re.search(write, code, re.IGNORECASE) is not None


def update_copy(
    tree: Tree, copy: Path, *, without: Collection[Path], check: Callable[[], None]
) -> None:
    """Bring over what has changed in the source since last time. What the build wrote stays.

    A new copy of a file has the present time, so Ninja sees an edit made during the last build.
    """
    record = copy.with_name("copied.json")
    before = {} if copy.is_symlink() else store.load(record) or {}
    if not before:
        erase(copy)
    start = len(f"{tree.top}/")
    now = {path[start:]: state for path, state in _entries(tree, str(tree.top), without)}
    stale = [n for n in now if now[n] != before.get(n) or not os.path.lexists(f"{copy}/{n}")]
    # Noted first, so that a run which is killed part-way leaves nothing unaccounted for.
    store.save(record, {**before, **dict.fromkeys(stale, "unfinished")})
    copy.mkdir(exist_ok=True)
    for name in sorted(before.keys() - now.keys()):
        if (copy / name).parent.resolve() == (copy / name).parent:  # never through a link
            erase(copy / name)
    for name in stale:
        check()
        _bring(tree.top / name, copy / name, now[name])
    store.save(record, now)


def _bring(original: Path, copy: Path, state: str) -> None:
    erase(copy)
    if state == "folder":
        copy.mkdir()
    elif state.startswith(_LINK_TO):
        copy.symlink_to(state.removeprefix(_LINK_TO))
    else:
        shutil.copy(original, copy)


def _entries(tree: Tree, folder: str, without: Collection[Path]) -> Iterator[tuple[str, str]]:
    """Each path with its state, a folder before what it holds."""
    for entry in list(os.scandir(folder)):
        if target := _link_target(tree, entry):
            yield entry.path, _LINK_TO + target
        elif not os.access(entry.path, os.R_OK):
            continue
        elif entry.is_file():
            yield entry.path, f"{entry.stat().st_size} {entry.stat().st_ctime_ns}"
        elif entry.is_dir() and not _is_output(tree, Path(entry.path), without):
            yield entry.path, "folder"
            yield from _entries(tree, entry.path, without)


def _link_target(tree: Tree, entry: os.DirEntry[str]) -> str | None:
    """History, hidden folders and the rest of a monorepo are only read, so links serve."""
    if entry.name == ".git":
        return str(git_folder(Path(entry.path).parent))
    if entry.is_symlink():
        real = Path(os.path.realpath(entry.path))
        is_inside = real.is_relative_to(tree.top)
        return os.path.relpath(real, os.path.dirname(entry.path)) if is_inside else str(real)
    if entry.path.startswith(f"{tree.root}/"):
        return entry.path if entry.name.startswith(".") and entry.is_dir() else None
    return None if tree.root.is_relative_to(entry.path) else entry.path


def _is_output(tree: Tree, folder: Path, outputs: Collection[Path]) -> bool:
    is_build = (folder / "CMakeCache.txt").exists()
    return (is_build or folder in outputs) and not tree.root.is_relative_to(folder)
