"""The actions behind `rocmMatrix`."""

import json
import os
import shlex
import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from ci import cli
from ci.cli import run_flags
from ci.jenkins import parameters, pinning
from ci.jenkins.agent_share import one_share_of
from ci.jenkins.handover import Request
from ci.matrix.allocation import needs
from ci.matrix.cell import Cell, parse_cell
from ci.matrix.export import plan_to_json
from ci.matrix.settings import Settings
from ci.matrix.shards import parse_shard
from ci.reports import merge, standard_output
from ci.results import CellResult, ShardResult
from ci.run.shard_costs import export_costs, import_costs, with_shards
from ci.source.history import find_base, repository_of
from ci.verdict.outcome import exit_code, headline, is_partly_checked
from envs.support.datafile import read_json
from envs.support.errors import ProductError, UsageError
from envs.support.redaction import safe
from envs.support.table import Table

_PLAN, _BASE = "plan.json", "base.txt"
_WITHOUT_A_BASE = (
    "Without the base, the change's own rocm-ci.toml would decide how it is checked. If git needs "
    "a login, pass credentialsId. If you trust the change, pass trustConfig: true."
)


def fetch(request: Request) -> int:
    """Fetch the planned commit and the base. No other action gets the credentials."""
    if "cell" in request.details:
        pinning.restore(request.folder / "plan")
        # Not the branch, which may have taken in this very change since the plan was made.
        base = (request.folder / "plan" / _BASE).read_text()
    else:
        base = request.options.get("base", str, os.environ.get("CHANGE_TARGET", ""))
    (request.folder / _BASE).write_text(_merge_base(request, base))
    return 0


def _merge_base(request: Request, name: str) -> str:
    """The commit at which the checkout left `name`. Empty if there is nothing to compare with."""
    if not name:
        return ""
    is_trusted = parameters.is_on(request.options, "trustConfig")
    try:
        folder = (
            run_flags.parse_request(parameters.run_flags(request, name)).settings().source.folder
        )
        if folder:
            commit, warnings = find_base(repository_of(folder), name)
            for warning in warnings:
                print(safe(f"warning: {warning}"))
            return commit
        # The workspace only supplies rocm-ci.toml. That is trusted, unless it comes from a fork.
        is_trusted |= "CHANGE_FORK" not in os.environ
        raise UsageError("the source is not one folder of the workspace")
    except ProductError as error:
        parameters.run_flags(request, "")  # if a parameter is wrong, report that instead
        if not is_trusted:
            raise type(error)(f"{error}\n{_WITHOUT_A_BASE}") from None
        print(safe(f"warning: with no base to compare with, any failure counts: {error}"))
        return ""


def _flags(request: Request) -> list[str]:
    return parameters.run_flags(request, (request.folder / _BASE).read_text())


def plan(request: Request) -> int:
    """Save the plan and the commits that it is for, and answer with a row for each cell."""
    asked = run_flags.parse_request(_flags(request))
    settings = asked.settings()
    chosen = asked.plan(settings)
    run_flags.report_dropped(chosen)
    if not chosen.cells:
        raise UsageError("rocmMatrix: the matrix has no cell that can be built")
    parameters.cells_per_agent(request.options)  # refuse a wrong value before any agent is taken
    rules = {
        "fail_on": {"fail_on": "new", **settings.config.run, **asked.options}["fail_on"],
        "require_coverage": settings.require_coverage,
    }
    folder = request.empty_folder("plan")
    saved = with_shards(plan_to_json(chosen, settings), chosen.cells, settings)
    (folder / _PLAN).write_text(json.dumps(saved | rules), "utf-8")
    shutil.copy(request.folder / _BASE, folder)
    own_sources = (settings.config.project(cell.project).source for cell in chosen.cells)
    pinning.record([settings.source, *own_sources], folder)
    request.answer(_row(request, cell, settings) for cell in chosen.cells)
    return 0


def _row(request: Request, cell: Cell, settings: Settings) -> tuple[str, ...]:
    """Matrix.groovy reads this. The label is last, since an empty field can only be there."""
    attempts, shards = str(1 + settings.retries), str(settings.shard_count(cell))
    after_shards = "link" if settings.needs_link(cell) else "merge"
    return cell.id, cell.slug, attempts, shards, after_shards, _label(request, cell, settings)


def _label(request: Request, cell: Cell, settings: Settings) -> str:
    if needs(cell, settings).gpu:
        return parameters.gpu_label(request.options, cell)
    return request.options.get("label", str, "")


def run_cell(request: Request) -> int:
    """Build a cell, or one shard of it."""
    plan_folder, out = request.folder / "plan", request.empty_folder("cell") / request.name
    cell_id, shard = request.details.require("cell", str), request.details.optional("shard", str)
    flags = [*_flags(request), *pinning.ref_flags(plan_folder), f"--cell={cell_id}", f"--out={out}"]
    # The library splits cells and retries them on another agent, and the report applies failOn.
    flags += ["--shards=1", "--retries=0", "--fail-on=any"]
    flags += [f"--shard={shard}", f"--plan={plan_folder / _PLAN}"] if shard else []
    settings = run_flags.parse_request(flags).settings()
    with _share_of_agent(request, settings) as limits:
        code = cli.main(["run", *limits, *flags])
    if shard and out.is_dir():
        export_costs(parse_cell(cell_id, settings.config), settings, out)
    return code


def _share_of_agent(request: Request, settings: Settings) -> AbstractContextManager[list[str]]:
    shares = parameters.cells_per_agent(request.options)
    if settings.jobs and not shares:  # the user has divided the machine already
        return nullcontext([])
    return one_share_of(shares or 1)


def report(request: Request) -> int:
    """Merge the results of all attempts, and answer with the build's result."""
    saved = request.folder / "incoming" / "plan" / _PLAN
    planned = merge.planned_cells(saved)
    tried = list(request.details.tables("attempts"))
    if is_aborted := request.details.get("aborted", bool, False):
        planned = [_aborted(cell) for cell in planned]
        tried = [attempt for attempt in tried if attempt.get("stashed", bool, False)]
    attempts = [found for attempt in tried for found in _results_of(request, attempt, planned)]
    out = request.empty_folder("out") / request.name
    cells = merge.publish(merge.merge(attempts, planned), out)
    standard_output.emit(cells, "text")
    request.conclude("ABORTED" if is_aborted else _result(cells, saved), headline(cells))
    return 0


def _result(cells: Sequence[CellResult], saved_plan: Path) -> str:
    rules = read_json(saved_plan)
    if exit_code(cells, rules["fail_on"], rules["require_coverage"]):
        return "FAILURE"
    is_doubtful = exit_code(cells, "any") or any(map(is_partly_checked, cells))
    return "UNSTABLE" if is_doubtful else "SUCCESS"


def _aborted(cell: CellResult) -> CellResult:
    return replace(cell, status="interrupted", findings=(), reason="the build was aborted")


def _results_of(
    request: Request, tried: Table, planned: Sequence[CellResult]
) -> list[merge.Attempt]:
    folder = request.folder / "incoming" / tried.require("stash", str)
    if folder.is_dir() and (found := merge.attempts_in(folder)):
        import_costs(folder)
        return [replace(attempt, result=_portable(attempt.result)) for attempt in found]
    cell = next(cell for cell in planned if cell.id == tried.require("cell", str))
    if shard := tried.optional("shard", str):
        cell = replace(cell, shard=ShardResult(*parse_shard(shard)))
    agent = tried.get("agent", str, "An agent")
    return [merge.Attempt(merge.lost(cell, f"{agent} gave no result. See the console log."))]


def _portable(cell: CellResult) -> CellResult:
    """Make the agent's paths relative, so that the `reproduce` command works in any checkout."""
    if not (top := cell.source):
        return cell

    def relative(words: Sequence[str]) -> tuple[str, ...]:
        return tuple(os.path.relpath(w, top) if Path(w).is_relative_to(top) else w for w in words)

    try:
        reproduce = shlex.join(relative(shlex.split(cell.reproduce)))
    except ValueError:  # masking a secret can remove a closing quote
        reproduce = cell.reproduce
    return replace(cell, reproduce=reproduce, request=relative(cell.request))
