"""Merged or compared results on standard output."""

import json
import sys
from collections.abc import Iterator, Sequence

from ci.reports.cell_wording import extent, notable_verdict, notes, origin, status
from ci.results import CellResult, results_to_json
from ci.verdict.outcome import cause_of, is_acceptable, tally, worst_first
from doctor.render.terminal import BLANK, Line, prose, show
from envs.support.redaction import safe

FORMATS = ("text", "json", "markdown")
_STYLES = {"passed": "green", "fixed": "green", "pre-existing": "yellow", "skipped": "dim"}


def emit(cells: Sequence[CellResult], format: str) -> None:
    if format == "json":
        print(json.dumps(results_to_json(cells), indent=1))
    elif format == "markdown":
        from ci.reports import summary_md

        sys.stdout.write(summary_md.render(cells))
    else:
        in_order = [*filter(is_acceptable, cells), *reversed(worst_first(cells))]
        show(
            [
                *(line for cell in in_order for line in _lines(cell)),
                BLANK,
                ((tally(cells), "bold"),),
            ]
        )


def _lines(cell: CellResult) -> Iterator[Line]:
    word = notable_verdict(cell) or cell.status
    yield (f"{word:<14}", _STYLES.get(word, "red")), (" ".join(safe(cell.id).split()), "bold")
    yield from prose(status(cell) if extent(cell) else "", indent=2)
    for item in cell.judgements:
        is_plain = len(cell.judgements) == 1 and item.verdict == cell.verdict
        yield from prose(item.what, indent=2, label="" if is_plain else f"{item.verdict}: ")
    if not cell.judgements and cell.is_red:
        yield from prose(cause_of(cell), indent=2)
    reason = "" if cell.verdict == "fixed" else cell.verdict_reason
    for remark in (reason, *notes(cell), origin(cell)):
        yield from prose(remark, indent=2, style="dim")
