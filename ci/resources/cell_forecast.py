"""What a cell will cost from an empty build folder and compiler cache, and what that rests on."""

from __future__ import annotations

import os
import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from ci.matrix.cell import Cell
from ci.matrix.recipes import Recipe
from ci.resources.footprint import Footprint, FootprintFile
from ci.resources.recorded_costs import Cost, History

# The part of a compile that is the compiler's front end.
_FRONT_END = 0.5
_SMOKE_SOURCES = 12
_SOURCE_FILE = re.compile(r".*\.(?:c|cc|cpp|cxx|hip|cu)$")
_RECORDED, _OTHER_TARGET = "recorded for this cell", "recorded for another target"


@dataclass(frozen=True)
class Forecast:
    """For one project of a cell."""

    costs: Sequence[Cost]
    """One for each source."""
    disk_bytes: int
    new_disk_bytes: int
    """Without what the build folder of an earlier run holds already."""
    setup_seconds: float
    basis: Mapping[str, str]


@dataclass(frozen=True)
class Forecaster:
    cell: Cell
    recipe: Recipe
    depth: str
    root: Path | None
    """The project's directory, unless it is yet to be cloned."""
    compiles: History
    checks: History
    footprints: FootprintFile

    def forecast(self) -> Forecast:
        own = self.footprints.load()
        # A recipe with several source counts says that another target's would mislead.
        is_alike = len(self.recipe.source_counts) <= 1
        other = self.footprints.of_another_target() if is_alike else None
        known = [(f, basis) for f, basis in ((own, _RECORDED), (other, _OTHER_TARGET)) if f]
        names, sources_basis = self._sources(known)
        costs, costs_basis = self._costs(names)
        disk, disk_basis = self._disk(known, len(names))
        held = max(own.disk_bytes.values(), default=0) if own and os.path.isdir(own.folder) else 0
        setups = [footprint.setup_seconds for footprint, _ in known if footprint.setup_seconds]
        basis = {"sources": sources_basis, "cpu_seconds": costs_basis, "disk_mb": disk_basis}
        setup = setups[0] if setups else self.recipe.setup_seconds
        return Forecast(costs, disk, max(disk - held, 0), setup, basis)

    @property
    def _typical(self) -> str:
        if self.recipe.source_counts:
            return f"typical of {self.recipe.name} in October 2024"
        return "a guess for any HIP project"

    def _sources(self, known: Sequence[tuple[Footprint, str]]) -> tuple[Sequence[str | None], str]:
        """None stands for a source whose name is not known."""
        if self.depth == "configure":
            return [], "none at this depth"
        for footprint, basis in known:
            if self.depth in footprint.sources:
                return footprint.sources[self.depth], basis
        whole, basis = self._whole_build(known)
        if self.depth == "smoke" and len(whole) > _SMOKE_SOURCES:
            return [None] * _SMOKE_SOURCES, "the usual size of a smoke build"
        return whole, f"{basis}, without its tests" if self.depth == "test" else basis

    def _whole_build(
        self, known: Sequence[tuple[Footprint, str]]
    ) -> tuple[Sequence[str | None], str]:
        for footprint, basis in known:
            if "full" in footprint.sources:
                return footprint.sources["full"], basis
        if counts := self.recipe.source_counts:
            each = (
                next(n for pattern, n in counts.items() if fnmatchcase(target.processor, pattern))
                for target in self.cell.targets
            )
            return [None] * max(each), self._typical
        if self.root:
            return _source_files(self.root), "the source files in the checkout"
        return [], "not known until the source is cloned"

    def _costs(self, names: Sequence[str | None]) -> tuple[list[Cost], str]:
        known = self.compiles.best_known()
        if self.depth == "syntax":
            known = {name: _front_end(cost) for name, cost in known.items()}
            known |= self.checks.best_known()
        recorded = [known[name] for name in names if name in known]
        # A few recorded sources are those of a smoke build, which were chosen for being cheap.
        is_telling = recorded and 2 * len(recorded) >= len(names)
        usual = _mean(recorded) if is_telling else self._typical_cost()
        costs = [known.get(name or "", usual) for name in names]
        peak = usual.peak_bytes or self.recipe.job_megabytes << 20
        costs = [cost if cost.peak_bytes else replace(cost, peak_bytes=peak) for cost in costs]
        if len(recorded) == len(names):
            return costs, "recorded for every source" if names else "none at this depth"
        rest = "their mean" if is_telling else self._typical
        return costs, f"recorded for {len(recorded)} sources, then {rest}" if recorded else rest

    def _typical_cost(self) -> Cost:
        recipe, targets = self.recipe, len(self.cell.targets)
        if recipe.scan_seconds:
            cost = Cost(recipe.source_seconds, None, recipe.scan_seconds * targets, True)
        else:
            cost = Cost(recipe.source_seconds * targets)
        return _front_end(cost) if self.depth == "syntax" else cost

    def _disk(self, known: Sequence[tuple[Footprint, str]], sources: int) -> tuple[int, str]:
        for footprint, basis in known:
            if self.depth in footprint.disk_bytes:
                return footprint.disk_bytes[self.depth], basis
        objects = 0 if self.depth == "syntax" else sources * self.recipe.source_megabytes
        return int(self.recipe.configured_megabytes + objects) << 20, self._typical


def _front_end(cost: Cost) -> Cost:
    return replace(cost, seconds=cost.seconds * _FRONT_END)


def _mean(costs: Sequence[Cost]) -> Cost:
    peaks = [cost.peak_bytes for cost in costs if cost.peak_bytes]
    return Cost(
        statistics.fmean(cost.seconds for cost in costs),
        int(statistics.fmean(peaks)) if peaks else None,
        statistics.fmean(cost.scan_seconds for cost in costs),
        is_shareable=statistics.mode(cost.is_shareable for cost in costs),
    )


def _source_files(root: Path) -> list[str]:
    found = []
    for directory, directories, files in os.walk(root):
        is_build_folder = "CMakeCache.txt" in files
        directories[:] = [] if is_build_folder else [d for d in directories if d[0] != "."]
        paths = (os.path.join(directory, name) for name in files if _SOURCE_FILE.match(name))
        found += [os.path.relpath(path, root) for path in paths]
    return found
