"""What every report says about a cell, so that all formats use the same words."""

import math
from collections.abc import Callable, Iterator

from ci.results import CellResult, TestResult
from ci.verdict.outcome import is_partly_checked, label
from doctor.core.model import Finding
from envs.support.listing import some_of

_TOOLS = {"compiler": "", "hip": "HIP ", "cmake": "CMake "}
_SHORT_COMMIT = 12


def status(cell: CellResult) -> str:
    """For example: "passed: 4 of 7,017 sources, partly checked"."""
    return f"{cell.status}: {extent(cell)}" if extent(cell) else cell.status


def extent(cell: CellResult) -> str:
    """How much the status covers."""
    counts = cell.coverage
    parts = (
        f"{counts.compiled:,} of {counts.sources:,} sources" if counts else "",
        "partly checked" if is_partly_checked(cell) else "",
        "carried over" if cell.carried_over else "",
    )
    return ", ".join(filter(None, parts))


def notes(cell: CellResult) -> list[str]:
    """What a reader must know even of a green cell."""
    warnings = (found for found in cell.findings if found.severity == "warning")
    return [
        *([cell.reason] if cell.reason else []),
        *cell.warnings,
        *_on_the_change(cell),
        *(f"Switched off: {name} ({why})" for name, why in cell.disabled.items()),
        *(
            f"Warning, {found.id}: {found.summary}"
            for found in warnings
            if (found.subject or found.id) not in cell.disabled
        ),
        *(f"Retried after: {why}" for why in cell.retries),
        *_on_own_work(cell),
    ]


def _on_own_work(cell: CellResult) -> Iterator[str]:
    if cell.failed_targets:
        yield f"Build targets that failed: {some_of(cell.failed_targets)}"
    for step in cell.steps:
        kept = f", kept {some_of(step.files)}" if step.files else ""
        yield f"Step {step.name}: {step.status}{kept}"
    for artifact in cell.artifacts:
        yield f"Artifact: {artifact.file} ({artifact.size / 1e6:.1f} MB), {artifact.proof}"


def _on_the_change(cell: CellResult) -> Iterator[str]:
    if (counts := cell.coverage) and counts.affected:
        left = f"{counts.unchecked:,} not checked" if counts.unchecked else "all checked"
        yield f"Sources that the change affects: {counts.affected:,} ({left})"
    yield from counts.gaps if counts else ()
    if cell.uncompiled_changes:
        yield f"Changed but not compiled: {some_of(cell.uncompiled_changes)}"


def origin(cell: CellResult) -> str:
    """What was built, with which tools, and when. Empty if the result does not say."""
    edits = " with uncommitted edits" if cell.dirty else ""
    parts = (
        f"commit {cell.commit[:_SHORT_COMMIT]}{edits}" if cell.commit else "",
        f"base {cell.base_commit[:_SHORT_COMMIT]}" if cell.base_commit else "",
        *(name + cell.versions[tool] for tool, name in _TOOLS.items() if cell.versions.get(tool)),
        cell.started_at,
    )
    return ", ".join(filter(None, parts))


def notable_verdict(cell: CellResult) -> str:
    return "" if cell.verdict in (None, "unchanged") else str(cell.verdict)


def verdicts_in(cell: CellResult) -> Callable[[Finding | TestResult], str]:
    """A look-up of the verdict on each of the cell's failures."""
    verdicts = {item.what: item.verdict for item in cell.judgements}
    return lambda failure: verdicts.get(label(failure), "")


def measured(seconds: float) -> float:
    """A time that can be shown. A results file from elsewhere may hold NaN or a negative one."""
    return seconds if math.isfinite(seconds) and 0 < seconds < 1e9 else 0.0


def total_seconds(cell: CellResult) -> float:
    return sum(map(measured, cell.stage_seconds.values()))


def duration(seconds: float) -> str:
    seconds = measured(seconds)
    if seconds < 59.5:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
