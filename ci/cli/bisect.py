"""Find the first commit that has a cell's failure. Your checkout stays as it is.
After an interrupt, the same command goes on where it stopped.

Exit 0: the commit was found. 1: it was not. 2: bad usage. 3: infrastructure is in the way."""

import argparse
import json
import os
from dataclasses import asdict, replace
from pathlib import Path

from ci.cli import run_flags
from ci.matrix.cell import Cell
from ci.matrix.plan import Plan
from ci.source.history import merge_base, repository_of
from envs.support.errors import UsageError
from envs.support.redaction import safe

EXAMPLES = """
rocm-ci bisect --good rocm-6.2.2 --env debian-13 --gpu-targets gfx90a
rocm-ci bisect --good HEAD~200 --cell miopen/rhel-9/gfx942 --compile src/tensor.cpp --format json
"""
_NAMED_CELLS = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--good", required=True, metavar="REF", help="a commit that does not have the failure")
    add("--bad", metavar="REF", help="one that has it (default: HEAD, or the merge base of --base)")
    about = "compile only this source, relative to the project; repeatable"
    add("--compile", action="append", default=[], metavar="FILE", help=about)
    add("--fresh", action="store_true", help="do not resume an unfinished bisection")
    add("--format", type=str.lower, choices=("text", "json"), default="text")
    run_flags.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ci.bisect.bisection import Bisection, ends_of, title
    from doctor.core.schema import scrub

    request = run_flags.request_from(args)
    if not (settings := request.settings()).source.location:
        settings = replace(request, source=replace(request.source, location=Path.cwd())).settings()
    if args.bad and settings.base:
        raise UsageError("give --bad or --base, not both: with --base, the merge base is bad")
    if not (source := settings.source.folder):
        raise UsageError("bisect takes a local checkout as --source, and --bad in place of --ref")
    repository = repository_of(source, "bisect")
    bad = merge_base(repository, settings.base) if settings.base else args.bad or "HEAD"
    ends = ends_of(repository, args.good, bad)
    cell = _only_cell(request.plan(settings))
    only = {cell.id: tuple(map(os.path.normpath, args.compile))} if args.compile else {}
    # The checkout decides the default ROCm release, which must be the same for every commit.
    outline = settings.base_outline or source
    settings = replace(settings.of_the_base(), only_sources=only, base_outline=outline, shard=None)
    bisection = Bisection(cell, settings, repository, source, ends)
    code, found = bisection.run(), bisection.conclusion
    if args.format == "json":
        print(json.dumps({"schema": 1, **scrub(asdict(found))}, indent=1))
    else:
        heading = found.reason or f"The first commit with {found.failure}"
        print(safe("\n  ".join((heading, *(title(repository, c) for c in found.candidates)))))
    return code


def _only_cell(plan: Plan) -> Cell:
    run_flags.report_dropped(plan)
    if len(plan.cells) != 1:
        named = "".join(f"\n  --cell {cell.id}" for cell in plan.cells[:_NAMED_CELLS])
        raise UsageError(f"bisect needs one cell, and these flags give {len(plan.cells)}{named}")
    if plan.cells[0].recipe.bundled:
        raise UsageError(f"{plan.cells[0].project} is not built from the checkout's commits")
    return plan.cells[0]
