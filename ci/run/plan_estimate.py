"""What a plan will cost on this machine."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ci.cache import store
from ci.matrix.cell import Cell
from ci.matrix.recipes import BUNDLED_PROJECTS, recipes
from ci.matrix.settings import Settings
from ci.resources.budget import Budget
from ci.resources.cell_forecast import Forecast, Forecaster
from ci.resources.footprint import FootprintFile
from ci.resources.recorded_costs import History
from ci.source.trees import tree_of
from envs.queries.capacity import available_cores, available_memory, size
from envs.runners.host import HostRunner
from envs.support.errors import UsageError


@dataclass(frozen=True)
class Estimate:
    sources: int
    cpu_seconds: float
    """Of the compilers."""
    peak_memory_mb: int
    disk_mb: int
    wall_seconds: float


@dataclass(frozen=True)
class PlanEstimate:
    cells: Mapping[Cell, Estimate]
    basis: Mapping[Cell, Mapping[str, str]]
    """For each figure of a cell, what it rests on."""
    total: Estimate
    warnings: Sequence[str]


@dataclass(frozen=True)
class _Work:
    compiles: Sequence[tuple[float, int]]
    """The seconds and peak bytes of each."""
    setups: Sequence[float]
    disk_bytes: int


def machine_budget(settings: Settings) -> Budget:
    host = HostRunner()
    return Budget(settings.jobs or available_cores(host), settings.memory or available_memory(host))


def estimate(cells: Sequence[Cell], settings: Settings, budget: Budget) -> PlanEstimate:
    """Of cells that share host code, the first is charged for it."""
    work, basis, seen, new_bytes = {}, {}, set(), 0
    for cell in cells:
        group = (cell.project, cell.env, cell.rocm_version, cell.variant)
        borrows = group in seen and not settings.no_sharing and settings.executor != "slurm"
        seen.add(group)
        parts = _forecasts(cell, settings)
        compiles = [
            (c.scan_seconds + (0 if borrows and c.is_shareable else c.seconds), c.peak_bytes or 0)
            for part in parts.values()
            for c in part.costs
        ]
        setup = sum(part.setup_seconds for part in parts.values())
        work[cell] = _Work(compiles, [setup], sum(part.disk_bytes for part in parts.values()))
        basis[cell] = _basis(parts)
        new_bytes += sum(part.new_disk_bytes for part in parts.values())
    together = _Work(
        [item for each in work.values() for item in each.compiles],
        [setup for each in work.values() for setup in each.setups],
        sum(each.disk_bytes for each in work.values()),
    )
    each_alone = {cell: _on_this_machine(each, budget) for cell, each in work.items()}
    return PlanEstimate(each_alone, basis, _on_this_machine(together, budget), _disk(new_bytes))


def _forecasts(cell: Cell, settings: Settings) -> dict[str, Forecast]:
    depths = {"ck": "full"} if settings.is_chain(cell) else {}
    depths[cell.project] = settings.depth
    return {name: _forecast(cell, settings, name, depth) for name, depth in depths.items()}


def _forecast(cell: Cell, settings: Settings, project: str, depth: str) -> Forecast:
    recipe, root = recipes()[project], None
    folder = settings.source.folder or settings.config.project(project).source.folder
    if recipe.bundled:
        root = BUNDLED_PROJECTS / project
    elif folder and project == "cmake":
        with contextlib.suppress(UsageError):  # the run reports that, or has another source for it
            root = tree_of(folder, project).root
    where = (project, root, cell.env, cell.target, cell.variant)
    compiles, checks = History(*where), History(*where, syntax_only=True)
    footprints = FootprintFile(compiles, project, settings, settings.config)
    return Forecaster(cell, recipe, depth, root, compiles, checks, footprints).forecast()


def _basis(parts: Mapping[str, Forecast]) -> dict[str, str]:
    first, *others = parts.values()
    basis = dict(first.basis)
    if others:
        basis = {k: "; ".join(f"{n}: {part.basis[k]}" for n, part in parts.items()) for k in basis}
    return basis


def _on_this_machine(work: _Work, budget: Budget) -> Estimate:
    seconds = [spent for spent, _ in work.compiles]
    hungriest = sorted((peak for _, peak in work.compiles), reverse=True)[: budget.cores]
    # The build waits for the cores, for the memory, or for its longest compile.
    byte_seconds = sum(spent * min(peak, budget.memory) for spent, peak in work.compiles)
    building = max([sum(seconds) / budget.cores, byte_seconds / (budget.memory or 1), *seconds])
    setting_up = max([sum(work.setups) / budget.cores, *work.setups])
    peak = min(sum(hungriest), max([budget.memory, *hungriest]))
    wall = round(building + setting_up, 1)
    return Estimate(len(seconds), round(sum(seconds), 1), peak >> 20, work.disk_bytes >> 20, wall)


def _disk(needed: int) -> list[str]:
    builds = store.area("builds")
    usage = shutil.disk_usage(builds)
    if not usage.total or needed <= usage.free:  # some file systems report no size at all
        return []
    return [
        f"the plan needs about {size(needed)} more in {builds}, which has {size(usage.free)} free. "
        "Run fewer cells, run `rocm-ci env prune`, or set ROCM_CI_CACHE to a larger disk."
    ]
