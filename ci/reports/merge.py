"""Results from several machines and attempts, merged into one set."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ci.reports import write_reports
from ci.reports.result_files import LOGS, gather_artifacts, log_in
from ci.reports.shard_results import combined
from ci.results import RESULTS_FILE, CellResult, read_results, write_results
from ci.verdict.outcome import cause_of, is_old_failure, was_cut_short
from doctor.core.causes import finding
from envs.support.datafile import read_json
from envs.support.errors import UsageError
from envs.support.table import Table


@dataclass(frozen=True)
class Attempt:
    result: CellResult
    log: Path | None = None
    """Where its log is on this machine."""
    shard_logs: tuple[Path, ...] = ()


def attempts_in(path: Path, *, skip: Path | None = None) -> list[Attempt]:
    """The results in a file, in a results folder, or in the results folders below a folder.

    The search leaves out `skip`, so that an earlier merge is not read as a machine's results.
    """
    files = _results_files(path, skip and skip.resolve()) if path.is_dir() else [path]
    return [
        Attempt(cell, log_in(file.parent, cell)) for file in files for cell in read_results(file)
    ]


def _results_files(folder: Path, skip: Path | None) -> list[Path]:
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if Path(parent, name).resolve() != skip)
        if RESULTS_FILE in names:
            folders.clear()
            found.append(Path(parent, RESULTS_FILE))
    for file in found:
        if file.is_symlink() or not file.is_file():
            raise UsageError(f"{file}: a link or a device, not a results file")
    return found


def planned_cells(path: Path) -> list[CellResult]:
    """The cells of a saved `rocm-ci plan --format json|github`, as if none had reported."""
    plan = Table(read_json(path), str(path))
    key = "include" if "include" in plan else "cells"
    plan.require(key, list)
    return [lost(_placeholder(cell), "No result came back.") for cell in plan.tables(key)]


def _placeholder(planned: Table) -> CellResult:
    """A cell that has not run, from its entry in a plan."""
    return CellResult(
        id=planned.require("id", str),
        project=planned.require("project", str),
        env=planned.require("env", str),
        target=planned.require("target", str),
        variant=planned.get("variant", str, "default"),
        rocm_version=planned.optional("rocm_version", str),
        depth=planned.get("depth", str, ""),  # an older plan does not say
        status="interrupted",
    )


def lost(cell: CellResult, summary: str) -> CellResult:
    return replace(cell, status="failed", findings=(finding("ci.agent-lost", summary),))


def merge(attempts: Sequence[Attempt], planned: Sequence[CellResult] = ()) -> list[Attempt]:
    """One result for each cell, in the plan's order. A missing one is taken from the plan."""
    _refuse_mixture([attempt.result for attempt in attempts], planned)
    by_cell: dict[str, list[Attempt]] = {cell.id: [] for cell in planned}
    for attempt in attempts:
        by_cell.setdefault(attempt.result.id, []).append(attempt)
    missing = {cell.id: Attempt(cell) for cell in planned}
    return [_of_cell(tried) if tried else missing[name] for name, tried in by_cell.items()]


def _refuse_mixture(results: Sequence[CellResult], planned: Sequence[CellResult]) -> None:
    """Otherwise a pass of another commit, or at a lesser depth, would count for this run."""
    planned_depths = {cell.id: cell.depth for cell in planned if cell.depth}
    started = [cell for cell in results if cell.stage]
    for cell in started:
        if (depth := planned_depths.get(cell.id, cell.depth)) != cell.depth:
            raise UsageError(f"{cell.id} ran at depth {cell.depth}, but the plan says {depth}")
    # A result that `--failed` has carried over is marked, and never passes once it is outdated.
    built = [cell for cell in started if not cell.carried_over]
    first_of_project: dict[str, CellResult] = {}
    for cell in built:
        if cell.depth != built[0].depth:
            raise _mixed("depth", (built[0].id, built[0].depth), (cell.id, cell.depth))
        first = first_of_project.setdefault(cell.project, cell) if cell.commit else cell
        if cell.commit != first.commit:
            raise _mixed("commit", (first.id, first.commit), (cell.id, cell.commit))


def _mixed(what: str, *cells: tuple[str, str | None]) -> UsageError:
    found = " and ".join(f"{cell_id} has {what} {value}" for cell_id, value in cells)
    return UsageError(f"results of different {what}s cannot be merged: {found}")


def _of_cell(attempts: Sequence[Attempt]) -> Attempt:
    by_shard: dict[tuple[int, int] | None, list[Attempt]] = {}
    for attempt in attempts:
        shard = attempt.result.shard
        by_shard.setdefault((shard.number, shard.of) if shard else None, []).append(attempt)
    parts = [_deciding(tried) for tried in by_shard.values()]
    result = combined([part.result for part in parts])
    log = next(part.log for part in parts if part.result.log == result.log)
    return Attempt(result, log, tuple(part.log for part in parts if part.log))


def _deciding(attempts: Sequence[Attempt]) -> Attempt:
    """A retry supersedes an attempt that was cut short, but a pass never hides a failure."""
    chosen = max(reversed(attempts), key=lambda attempt: _weight(attempt.result))
    others = [attempt.result for attempt in attempts if attempt is not chosen]
    given_up = [why for other in filter(was_cut_short, others) for why in _history(other)]
    reason = chosen.result.reason
    if chosen.result.is_red and any(other.status == "passed" for other in others):
        reason = f"{reason} Another run of this cell passed.".strip()
    retries = (*given_up, *chosen.result.retries)
    return Attempt(replace(chosen.result, retries=retries, reason=reason), chosen.log)


def _weight(cell: CellResult) -> tuple[bool, ...]:
    ran = not was_cut_short(cell)
    is_not_old = cell.is_red and not is_old_failure(cell)
    return (ran, ran and is_not_old, ran and cell.is_red, cell.status == "passed")


def _history(cell: CellResult) -> tuple[str, ...]:
    return (*cell.retries, cause_of(cell))


def publish(attempts: Sequence[Attempt], out: Path) -> list[CellResult]:
    """Make `out` a results folder: results, logs, artifacts and reports."""
    (out / LOGS).mkdir(parents=True, exist_ok=True)
    wanted = [log for item in attempts for log in (item.log, *item.shard_logs) if log]
    logs = _gather_logs(wanted, out.absolute() / LOGS)
    for item in attempts:
        for log in filter(None, (item.log, *item.shard_logs)):
            gather_artifacts(item.result, log.parent.parent, out)
    cells = [
        replace(item.result, log=str(logs[item.log]) if item.log else None) for item in attempts
    ]
    write_results(out, cells)
    write_reports(out, cells)
    return cells


def _gather_logs(logs: Sequence[Path], folder: Path) -> Mapping[Path, Path]:
    copies = {log: folder / log.name for log in logs if log.parent.samefile(folder)}
    taken = set(copies.values())
    for log in (log for log in dict.fromkeys(logs) if log not in copies):
        stem, number = log.stem[:200], 1
        copy = folder / f"{stem}.log"
        while copy in taken:
            number += 1
            copy = folder / f"{stem}-{number}.log"
        copy.unlink(missing_ok=True)  # a link there would be written through
        copies[log] = shutil.copyfile(log, copy)
        taken.add(copy)
    return copies
