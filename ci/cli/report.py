"""Merge results from several machines into one results.json, junit.xml, summary.md and
report.html, with the logs. The exit code is that of `rocm-ci run` over all the cells."""

import argparse
from pathlib import Path

from ci.reports import merge, standard_output
from ci.results import RESULTS_FILE
from ci.verdict.outcome import FAIL_ON, exit_code
from envs.support.errors import UsageError

EXAMPLES = """
rocm-ci report from-agent-1 from-agent-2 --out merged
rocm-ci report downloads --plan plan.json --fail-on new
rocm-ci report rocm-ci-out --format markdown >> "$GITHUB_STEP_SUMMARY"
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="DIR", help="a results folder, or one above some")
    add("--out", type=Path, default="rocm-ci-report", metavar="DIR", help="default: %(default)s")
    add("--plan", type=Path, metavar="FILE", help="a saved plan: a cell with no result then fails")
    add_outcome_arguments(parser, fail_on="any")


def add_outcome_arguments(parser: argparse.ArgumentParser, *, fail_on: str) -> None:
    about = "new lets pre-existing failures through (default: %(default)s)"
    parser.add_argument("--fail-on", type=str.lower, choices=FAIL_ON, default=fail_on, help=about)
    about = "fail if a change is only partly checked"
    parser.add_argument("--require-coverage", action="store_true", help=about)
    parser.add_argument("--format", type=str.lower, choices=standard_output.FORMATS, default="text")


def run(args: argparse.Namespace) -> int:
    planned = merge.planned_cells(args.plan) if args.plan else []
    attempts = []
    for folder in args.folders:
        # With a plan, a machine that left nothing behind shows as its cells' failure.
        found = [] if planned and not folder.exists() else merge.attempts_in(folder, skip=args.out)
        if not found and not planned:
            raise UsageError(f"{folder}: holds no {RESULTS_FILE} with a cell in it")
        attempts += found
    cells = merge.publish(merge.merge(attempts, planned), args.out)
    standard_output.emit(cells, args.format)
    return exit_code(cells, args.fail_on, args.require_coverage)
