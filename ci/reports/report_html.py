"""`report.html`. Jenkins forbids scripts and inline styles, so the page has neither."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from ci.reports import cell_wording, grid
from ci.reports.next_commands import next_commands
from ci.reports.result_files import LOGS, log_in, tail
from ci.results import STAGES, CellResult, SourceCost
from ci.verdict import outcome
from envs import __version__
from envs.support.redaction import safe

_TEMPLATES = Path(__file__).parent / "templates"
_RANKED_SOURCES = 8


@dataclass(frozen=True)
class _Log:
    link: str
    tail: str


@dataclass(frozen=True)
class _Span:
    """One stage in a cell's time bar. Lengths are in percent of the slowest cell's time."""

    stage: str
    seconds: float
    start: float
    width: float


def stylesheet() -> str:
    return (_TEMPLATES / "report.css").read_text(encoding="utf-8")


def render(cells: Sequence[CellResult], out: Path) -> str:
    anchors = {id(cell): f"cell-{number}" for number, cell in enumerate(cells, 1)}
    longest = max(map(cell_wording.total_seconds, cells), default=0) or 1
    return _template().render(
        cells=cells,
        grids=grid.grids(cells),
        troubled=outcome.worst_first(cells),
        mood=_mood(cells),
        tally=outcome.tally(cells),
        slowest=_ranked(cells, lambda cost: cell_wording.measured(cost.seconds)),
        hungriest=_ranked(cells, lambda cost: cost.peak_bytes or 0),
        stages=STAGES,
        version=__version__,
        anchor=lambda cell: anchors[id(cell)],
        spans=lambda cell: _spans(cell, longest),
        log_of=lambda cell: _log(cell, out),
    )


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else safe(str(value)),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        duration=cell_wording.duration,
        extent=cell_wording.extent,
        status=cell_wording.status,
        origin=cell_wording.origin,
        partly_checked=outcome.is_partly_checked,
        notes=cell_wording.notes,
        next_commands=next_commands,
        total_seconds=cell_wording.total_seconds,
        verdict=cell_wording.notable_verdict,
        verdicts=cell_wording.verdicts_in,
        cause=outcome.cause_of,
        acceptable=outcome.is_acceptable,
        megabytes=lambda size: f"{size >> 20:,} MB",
    )
    return environment.get_template("report.html.jinja")


def _mood(cells: Sequence[CellResult]) -> str:
    if outcome.exit_code(cells, "any") == outcome.PASSED:
        is_covered = outcome.exit_code(cells, require_coverage=True) == outcome.PASSED
        return "good" if is_covered else "mixed"
    return "bad" if outcome.exit_code(cells, "new") == outcome.FAILED else "mixed"


def _ranked(
    cells: Sequence[CellResult], measure: Callable[[SourceCost], float]
) -> list[tuple[CellResult, SourceCost]]:
    """The costliest sources, each once, with the cell in which it cost most."""
    costs = [(cell, cost) for cell in cells for cost in cell.costs if measure(cost)]
    worst: dict[tuple[str, str], tuple[CellResult, SourceCost]] = {}
    for cell, cost in sorted(costs, key=lambda item: measure(item[1]), reverse=True):
        worst.setdefault((cell.project, cost.file), (cell, cost))
    return list(worst.values())[:_RANKED_SOURCES]


def _spans(cell: CellResult, longest: float) -> list[_Span]:
    spans, start = [], 0.0
    for stage in STAGES:
        if seconds := cell_wording.measured(cell.stage_seconds.get(stage, 0)):
            spans.append(_Span(stage, seconds, round(start, 2), round(100 * seconds / longest, 2)))
            start += 100 * seconds / longest
    return spans


def _log(cell: CellResult, out: Path) -> _Log | None:
    if not (path := log_in(out, cell)):
        return None
    link = f"{LOGS}/{quote(path.name, errors='surrogateescape')}"
    return _Log(link, "" if outcome.is_acceptable(cell) else tail(path))
