"""Making a used build folder give the result of a new one.

CMake never runs on top of an earlier run. Whenever its answer could differ, it gets an empty build
directory and an untouched copy of the source, and only the object files are carried over. An object
is then deleted if its source can include anything that has changed.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ci.cache import store
from ci.cell.folder.build_folder import CONFIGURED, BuildFolder
from ci.cell.model.compile_db import ninja_dependencies
from doctor.checkout.private_git import make_repository
from envs.support.paths import erase

_LARGEST_COMPARED = 4 << 20
_CMAKES_OWN = re.compile(
    r"/(?:CMakeFiles/(?!.+\.dir/)|\.ninja_|(?:CMakeCache.txt|build.ninja|compile_commands.json)$)"
)
_GENERATED = "generated.json"
_REGENERATED = "regenerated.json"


def why_configure(folder: BuildFolder) -> str | None:
    """Why CMake has to run, or None if it would write what is there already."""
    last = store.load(folder.path / CONFIGURED)
    if not last or not (folder.build / "build.ninja").exists():
        return "the build folder is not configured"
    if last["command"] != store.digest(folder.step.argv):
        return "the options have changed"
    if last["commit"] != folder.commit:
        return "the commit has changed"
    if folder.outside.have_changed:
        return "a file outside the source has changed"
    read_by_cmake = set(last["read"])
    for name, difference in folder.copy.differences.items():
        if difference != "edited":  # which a glob or an if(EXISTS) can see
            return f"{name} was {difference}"
        if name in read_by_cmake:
            return f"{name} was edited, which the configure step reads"
        if folder.copy.was_used(name) and not _is_tracked(folder, f"{folder.source}/{name}"):
            return f"{name} was edited, which the build reads without telling Ninja"
    return None


def _is_tracked(folder: BuildFolder, path: str) -> bool:
    return path in folder.model.includes.files or path in folder.model.graph.readers


def read_by_configure(folder: BuildFolder) -> set[str]:
    """The files that CMake, or a program that it ran, has read. Names are those of the copy."""
    return set(store.load(folder.path / CONFIGURED)["read"])


def written_by_configure(folder: BuildFolder) -> list[str]:
    """The paths of the files that the project's CMake code has written."""
    written = (path for path, entry in store.load(folder.path / _GENERATED).items() if entry)
    return [path for path in written if not _CMAKES_OWN.search(path)]


@contextlib.contextmanager
def empty_build_directory(folder: BuildFolder) -> Iterator[None]:
    """Run CMake in this block. If it raises, the earlier objects are kept for the next attempt."""
    previous, copy = folder.path / "previous", folder.copy
    if (folder.path / CONFIGURED).exists() and folder.build.exists():
        erase(previous)
        folder.build.rename(previous)
    (folder.path / CONFIGURED).unlink(missing_ok=True)
    if folder.outside.have_changed or "relinked" in copy.differences.values():
        erase(previous)
        folder.outside.accept()
    for stale in (folder.build, folder.path / "install", *folder.path.glob("done-*.json")):
        erase(stale)
    folder.build.mkdir()
    copy.restore()
    make_repository(folder.component.tree.top, folder.commit, folder.source)
    copy.mark_unread()
    yield
    folder.forget_model()
    read = _read_since_marked(folder)
    generated = _compare_generated_files(folder, previous)
    _carry_over_objects(folder, previous)
    folder.watch(folder.model.graph.readers)
    names = store.digest(copy.files(), generated, folder.outside.names)
    inputs = {"command": store.digest(folder.step.argv), "commit": folder.commit, "read": read}
    store.save(folder.path / CONFIGURED, {**inputs, "names": names})
    erase(previous)


def _read_since_marked(folder: BuildFolder) -> list[str]:
    """CMake's own list lacks what file(READ), try_compile and scripts have read."""
    copy, tree = folder.copy, folder.component.tree
    read = list(filter(copy.was_used, copy.files()))
    # CMake has certainly read this file. If that does not show, access times are off (noatime).
    keeps_access_times = str(tree.root.relative_to(tree.top) / "CMakeLists.txt") in read
    return read if keeps_access_times else copy.files()


def _compare_generated_files(folder: BuildFolder, previous: Path) -> list[str]:
    """Returns their names. An unchanged file gets its old time back, so nothing is rebuilt."""
    before = store.load(folder.path / _GENERATED) or {}
    now: dict[str, list[object] | None] = dict.fromkeys(folder.model.graph.generated())
    for path in folder.model.written_files():
        if os.path.getsize(path) > _LARGEST_COMPARED:
            continue
        status, content = os.stat(path), hashlib.sha256(Path(path).read_bytes()).hexdigest()
        now[path] = [content, status.st_mtime_ns]
        if before.get(path) and before[path][0] == content and not _reruns_cmake(folder, path):
            now[path] = before[path]
            os.utime(path, ns=(status.st_atime_ns, before[path][1]))
    changed = {path for path in {*before, *now} if before.get(path, 0) != now.get(path, 0)}
    pending = store.load(folder.path / _REGENERATED) or ()
    store.save(
        folder.path / _REGENERATED, sorted({*pending, *changed}) if previous.exists() else []
    )
    store.save(folder.path / _GENERATED, now)
    return sorted(os.path.relpath(path, folder.path) for path in now if "/CMakeFiles/" not in path)


def _reruns_cmake(folder: BuildFolder, path: str) -> bool:
    maker = folder.model.graph.maker.get(path)
    return maker is not None and maker.rule == "RERUN_CMAKE"


def _carry_over_objects(folder: BuildFolder, previous: Path) -> None:
    """Ninja still compiles one again if its command has changed."""
    if not (previous / ".ninja_log").exists() or not (previous / ".ninja_deps").exists():
        return
    outputs = {output for item in folder.compiles for output in item.products}
    kept = {name for name in outputs if (previous / name).is_file()}
    for name in kept:
        (folder.build / name).parent.mkdir(parents=True, exist_ok=True)
        (previous / name).replace(folder.build / name)
    header, *rows = (previous / ".ninja_log").read_bytes().splitlines(keepends=True) or [b""]
    rows = [row for row in rows if kept & set(map(os.fsdecode, row.split(b"\t")[3:4]))]
    (folder.build / ".ninja_log").write_bytes(b"".join((header, *rows)))
    (previous / ".ninja_deps").replace(folder.build / ".ninja_deps")


def delete_stale_objects(folder: BuildFolder) -> None:
    """Call this after the configure step, whether or not CMake had to run."""
    changed = {f"{folder.source}/{name}" for name in folder.copy.differences}
    changed.update(store.load(folder.path / _REGENERATED) or ())
    if changed and (folder.build / ".ninja_log").exists():
        stale = folder.model.can_include(changed | folder.model.regenerated_by(changed))
        for item in folder.compiles if _shadows_a_header(folder, changed) else stale:
            for name in item.products:
                (folder.build / name).unlink(missing_ok=True)
    (folder.path / _REGENERATED).unlink(missing_ok=True)
    folder.copy.forget_differences()


def _shadows_a_header(folder: BuildFolder, changed: set[str]) -> bool:
    """Whether a new file has the name of a system header that the build has used.

    For example, only system headers include `features.h`, so no source's text would show it.
    """
    edited = {
        f"{folder.source}/{n}" for n, kind in folder.copy.differences.items() if kind == "edited"
    }
    names = {os.path.basename(path) for path in changed - edited}
    headers = (path for path in ninja_dependencies(folder.build) if not folder.model.holds(path))
    return any(os.path.basename(path) in names for path in headers)
