"""List the cells that `rocm-ci run` would build with the same flags."""

import argparse
import json
import sys

from ci.cli import options
from ci.matrix.export import github_matrix, plan_to_json
from ci.run.shard_costs import with_shards
from envs.support.redaction import printable, safe

EXAMPLES = """
rocm-ci plan
rocm-ci plan --project ck --env sles-15.7,rhel-9 --rocm-version 6.4.3,7.2 --variant default,asan
rocm-ci plan --source ~/rocm-libraries --format json
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_arguments(parser)
    parser.add_argument(
        "--format", choices=("text", "json", "github"), default="text", help="default: text"
    )


def run(args: argparse.Namespace) -> int:
    request = options.request_from(args)
    settings = request.settings()
    for warning in settings.warnings:
        print(safe(f"warning: {warning}"), file=sys.stderr)
    plan = request.plan(settings)
    if args.format == "json":
        print(json.dumps(with_shards(plan_to_json(plan, settings), plan.cells, settings)))
        return 0
    options.report_dropped(plan)
    if args.format == "github":
        print(github_matrix(plan.cells, settings))
    else:
        print("".join(f"{printable(cell.id)}\n" for cell in plan.cells), end="")
    return 0
