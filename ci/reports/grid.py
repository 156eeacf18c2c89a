"""Cells laid out by environment and target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ci.results import CellResult

_MOST_COLUMNS = 8


@dataclass(frozen=True)
class Grid:
    title: str
    targets: Sequence[str]
    rows: Mapping[str, Mapping[str, Sequence[CellResult]]]
    """Cells by environment, then by target."""


def grids(cells: Sequence[CellResult]) -> list[Grid]:
    """One grid for each project and variant, or more where the targets would not fit a page."""
    columns: dict[str, dict[str, int]] = {}
    groups: dict[tuple[str, int], list[CellResult]] = {}
    for cell in cells:
        title = cell.project + ("" if cell.variant == "default" else f" ({cell.variant})")
        targets = columns.setdefault(title, {})
        column = targets.setdefault(cell.target, len(targets))
        groups.setdefault((title, column // _MOST_COLUMNS), []).append(cell)
    return [_grid(title, group) for (title, _), group in groups.items()]


def _grid(title: str, cells: Sequence[CellResult]) -> Grid:
    rows: dict[str, dict[str, list[CellResult]]] = {}
    for cell in cells:
        row = f"{cell.env}, ROCm {cell.rocm_version}" if cell.rocm_version else cell.env
        rows.setdefault(row, {}).setdefault(cell.target, []).append(cell)
    return Grid(title, list(dict.fromkeys(cell.target for cell in cells)), rows)
