"""The matrix as nox sessions. They run through the same code as `rocm-ci run`."""

from __future__ import annotations

import argparse
import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import nox

from ci.cli import COMMAND_LINE, run_flags
from ci.matrix.cell import Cell, parse_cell
from ci.matrix.config import Axes, Config, load_config
from ci.matrix.plan import make_plan
from ci.matrix.recipes import DEFAULT_VARIANT
from ci.matrix.settings import Settings
from ci.results import CellResult
from ci.verdict.outcome import built_nothing, cause_of, exit_code, is_partly_checked, worst_first
from envs.support.commandline import INTERRUPTED
from envs.support.errors import ProductError, UsageError
from envs.support.redaction import safe

if TYPE_CHECKING:
    from ci.run.execution import Outcome


def register_matrix() -> None:
    """Add a session for each cell, named like `ck(sles-15.7/gfx90a)`. None runs by default."""
    try:
        _refuse_subtraction_in_keywords()
        config = load_config()
        cells = make_plan(Axes(), Settings(config=config)).cells
    except ProductError as error:
        raise SystemExit(f"rocm-ci: error: {safe(str(error))}") from None
    batch = _Batch(cells, config)
    for project in dict.fromkeys(cell.project for cell in cells):
        _register(project, [cell for cell in cells if cell.project == project], batch)


def run_matrix(session: nox.Session, argv: Sequence[str]) -> None:
    """Do what `rocm-ci run` does with these arguments, and fail the session if it fails."""
    with session.chdir(session.invoked_from):
        code = COMMAND_LINE.main(["run", *argv])
    if code == INTERRUPTED:
        raise KeyboardInterrupt
    if code:
        session.error(f"rocm-ci run exited with {code}")


def _refuse_subtraction_in_keywords() -> None:
    """nox evaluates -k as Python. There `sles-15.7` is a subtraction, which is always true."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-k", "--keywords", nargs="?")
    if name := re.search(r"\w+-\w[\w.-]*", parser.parse_known_args()[0].keywords or ""):
        raise UsageError(f"nox -k reads {name[0]} as a subtraction. Write {_as_keyword(name[0])}.")


def _as_keyword(tag: str) -> str:
    return re.sub(r"\W", "_", tag)


def _register(project: str, cells: Sequence[Cell], batch: _Batch) -> None:
    def run(session: nox.Session, cell: Cell) -> None:
        batch.report(session, cell)

    run.__doc__ = f"Build {project}. Flags of rocm-ci run follow --."
    params = [nox.param(cell, id=_label(cell), tags=_tags(cell, batch.config)) for cell in cells]
    # The cells already run in parallel. `nox -j` would give each of them the whole machine.
    knows_parallel = "allow_parallel" in inspect.signature(nox.session).parameters
    serial: dict[str, Any] = {"allow_parallel": False} if knows_parallel else {}
    register = nox.session(name=project, venv_backend="none", default=False, **serial)
    register(nox.parametrize("cell", params)(run))


def _label(cell: Cell) -> str:
    return cell.id.partition("/")[2]


def _tags(cell: Cell, config: Config) -> list[str]:
    distro = config.environments[cell.env].distro
    tags = [cell.project, cell.env, *([distro.id] if distro else [])]
    tags += [target.processor for target in cell.targets]
    tags += [name for name in cell.variant.split("+") if name != DEFAULT_VARIANT]
    tags += [f"rocm-{cell.rocm_version}"] if cell.rocm_version else []
    return list(dict.fromkeys([*tags, *map(_as_keyword, tags)]))


class _Batch:
    """The first session runs the cells of all selected sessions. Each then reports its result."""

    def __init__(self, cells: Sequence[Cell], config: Config) -> None:
        self.config = config
        self._by_session = {f"{cell.project}({_label(cell)})": cell for cell in cells}
        self._results: dict[Cell, list[CellResult]] = {}
        self._settings = Settings()

    def report(self, session: nox.Session, cell: Cell) -> None:
        if cell not in self._results:
            with _as_session_error(session), session.chdir(session.invoked_from):
                self._run([cell, *self._queued(session)], session.posargs)
        results = self._results[cell]
        if not results:
            session.skip("it is not part of this run")
        if exit_code(results, self._settings.fail_on):
            session.error(safe(cause_of(worst_first(results)[0])))
        if any(map(is_partly_checked, results)):
            complain = session.error if self._settings.require_coverage else session.warn
            complain("the change is only partly checked")
        everything = [result for group in self._results.values() for result in group]
        if self._settings.require_coverage and built_nothing(everything):
            session.error("--require-coverage: every cell was skipped")
        if skipped := [result for result in results if result.status == "skipped"]:
            session.skip(safe(skipped[0].reason))

    def _queued(self, session: nox.Session) -> Iterator[Cell]:
        # nox has no public way to ask which sessions were selected. tests/matrix/test_nox.py guards
        # this private one: on the newest nox in `nox -s tests`, on the oldest in `nox -s floors`.
        for runner, is_queued in session._runner.manifest.list_all_sessions():
            if is_queued and runner.friendly_name in self._by_session:
                yield self._by_session[runner.friendly_name]

    def _run(self, selected: Iterable[Cell], posargs: Sequence[str]) -> None:
        config = [f"--config={self.config.path}"] if self.config.path else []
        request = run_flags.parse_request([*config, *posargs])
        if request.cell_ids:
            raise UsageError("the sessions choose the cells, so --cell works only with rocm-ci run")
        settings = request.settings()
        flags = request.axes(settings.config)
        planned = {cell: _with_flags(cell, flags, settings) for cell in selected}
        cells = list(dict.fromkeys(cell for group in planned.values() for cell in group))
        results = {result.id: result for result in _execute(cells, settings).results}
        self._settings = settings
        self._results |= {
            key: [results[cell.id] for cell in planned[key] if cell.id in results]
            for key in planned
        }


def _with_flags(cell: Cell, flags: Axes, settings: Settings) -> Sequence[Cell]:
    """A flag such as --variant replaces that part of the session's cell."""
    # The sessions come from the checkout's file. With --base, the base's may lack their names.
    cell = parse_cell(cell.id, settings.config)
    version = (cell.rocm_version,) if cell.rocm_version else ()
    own = Axes((cell.project,), (cell.env,), (cell.targets,), (cell.variant,), version)
    plan = make_plan(flags.over(own), settings)
    run_flags.report_dropped(plan)
    return plan.cells


def _execute(cells: Sequence[Cell], settings: Settings) -> Outcome:
    from ci.run.execution import execute

    outcome = execute(cells, settings)
    if outcome.exit_code == INTERRUPTED:
        raise KeyboardInterrupt
    return outcome


@contextmanager
def _as_session_error(session: nox.Session) -> Iterator[None]:
    try:
        yield
    except (ProductError, OSError) as error:
        session.error(safe(str(error)))
