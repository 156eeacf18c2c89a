"""What each source costs in time and memory, and so how many may compile at once."""

from __future__ import annotations

import contextlib
import os
import re
import statistics
import threading
import time
from collections.abc import Iterator, Sequence

from ci.cache import store
from ci.cell.compile_db import Compile, ninja_log
from ci.cell.folder import BuildFolder
from ci.cell.job import Job
from ci.results import SourceCost

_LISTED = 5
_HUNGRIEST = 8
_HEADROOM = 1.15


class Peaks:
    """The peak memory of each source's compiler, in this run and in earlier ones."""

    def __init__(self, job: Job, folder: BuildFolder) -> None:
        cell, part = job.cell, folder.part
        tree = part.tree.root if part.recipe.name == "cmake" else None
        key = store.digest(part.recipe.name, tree, cell.env, cell.target, cell.variant)
        self._file = store.area("peaks") / f"{key}.json"
        self._folder = folder
        self._bytes: dict[str, int] = store.load(self._file) or {}
        self._seen: dict[str, int] = {}

    def job_bytes(self) -> int:
        """Enough for the hungriest sources at once. A few cheap ones do not lower the guess."""
        guess = self._folder.part.recipe.job_megabytes << 20
        if not self._bytes:
            return guess
        measured = int(statistics.mean(sorted(self._bytes.values())[-_HUNGRIEST:]) * _HEADROOM)
        is_telling = len(self._bytes) * 2 >= len(self._folder.compiles)
        return measured if is_telling else max(measured, guess)

    def costs(self, compiles: Sequence[Compile]) -> list[SourceCost]:
        steps = ninja_log(self._folder.build)
        costs = [
            SourceCost(name, steps[item.output].seconds, self._bytes.get(name))
            for item in compiles
            if item.output in steps and (name := self._name(item.source))
        ]
        slowest = sorted(costs, key=lambda cost: -cost.seconds)[:_LISTED]
        hungriest = sorted(costs, key=lambda cost: -(cost.peak_bytes or 0))[:_LISTED]
        return list(dict.fromkeys([*slowest, *hungriest]))

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Watch from this machine's /proc, which needs nothing installed in the environment."""
        finished = threading.Event()
        watcher = threading.Thread(target=self._watch, args=(finished,), daemon=True)
        watcher.start()
        try:
            yield
        finally:
            finished.set()
            watcher.join()
            if self._seen:
                self._bytes |= self._seen
                with contextlib.suppress(OSError):
                    store.save(self._file, self._bytes)

    def _watch(self, finished: threading.Event) -> None:
        pause = 0.25
        while not finished.wait(pause):
            started = time.thread_time()
            for pid in filter(str.isdigit, os.listdir("/proc")):
                with contextlib.suppress(OSError):
                    self._sample(pid)
            pause = max(0.25, (time.thread_time() - started) * 200)  # half a percent of a core

    def _sample(self, pid: str) -> None:
        if os.readlink(f"/proc/{pid}/cwd") != str(self._folder.build):
            return
        with open(f"/proc/{pid}/cmdline", "rb") as cmdline, open(f"/proc/{pid}/status") as status:
            words = cmdline.read().decode(errors="replace").rstrip("\0").split("\0")
            peak = re.search(r"VmHWM:\s+(\d+)", status.read())
        is_compiler = re.search(r"clang|cc1", os.path.basename(words[0])) and "-E" not in words
        sources = [word for word in words if re.search(r"\.(cpp|cc|cxx|c|hip|cu)$", word)]
        if peak and is_compiler and sources:
            name = self._name(self._folder.real(max(sources, key=len)))
            self._seen[name] = max(self._seen.get(name, 0), int(peak[1]) << 10)

    def _name(self, source: str) -> str:
        """The same in every checkout and build folder."""
        inside_build = source.removeprefix(f"{self._folder.build}/")
        return inside_build.removeprefix(f"{self._folder.part.tree.root}/")
