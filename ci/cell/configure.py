"""The configure stage. CMake's cache is trusted only if the run that wrote it succeeded."""

import contextlib
import os
import shutil
import time

from ci.cache import store
from ci.cell.changes import code_files
from ci.cell.folder import BuildFolder
from ci.cell.job import Job

# A file server may stamp a fresh edit with a time that is a little behind this machine's.
_CLOCK_SKEW_NS = 2 * 10**9


def configure(job: Job, folder: BuildFolder) -> None:
    _notice_backdated_files(job, folder)
    # A changed top-level file may change an option's default, which a cache would hide.
    inputs = folder.part.tree.cmake_fingerprint()
    is_sound = folder.is_done("configure", inputs) and (folder.build / "build.ninja").exists()
    folder.set_undone("configure")
    with job.share():
        if is_sound:
            job.require(folder.ninja("build.ninja"), folder.variables)
        else:
            _forget_cache(folder)
            job.require([*folder.step.argv, "--no-warn-unused-cli"], folder.variables)
    folder.set_done("configure", inputs)


def _notice_backdated_files(job: Job, folder: BuildFolder) -> None:
    """Ninja goes by time, and misses a file that tar, rsync or unstash swaps for an older one."""
    record, started = folder.path / "sources.json", time.time_ns()
    times = {}
    for path in code_files(folder.part.tree.root, "CMakeLists.txt", ".cmake", ".in"):
        with contextlib.suppress(OSError):
            times[path] = os.stat(path).st_mtime_ns
    saved = store.load(record)
    then, before = saved if saved else (0, times)
    limit = then - _CLOCK_SKEW_NS
    if old := [p for p, now in times.items() if now != before.get(p, now) and now < limit]:
        job.announce(f"{old[0]} was replaced by an older file, so every object is made again")
        folder.set_undone("configure")
        for name in (".ninja_log", ".ninja_deps"):
            (folder.build / name).unlink(missing_ok=True)
    store.save(record, (started, times))


def _forget_cache(folder: BuildFolder) -> None:
    """Objects stay. Ninja rebuilds those whose command turns out to have changed."""
    (folder.build / "CMakeCache.txt").unlink(missing_ok=True)
    for compiler_facts in folder.build.glob("CMakeFiles/[0-9]*.[0-9]*.[0-9]*"):
        shutil.rmtree(compiler_facts)
