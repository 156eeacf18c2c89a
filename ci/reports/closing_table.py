"""The table that ends a run, and the cause and fix of each failure."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ci.reports.cell_wording import notes, origin, status, total_seconds
from ci.reports.next_commands import next_commands
from ci.resources.progress import clock
from ci.results import CellResult
from ci.verdict.outcome import tally
from envs.support.redaction import safe

_STYLES = {"passed": "green", "failed": "bold red", "blocked": "bold red"}
_MOST_CAUSES = 3


def print_summary(cells: Sequence[CellResult], out: Path) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 200  # a cut id could not be given to --cell
    console.print()
    console.print(_table(cells))
    totals = _text(f"{tally(cells)}. Report: {out / 'report.html'}", "bold")
    # Lines are left whole, so that commands and paths can be copied.
    for line in (*_remarks(cells), *_failures(cells), Text(), totals):
        console.print(line, soft_wrap=True)


def _text(text: str, style: str = "") -> Text:
    return Text(safe(text), style)


def _table(cells: Sequence[CellResult]) -> Table:
    columns: dict[str, list[str]] = {
        "Cell": [cell.id for cell in cells],
        "Status": [status(cell) for cell in cells],
        "Stage": [cell.stage or "" for cell in cells],
        "Time": [clock(total_seconds(cell)) if cell.stage else "" for cell in cells],
        "Cached": ["" if c.cache_hit_rate is None else f"{c.cache_hit_rate:.0%}" for c in cells],
        "Verdict": [cell.verdict or "" for cell in cells],
    }
    shown = {title: column for title, column in columns.items() if any(column)}
    table = Table(box=None, pad_edge=False)
    for title in shown:
        table.add_column(title, overflow="fold", no_wrap=title != "Cell")
    for row in zip(*shown.values(), strict=True):
        table.add_row(*(_text(value, _style(value)) for value in row))
    return table


def _style(value: str) -> str:
    word = value.partition(":")[0]
    return "yellow" if word == "passed" and "partly" in value else _STYLES.get(word, "")


def _remarks(cells: Sequence[CellResult]) -> Iterator[Text]:
    """What cells built, left out or retried. Cells with the same notes share a paragraph."""
    groups = defaultdict(list)
    for cell in cells:
        # Without the time, the cells of one environment have the same origin.
        built = origin(cell if cell.carried_over else replace(cell, started_at=None))
        remarks = (cell.verdict_reason, *notes(cell), built and f"Built: {built}")
        groups[tuple(filter(None, remarks))].append(cell.id)
    for shared, ids in groups.items():
        if shared:
            yield from (Text(), *(_text(cell_id, "bold") for cell_id in ids))
            yield from (_text(f"  {remark}") for remark in shared)


def _failures(cells: Sequence[CellResult]) -> Iterator[Text]:
    groups = defaultdict(list)
    for cell in cells:
        if cell.is_red:
            groups[tuple((found.id, found.summary) for found in cell.errors)].append(cell)
    for first, *alike in groups.values():
        yield Text()
        for cell in (first, *alike):
            stage = f" at {cell.stage}" if cell.stage else ""
            yield _text(f"{cell.id} {cell.status}{stage}", "bold red")
        yield from _causes(first)


def _causes(cell: CellResult) -> Iterator[Text]:
    shown = cell.errors[:_MOST_CAUSES]
    for found, following in zip_longest(shown, shown[1:]):
        yield _text(f"  {found.id}: {found.summary}", "bold")
        for evidence in found.evidence[:1]:
            yield _text(f"    {evidence.text[:300]}", "dim")
        if not following or following.fix != found.fix:
            yield _text(f"    Fix: {found.fix.text}")
            yield from (_text(f"      {command}", "cyan") for command in found.fix.commands)
    if (more := len(cell.errors) - _MOST_CAUSES) > 0:
        yield _text(f"  and {more} more in the report")
    if cell.log:
        yield _text(f"  Log: {cell.log}")
    yield from (_text(f"  {title}: {command}") for title, command in next_commands(cell).items())
