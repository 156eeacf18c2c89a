"""The cells of a run: each combination of the axes that is wanted and can be built."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ci.matrix.cell import Cell
from ci.matrix.config import Axes, Config
from ci.matrix.feasibility import obstacle_finder
from ci.matrix.recipes import DEFAULT_VARIANT, recipes
from ci.matrix.settings import Settings
from doctor.targets.ids import parse_id
from envs.support.errors import UsageError

_LIBRARIES = ("miopen", "ck")


@dataclass(frozen=True)
class Plan:
    cells: tuple[Cell, ...]
    dropped: Mapping[Cell, str] = field(default_factory=dict)
    """Cells that cannot be built, each with the reason."""


def make_plan(flags: Axes, settings: Settings) -> Plan:
    """Each axis comes from the flags, or else from rocm-ci.toml or the recipe."""
    config = settings.config
    projects = flags.projects or config.axes.projects or _projects_in(settings)
    crossed = (cell for project in projects for cell in _cross(project, flags, config))
    wanted = [
        cell
        for cell in crossed
        if (not config.include or cell.fits(config.include)) and not cell.fits(config.exclude)
    ]
    if not wanted:
        raise UsageError(f"{config.path}: include and exclude leave no cell")
    return plan_of(wanted, settings)


def plan_of(cells: Iterable[Cell], settings: Settings) -> Plan:
    """Set aside the cells that cannot be built."""
    obstacle = obstacle_finder(settings)
    possible: dict[Cell, None] = {}
    dropped = {}
    for cell in cells:
        if reason := obstacle(cell):
            dropped[cell] = reason
        elif any(variant.xnack for variant in settings.variants(cell)):
            with_xnack = tuple(target._replace(xnack=True) for target in cell.targets)
            possible[replace(cell, targets=with_xnack)] = None
        else:
            possible[cell] = None
    return Plan(tuple(possible), dropped)


def _projects_in(settings: Settings) -> Sequence[str]:
    """With --ref, a local checkout is still identified by its working tree."""
    source = settings.source
    folder = source.location if isinstance(source.location, Path) else source.folder
    folder = settings.base_outline or folder
    if not folder:
        return _LIBRARIES if source.location else (*_LIBRARIES, "canary")
    if inside := [name for name in _LIBRARIES if (folder / recipes()[name].folders[0]).is_dir()]:
        return inside
    if source.ref and not (folder / "CMakeLists.txt").exists():  # such as a bare repository
        return _LIBRARIES
    from doctor.checkout import locate

    return (locate(folder, None).project,)


def _cross(project: str, flags: Axes, config: Config) -> Iterator[Cell]:
    recipe = recipes()[project]
    one_cell_each = tuple((parse_id(target),) for target in recipe.gpu_targets)
    defaults = Axes((), tuple(recipe.envs), one_cell_each, (DEFAULT_VARIANT,))
    axes = flags.over(config.project(project).axes).over(config.axes).over(defaults)
    versions: Sequence[str | None] = axes.rocm_versions or (None,)
    for env, version, targets, variant in itertools.product(
        axes.envs, versions, axes.gpu_targets, axes.variants
    ):
        yield Cell(project, env, targets, variant, version)
