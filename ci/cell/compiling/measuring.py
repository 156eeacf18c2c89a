"""Measuring what each source of a build costs in time and memory."""

from __future__ import annotations

import contextlib
import os
import re
import statistics
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ci.cell.context.job import Job
from ci.cell.folder.build_folder import CONFIGURED, BuildFolder
from ci.cell.model.compile_db import Compile
from ci.matrix.run_options import DEPTHS
from ci.resources.footprint import Footprint, FootprintFile
from ci.resources.progress import Workload
from ci.resources.recorded_costs import Cost, History
from ci.results import SourceCost, costliest

_HUNGRIEST = 8
_HEADROOM = 1.15
_SAVE_SECONDS = 60


def record_footprint(
    job: Job, folder: BuildFolder, whole: Sequence[Compile], built: Collection[Compile]
) -> None:
    """For forecasts. `whole` has the compiles of a full build, and `built` those of this depth."""
    if job.change or job.only_sources is not None or job.options.shard:
        return
    component = folder.component
    history = History(*_history_key(job, folder))
    file = FootprintFile(history, component.recipe.name, job.options, job.config)
    footprint = file.load() or Footprint()
    for depth, compiles in {"full": whole, component.depth: built}.items():
        if depth == component.depth or component.depth != "test":
            footprint.sources[depth] = sorted(folder.name_of(item.source) for item in compiles)
    # A folder that has been built to a greater depth would overstate this one.
    deeper = DEPTHS[DEPTHS.index(component.depth) + 1 :]
    if footprint.folder != str(folder.path) or footprint.disk_bytes.keys().isdisjoint(deeper):
        footprint.disk_bytes[component.depth] = _disk_usage(folder.path)
    footprint.folder = str(folder.path)
    stages = job.stage_seconds
    if time.time() - (folder.path / CONFIGURED).stat().st_mtime < sum(stages.values()):
        footprint.setup_seconds = round(stages["doctor"] + stages["configure"], 1)
    file.save(footprint)


def _history_key(job: Job, folder: BuildFolder) -> tuple[str, Path, str, str, str]:
    cell, component = job.cell, folder.component
    return component.recipe.name, component.tree.root, cell.env, cell.target, cell.variant


def _disk_usage(top: Path) -> int:
    paths = (f"{directory}/{name}" for directory, _, names in os.walk(top) for name in names)
    return sum(os.lstat(path).st_blocks * 512 for path in paths)


class CostRecorder:
    """The costs of one build's sources: those expected from earlier runs, and those of this one."""

    def __init__(
        self,
        job: Job,
        folder: BuildFolder,
        compiles: Sequence[Compile],
        *,
        syntax_only: bool = False,
    ) -> None:
        where = _history_key(job, folder)
        self._history = History(*where, syntax_only=syntax_only, change_id=job.change_id)
        trusted = History(*where, syntax_only=syntax_only).best_known() if job.change_id else {}
        self._folder, self._recipe = folder, folder.component.recipe
        # A shard may run on a machine that has never built the cell.
        planned = {name: Cost(s) for name, s in job.split.costs.items()} if job.split else {}
        self._earlier = {**planned, **trusted, **self._history.best_known()}
        self._names = list(dict.fromkeys(self.name(item.source) for item in compiles))
        self._peaks: dict[str, int] = {}
        self._measured: dict[str, Cost] = {}
        self._borrowed: set[str] = set()
        self._lock = threading.Lock()
        self.workload = Workload({name: self.expected_seconds(name) for name in self._names})

    def name(self, source: str) -> str:
        return self._folder.name_of(source)

    def longest_first(self, compiles: Sequence[Compile]) -> list[Compile]:
        """Empty if no cost is recorded, or if there is nothing to sort."""
        if len(compiles) < 2 or self._earlier.keys().isdisjoint(self._names):
            return []
        return sorted(compiles, key=lambda item: -self.expected_seconds(self.name(item.source)))

    def had_kernel(self, name: str | None) -> bool:
        return name in self._earlier and self._earlier[name].has_kernel

    def expected_seconds(self, name: str | None) -> float:
        return self._earlier[name].seconds if name in self._earlier else self._recipe.source_seconds

    def expected_bytes(self, name: str | None) -> int:
        recorded = self._earlier[name].peak_bytes if name in self._earlier else None
        if recorded:
            return int(max(recorded, self._peaks.get(str(name), 0)) * _HEADROOM)
        return max(self._recipe.job_megabytes << 20, self._peaks.get(str(name), 0))

    def hungriest_bytes(self) -> int:
        """What each job needs if the hungriest sources happen to compile at the same time."""
        needs = sorted(map(self.expected_bytes, self._names or [""]))
        return int(statistics.mean(needs[-_HUNGRIEST:]))

    def finished(self, name: str, cost: Cost, *, is_borrowed: bool) -> None:
        # If no compiler was seen, this was a cache hit, which says nothing of the real cost.
        was_compiled = not is_borrowed and name in self._peaks
        self.workload.finish(name, cost.seconds if was_compiled else None)
        with self._lock:
            if is_borrowed:
                self._borrowed.add(name)
            elif was_compiled or name not in self._earlier:
                self._measured[name] = replace(cost, peak_bytes=self._peaks.get(name))

    def costliest(self) -> list[SourceCost]:
        known = {**self._earlier, **self._measured}
        costs = [
            SourceCost(name, round(known[name].seconds, 2), known[name].peak_bytes)
            for name in self._names
            if name in known
        ]
        return list(costliest(costs))

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Watch memory in this machine's /proc, which needs nothing in the environment."""
        finished = threading.Event()
        watcher = threading.Thread(target=self._watch, args=(finished,), daemon=True)
        watcher.start()
        try:
            yield
        finally:
            finished.set()
            watcher.join()
            self._save()

    def _save(self) -> None:
        with self._lock:
            measured, borrowed = dict(self._measured), set(self._borrowed)
        if measured or borrowed:
            self._history.add(measured, borrowed)

    def _watch(self, finished: threading.Event) -> None:
        pause, saved = 0.25, time.monotonic()
        while not finished.wait(pause):
            started = time.thread_time()
            for pid in filter(str.isdigit, os.listdir("/proc")):
                with contextlib.suppress(OSError):
                    self._sample(pid)
            pause = max(0.25, (time.thread_time() - started) * 200)  # half a percent of a core
            if time.monotonic() - saved > _SAVE_SECONDS:  # a build that is killed still teaches
                self._save()
                saved = time.monotonic()

    def _sample(self, pid: str) -> None:
        if os.readlink(f"/proc/{pid}/cwd") != str(self._folder.build):
            return
        with open(f"/proc/{pid}/cmdline", "rb") as cmdline, open(f"/proc/{pid}/status") as status:
            words = cmdline.read().decode(errors="replace").rstrip("\0").split("\0")
            peak = re.search(r"VmHWM:\s+(\d+)", status.read())
        is_compiler = re.search(r"clang|cc1", os.path.basename(words[0])) and "-E" not in words
        sources = [word for word in words if re.search(r"\.(cpp|cc|cxx|c|hip|cu)$", word)]
        if peak and is_compiler and sources:
            name = self.name(max(sources, key=len))
            self._peaks[name] = max(self._peaks.get(name, 0), int(peak[1]) << 10)
