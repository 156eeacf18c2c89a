"""Build the cells of the matrix: environment, doctor, configure, build, verify, test."""

import argparse
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ci.cli import run_flags
from ci.matrix.run_options import THIS_TIME
from ci.results import RESULTS_FILE, CellResult, read_results
from ci.run.request import RunRequest
from ci.verdict.outcome import is_acceptable
from envs.support.errors import UsageError
from envs.support.redaction import MASK

EXAMPLES = """
rocm-ci run --project canary
rocm-ci run --source ~/MIOpen --env sles-15.7,ubuntu-24.04 --gpu-targets gfx90a,gfx1100
rocm-ci run --project ck --ref rocm-7.2.0 --depth full --variant fp16
rocm-ci run --source . --base origin/develop --fail-on new
rocm-ci run --failed
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    run_flags.add_arguments(parser, THIS_TIME)


def run(args: argparse.Namespace) -> int:
    from ci.run.execution import execute

    request = run_flags.request_from(args)
    settings = request.settings()
    if settings.failed:
        request = _after_last_run(request, settings.out / RESULTS_FILE)
        settings = request.settings()
    plan = request.plan(settings)
    run_flags.report_dropped(plan)
    return execute(plan.cells, settings).exit_code


def _after_last_run(request: RunRequest, results: Path) -> RunRequest:
    """Take the cells, and each flag that is not given now, from the last run."""
    if not results.exists():
        raise UsageError(f"--failed needs an earlier run, and there is no {results}")
    earlier = read_results(results)
    failed = [cell for cell in earlier if not is_acceptable(cell)] or earlier
    if not request.cell_ids and not request.typed_axes:
        request = replace(request, cell_ids=[cell.id for cell in earlier])
    request = request.over(run_flags.parse_request(_flags_of(failed)))
    typed = {f"-D {name}": value for name, value in request.options["defines"].items()}
    if masked := [f for f, v in {**typed, "--source": request.source}.items() if MASK in str(v)]:
        raise UsageError(f"results hold no secrets, so give {' and '.join(masked)} again")
    return request


def _flags_of(cells: Sequence[CellResult]) -> Sequence[str]:
    if stored := [cell.request for cell in cells if cell.request]:
        return stored[-1]
    # Older results hold only each cell's command, and that of a bundled project lacks --source.
    commands = sorted((cell.reproduce for cell in cells), key=lambda text: "--source" in text)
    try:
        return shlex.split(commands[-1])[2:] if commands else []
    except ValueError as error:
        raise UsageError(f"the last run's results hold a broken command: {error}") from None
