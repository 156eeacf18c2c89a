"""Say which failures of HEAD are new, which are pre-existing and which were fixed.

Exit 0: every failure is pre-existing. 1: one is new, or the base cannot tell.
3: only infrastructure kept cells from passing."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from ci.cli.report import add_outcome_arguments
from ci.reports import merge, standard_output
from ci.verdict.comparison import judged
from ci.verdict.outcome import exit_code
from envs.support.errors import UsageError
from envs.support.redaction import safe

EXAMPLES = """
rocm-ci compare nightly/results.json rocm-ci-out/results.json
rocm-ci compare nightly rocm-ci-out --out judged --format markdown
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("base", type=Path, metavar="BASE", help="results without the change: a file or folder")
    add("head", type=Path, metavar="HEAD", help="results with it")
    add("--out", type=Path, metavar="DIR", help="also write results and reports, with the verdicts")
    add_outcome_arguments(parser, fail_on="new")


def run(args: argparse.Namespace) -> int:
    base = {attempt.result.id: attempt.result for attempt in _read(args.base)}
    head = [
        replace(attempt, result=judged(attempt.result, base.pop(attempt.result.id, None)))
        for attempt in _read(args.head)
    ]
    for cell_id in base:
        print(safe(f"not compared: {cell_id} is only in {args.base}"), file=sys.stderr)
    cells = merge.publish(head, args.out) if args.out else [attempt.result for attempt in head]
    standard_output.emit(cells, args.format)
    return exit_code(cells, args.fail_on, args.require_coverage)


def _read(path: Path) -> list[merge.Attempt]:
    if attempts := merge.attempts_in(path):
        return merge.merge(attempts)
    raise UsageError(f"{path}: holds the result of no cell")
