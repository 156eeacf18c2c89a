"""Running cells as Slurm jobs."""

import argparse
import shlex
from collections.abc import Sequence

from ci.matrix.plan import Cell, Settings
from ci.results import CellResult
from envs.support.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("with --executor slurm")
    for flag, about in (
        ("--sbatch", "for every job, as in --sbatch='-p build -A ml'"),
        ("--sbatch-gpu", "added for cells that test, where {target} stands for the GPU"),
    ):
        group.add_argument(
            flag, type=_words, action="extend", default=[], metavar="OPTIONS", help=about
        )


def _words(typed: str) -> list[str]:
    try:
        return shlex.split(typed)
    except ValueError as error:
        raise UsageError(f"options for sbatch: {error} in {typed!r}") from None


def run_cells(
    cells: Sequence[Cell], settings: Settings, args: argparse.Namespace
) -> list[CellResult]:
    """Run to the end or to an interrupt, which cancels the jobs and leaves them `interrupted`."""
    from ci.run.slurm.follow import Submission

    return Submission(cells, settings, args.sbatch, args.sbatch_gpu).run()
