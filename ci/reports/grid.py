"""Cells laid out by environment and target, and the words that every format uses for them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ci.results import CellResult, TestResult
from ci.verdict.outcome import label
from doctor.core.model import Finding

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


def notable_verdict(cell: CellResult) -> str:
    return "" if cell.verdict in (None, "unchanged") else str(cell.verdict)


def verdicts_in(cell: CellResult) -> Callable[[Finding | TestResult], str]:
    """A look-up of the verdict on each of the cell's failures."""
    verdicts = {item.what: item.verdict for item in cell.judgements}
    return lambda failure: verdicts.get(label(failure), "")


def measured(seconds: float) -> float:
    """JSON lets a results file hold NaN or a negative time."""
    return seconds if math.isfinite(seconds) and 0 < seconds < 1e9 else 0.0


def total_seconds(cell: CellResult) -> float:
    return sum(map(measured, cell.stage_seconds.values()))


def duration(seconds: float) -> str:
    seconds = measured(seconds)
    if seconds < 59.5:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def notes(cell: CellResult) -> list[str]:
    """What a reader must know even of a green cell."""
    return [
        *([cell.reason] if cell.reason else []),
        *(f"Switched off: {name} ({why})" for name, why in cell.disabled.items()),
        *(f"Retried after: {why}" for why in cell.retries),
    ]
