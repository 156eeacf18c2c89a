"""`summary.md`, sized for a pull request's comment or a job's summary."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ci.reports.cell_wording import notable_verdict, notes, origin, status, verdicts_in
from ci.reports.grid import Grid, grids
from ci.reports.next_commands import next_commands
from ci.results import CellResult
from ci.verdict.outcome import is_acceptable, is_partly_checked, label, tally, worst_first
from doctor.render.markdown import code_block, escape, table
from envs.support.listing import some_of

_MOST_CELLS, _MOST_ERRORS, _MOST_TESTS, _MOST_QUOTED = 10, 3, 10, 3
_MOST_BYTES = 65_000  # GitHub refuses a comment of more than 65,536 characters
_WARNING_MARK, _FAILED_MARK = "\u26a0\ufe0f", "\u274c"
_MARKS = {"passed": "\u2705", "skipped": "\u2796", "pre-existing": _WARNING_MARK}


def render(cells: Sequence[CellResult]) -> str:
    """A section that does not fit is left out whole, so no table or code block is cut open."""
    sections, room = list(_sections(cells)), _MOST_BYTES
    kept = []
    for section in sections:
        # No section may take more than half the room: a huge grid would push out the failures.
        if (size := len(section.encode(errors="replace")) + 2) <= min(room, _MOST_BYTES // 2):
            kept.append(section)
            room -= size
    if len(kept) < len(sections):
        kept.append("This summary was shortened to fit. The rest is in report.html.")
    return "\n\n".join(kept) + "\n"


def _sections(cells: Sequence[CellResult]) -> Iterator[str]:
    yield f"## rocm-ci: {tally(cells)}"
    yield "\n\n".join(map(_grid, grids(cells)))
    troubled = worst_first(cells)
    for cell in troubled[:_MOST_CELLS]:
        yield "\n\n".join(_failure(cell))
    yield from _and_more(len(troubled) - _MOST_CELLS, "cells")
    yield from _notes([cell for cell in cells if is_acceptable(cell)])
    if origins := [(cell.id, origin(cell)) for cell in cells if origin(cell)]:
        opening = "<details><summary>What was built</summary>"
        yield "\n\n".join((opening, table(("Cell", "Built from"), origins), "</details>"))


def _notes(cells: Sequence[CellResult]) -> Iterator[str]:
    """Each note stands once, however many cells have it."""
    cells_by_note = defaultdict(list)
    for cell in cells:
        for note in notes(cell):
            cells_by_note[note].append(cell.id)
    if cells_by_note:
        rows = ((note, some_of(ids)) for note, ids in cells_by_note.items())
        yield table(("Note", "Cells"), rows)


def _grid(grid: Grid) -> str:
    rows = (
        (name, *(", ".join(map(_word, row.get(target, ()))) for target in grid.targets))
        for name, row in grid.rows.items()
    )
    return table((grid.title, *grid.targets), rows)


def _word(cell: CellResult) -> str:
    verdict = notable_verdict(cell)
    mark = _MARKS.get(verdict) or _MARKS.get(cell.status, _FAILED_MARK)
    if is_acceptable(cell) and is_partly_checked(cell):
        mark = _WARNING_MARK
    return f"{mark} {status(cell)}" + (f" ({verdict})" if verdict else "")


def _failure(cell: CellResult) -> Iterator[str]:
    stage = f" at {cell.stage}" if cell.stage else ""
    yield f"### {escape(f'{cell.id}: {cell.status}{stage}')}"
    if verdict := notable_verdict(cell):
        yield f"**{verdict.capitalize()}.** {escape(cell.verdict_reason)}"
    yield from map(escape, notes(cell))
    verdict_on = verdicts_in(cell)
    errors = sorted(cell.errors, key=lambda error: verdict_on(error) != "new")
    for error in errors[:_MOST_ERRORS]:
        yield _tagged(verdict_on(error) if len(errors) > 1 else "", label(error))
        if error.evidence:
            yield code_block(item.text for item in error.evidence[:_MOST_QUOTED])
        yield f"**Fix:** {escape(error.fix.text)}"
        if error.fix.commands:
            yield code_block(error.fix.commands, "sh")
    yield from _and_more(len(errors) - _MOST_ERRORS, "errors")
    yield from _tests(cell)
    for title, command in next_commands(cell).items():
        yield from (f"**{title}:**", code_block([command], "sh"))


def _tests(cell: CellResult) -> Iterator[str]:
    verdict_on = verdicts_in(cell)
    failed = [test for test in cell.tests if test.status == "failed"]
    failed.sort(key=lambda test: verdict_on(test) != "new")
    for test in failed[:_MOST_TESTS]:
        yield f"- {_tagged(verdict_on(test), label(test))}"
    yield from _and_more(len(failed) - _MOST_TESTS, "tests")


def _tagged(verdict: str, text: str) -> str:
    return f"**{verdict}:** {escape(text)}" if verdict else escape(text)


def _and_more(count: int, things: str) -> Iterator[str]:
    if count > 0:
        yield f"More {things} in report.html: {count}."
