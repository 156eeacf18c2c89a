"""Build the cells of the matrix: environment, doctor, configure, build, verify, test."""

import argparse
import shlex

from ci.cli import COMMAND_LINE, options
from ci.matrix.config import AXES
from ci.results import RESULTS_FILE, read_results
from ci.run import slurm
from ci.verdict.outcome import is_acceptable
from envs.support.errors import UsageError

EXAMPLES = """
rocm-ci run --project canary
rocm-ci run --source ~/MIOpen --env sles-15.7,ubuntu-24.04 --gpu-targets gfx90a,gfx1100
rocm-ci run --project ck --ref rocm-7.2.0 --depth full --variant fp16
rocm-ci run --source . --base origin/develop --fail-on new
rocm-ci run --failed
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_arguments(parser)
    add = parser.add_argument_group("this time").add_argument
    add("--failed", action="store_true", help="rerun what failed in --out, with the same flags")
    add("--fresh", action="store_true", help="start from empty build folders")
    add("--executor", choices=("local", "slurm"), default="local", help="default: local")
    slurm.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ci.run.execution import execute

    if args.failed:
        _fill_in_from_last_run(args)
    settings = options.settings_from(args)
    plan = options.plan_from(args, settings)
    options.report_dropped(plan)
    return execute(plan.cells, settings, args).exit_code


def _fill_in_from_last_run(args: argparse.Namespace) -> None:
    """Take each flag that is not given now from the command that reproduces a failed cell."""
    results = options.settings_from(args).out / RESULTS_FILE
    if not results.exists():
        raise UsageError(f"--failed needs an earlier run, and there is no {results}")
    earlier = read_results(results)
    failed = [cell for cell in earlier if not is_acceptable(cell)] or earlier
    if not args.cell and not any(getattr(args, axis) for axis in AXES):
        args.cell = [cell.id for cell in failed]
    # The command of one of our own projects leaves out the source, so another is preferred.
    commands = sorted((cell.reproduce for cell in failed), key=lambda text: "--source" in text)
    try:
        words = shlex.split(commands[-1])[2:] if commands else []
    except ValueError as error:
        raise UsageError(f"the last run's results hold a broken command: {error}") from None
    before = COMMAND_LINE.parser(["run"]).parse_args(["run", *words])
    before.cell, before.ref = None, None if args.source else before.ref
    for name, value in vars(before).items():
        if not options.is_given(getattr(args, name)):
            setattr(args, name, value)
