"""The actions behind `rocmMatrix`."""

import json
import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ci import cli
from ci.cli import options
from ci.jenkins.request import COMMON_PARAMETERS, Request
from ci.matrix import values
from ci.matrix.cell import Cell
from ci.matrix.export import plan_to_json
from ci.matrix.needs import needs
from ci.matrix.settings import Settings
from ci.reports import merge, terminal
from ci.results import CellResult
from ci.source.history import merge_base, repository_of
from ci.verdict.outcome import exit_code, headline
from envs.support.datafile import read_json
from envs.support.errors import ProductError, UsageError
from envs.support.redaction import safe
from envs.support.table import Table

_FLAGS = {
    "project": "--project",
    "env": "--env",
    "gpuTargets": "--gpu-targets",
    "variant": "--variant",
    "rocmVersion": "--rocm-version",
    "source": "--source",
    "config": "--config",
    "depth": "--depth",
    "failOn": "--fail-on",
}
PARAMETERS = (*COMMON_PARAMETERS, *_FLAGS, "base", "retries", "gpuLabel")
_PLAN, _BASE = "plan.json", "base.txt"


def plan(request: Request) -> int:
    """Answer with each cell's id, a name for its stash, its agent label and its attempts."""
    asked = options.parse_request(_flags(request))
    settings = asked.settings()
    chosen = asked.plan(settings)
    options.report_dropped(chosen)
    if not chosen.cells:
        raise UsageError("rocmMatrix: the matrix has no cell that can be built")
    fail_on = {"fail_on": "new", **settings.config.run, **asked.options}["fail_on"]
    saved = {**plan_to_json(chosen, settings), "fail_on": fail_on}
    (request.empty_folder("plan") / _PLAN).write_text(json.dumps(saved), encoding="utf-8")
    attempts = str(1 + _retries(request, settings))
    request.answer(
        (cell.id, cell.slug, attempts, _label(request, cell, settings)) for cell in chosen.cells
    )
    return 0


def find_base(request: Request) -> int:
    """Fetch the base apart from the build, so that the build never sees the credentials."""
    found = request.folder / _BASE
    found.unlink(missing_ok=True)
    base = request.options.get("base", str, os.environ.get("CHANGE_TARGET", ""))
    source = options.parse_request(_flags(request)).settings().source.folder
    try:
        if base and not source:
            raise UsageError("the source is not one folder of the workspace")
        if base and source:
            found.write_text(merge_base(repository_of(source), base))
    except ProductError as error:
        print(safe(f"warning: with no base to compare with, any failure counts: {error}"))
    return 0


def run_cell(request: Request) -> int:
    cell, out = request.details.require("cell", str), request.empty_folder("cell")
    base = request.folder / _BASE
    against = [f"--base={base.read_text()}"] if base.exists() else []
    # A retry belongs on another agent, which is the library's to find.
    own = [f"--cell={cell}", f"--out={out}", "--retries=0", "--fail-on=any"]
    return cli.main(["run", *_flags(request), *against, *own])


def report(request: Request) -> int:
    """Merge what came back from every attempt, and answer with the build's result."""
    saved = request.folder / "incoming" / "plan" / _PLAN
    planned = merge.planned_cells(saved)
    attempts = [
        attempt
        for tried in request.details.tables("attempts")
        for attempt in _came_back(request, tried, planned)
    ]
    out = request.empty_folder("out") / request.details.require("name", str)
    cells = merge.publish(merge.merge(attempts, planned), out)
    terminal.emit(cells, "text")
    if exit_code(cells, read_json(saved)["fail_on"]):
        result = "FAILURE"
    else:
        result = "UNSTABLE" if exit_code(cells, "any") else "SUCCESS"
    request.conclude(result, headline(cells))
    return 0


def _came_back(
    request: Request, tried: Table, planned: Sequence[CellResult]
) -> list[merge.Attempt]:
    folder = request.folder / "incoming" / tried.require("stash", str)
    if folder.is_dir() and (found := merge.attempts_in(folder)):
        return [replace(attempt, result=_portable(attempt.result)) for attempt in found]
    cell = next(cell for cell in planned if cell.id == tried.require("cell", str))
    agent = tried.get("agent", str, "An agent")
    return [merge.Attempt(merge.lost(cell, f"{agent} gave no result. See the console log."))]


def _portable(cell: CellResult) -> CellResult:
    """Let the command that reproduces the cell run in any checkout, not only on that agent."""
    if not (top := cell.source):
        return cell

    def relative(words: Sequence[str]) -> tuple[str, ...]:
        return tuple(os.path.relpath(w, top) if Path(w).is_relative_to(top) else w for w in words)

    try:
        reproduce = shlex.join(relative(shlex.split(cell.reproduce)))
    except ValueError:  # masking a secret may have taken a quote with it
        reproduce = cell.reproduce
    return replace(cell, reproduce=reproduce, request=relative(cell.request))


def _flags(request: Request) -> list[str]:
    """The checkout is what gets built, unless every project has been given another source."""
    request.options.only(*PARAMETERS)
    flags = request.flags(_FLAGS)
    asked = options.parse_request(flags)
    settings = asked.settings()
    config = settings.config
    projects = asked.axes(config).projects or config.axes.projects
    all_have_one = projects and all(config.project(name).source.location for name in projects)
    if settings.source.location or all_have_one:
        return flags
    return [f"--source={Path.cwd()}", *flags]


def _retries(request: Request, settings: Settings) -> int:
    typed = request.options.raw.get("retries")
    return settings.retries if typed in (None, "") else values.retries(str(typed))


def _label(request: Request, cell: Cell, settings: Settings) -> str:
    if not needs(cell, settings).gpu:
        return request.options.get("label", str, "")
    names = [target.processor for target in cell.targets]
    any_of_them = names[0] if len(names) == 1 else f"({' || '.join(names)})"
    return request.options.get("gpuLabel", str, "{target}").replace("{target}", any_of_them)
