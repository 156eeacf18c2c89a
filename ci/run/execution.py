"""A whole run: the cells, their verdicts, the reports and the exit code."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ci.matrix.cell import Cell
from ci.matrix.settings import Settings
from ci.reports import write_reports
from ci.reports.closing_table import print_summary
from ci.resources.progress import say
from ci.results import CellResult, write_results
from ci.run.base_builds import judge
from ci.run.rerun import still_to_run
from ci.run.scheduler import run_cells, withdraw_reports
from ci.run.slurm.submission import Submission
from ci.source.history import changed_files, find_base, repository_of
from ci.source.trees import Sources
from ci.verdict.outcome import exit_code
from envs.support import locks
from envs.support.commandline import INTERRUPTED
from envs.support.errors import UsageError
from envs.support.process import ignoring_interrupts, termination_as_interrupt


@dataclass(frozen=True)
class Outcome:
    results: Sequence[CellResult]
    exit_code: int


def execute(cells: Sequence[Cell], settings: Settings) -> Outcome:
    if not cells:
        raise UsageError("no cell is left to run")
    with termination_as_interrupt(), ExitStack() as held:
        settings = _with_changes(settings, cells, held)
        _check_sources(cells, settings)
        held.enter_context(_own_output(settings.out))
        cells, kept = still_to_run(cells, settings) if settings.failed else (cells, [])
        if settings.executor == "slurm" and cells:
            withdraw_reports(settings.out)
            results = Submission(cells, settings).run()
        else:
            if settings.shards > 1 and not settings.shard:
                say("shards need --executor slurm or Jenkins, so each cell is built whole here")
            results = run_cells(cells, settings, kept)
        interrupted = any(result.status == "interrupted" for result in results)
        try:
            if settings.base and not interrupted:
                results = judge(cells, results, settings)
        except KeyboardInterrupt:
            interrupted = True
        finally:
            results = [*kept, *results]
            _publish(results, settings.out)
    code = exit_code(results, settings.fail_on, settings.require_coverage)
    return Outcome(results, INTERRUPTED if interrupted else code)


def _publish(results: Sequence[CellResult], out: Path) -> None:
    with ignoring_interrupts():
        try:
            write_results(out, results)
            write_reports(out, results)
        finally:
            print_summary(results, out)


def _with_changes(settings: Settings, cells: Sequence[Cell], held: ExitStack) -> Settings:
    if not settings.base:
        return settings
    source = settings.source
    if source.location and source.needs_clone:
        folders = [folder for cell in cells for folder in cell.recipe.folders]
        sources = held.enter_context(Sources(settings, say))
        source = replace(source, clone=sources.clone(str(source.location), source.ref, folders))
    if not source.folder:
        raise UsageError("--base needs --source, the checkout whose changes are to be judged")
    changed = changed_files(source.folder, settings.base)
    names = tuple(os.path.relpath(path, source.folder) for path in changed)
    commit, warnings = find_base(repository_of(source.folder), settings.base)
    settings = replace(settings, source=source, changes=names, base_commit=commit)
    return replace(settings, warnings=settings.warnings + warnings)


def _check_sources(cells: Sequence[Cell], settings: Settings) -> None:
    """Refuse a wrong folder before the last run's results are overwritten."""
    with Sources(settings, say) as sources:
        for cell in {cell.project: cell for cell in cells}.values():
            sources.check(cell.project)


@contextmanager
def _own_output(out: Path) -> Iterator[None]:
    is_new = not out.exists()
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"--out {out}: {error.strerror}") from None
    if is_new:  # it is often inside a checkout, where it must not count as a change
        (out / ".gitignore").write_text("*\n")
    with locks.Lock(out / ".lock") as lock:
        if not lock.try_acquire():
            say(f"waiting for another run that writes to {out}")
            lock.acquire()
        yield
