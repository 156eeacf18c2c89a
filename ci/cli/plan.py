"""List the cells that `rocm-ci run` would build with the same flags."""

import argparse
import json
import sys
from typing import Any

from ci.cli import run_flags
from ci.matrix.export import github_matrix, plan_to_json
from ci.resources.progress import clock
from ci.run.plan_estimate import Estimate, PlanEstimate, estimate, machine_budget
from ci.run.shard_costs import with_shards
from envs.queries.capacity import size
from envs.support.errors import UsageError
from envs.support.redaction import printable, safe

EXAMPLES = """
rocm-ci plan
rocm-ci plan --project ck --env sles-15.7,rhel-9 --rocm-version 6.4.3,7.2 --variant default,asan
rocm-ci plan --source ~/rocm-libraries --format json
rocm-ci plan --source ~/MIOpen --depth full --estimate
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    run_flags.add_arguments(parser)
    parser.add_argument(
        "--format", choices=("text", "json", "github"), default="text", help="default: text"
    )
    parser.add_argument(
        "--estimate", action="store_true", help="forecast the time, memory and disk of each cell"
    )


def run(args: argparse.Namespace) -> int:
    if args.estimate and args.format == "github":
        raise UsageError("--estimate goes with --format text or json")
    request = run_flags.request_from(args)
    settings = request.settings()
    plan = request.plan(settings)
    forecast = estimate(plan.cells, settings, machine_budget(settings)) if args.estimate else None
    for warning in (*settings.warnings, *(forecast.warnings if forecast else ())):
        print(safe(f"warning: {warning}"), file=sys.stderr)
    if args.format == "json":
        document = with_shards(plan_to_json(plan, settings), plan.cells, settings)
        print(json.dumps(_with_estimate(document, forecast) if forecast else document))
        return 0
    run_flags.report_dropped(plan)
    if args.format == "github":
        print(github_matrix(plan.cells, settings))
    elif forecast:
        print(_as_text(forecast))
    else:
        print("".join(f"{printable(cell.id)}\n" for cell in plan.cells), end="")
    return 0


def _with_estimate(document: dict[str, Any], forecast: PlanEstimate) -> dict[str, Any]:
    cells = [
        {**entry, **vars(figures), "basis": forecast.basis[cell]}
        for entry, (cell, figures) in zip(document["cells"], forecast.cells.items(), strict=True)
    ]
    total = {**vars(forecast.total), "warnings": forecast.warnings}
    return {**document, "cells": cells, "estimate": total}


def _as_text(forecast: PlanEstimate) -> str:
    rows = {"Cell": ("Sources", "CPU", "Memory", "Disk", "Wall")}
    rows |= {printable(cell.id): _columns(figures) for cell, figures in forecast.cells.items()}
    rows["Together"] = _columns(forecast.total)
    width = max(map(len, rows))
    lines = [name.ljust(width) + "".join(c.rjust(10) for c in row) for name, row in rows.items()]
    alike: dict[tuple[str, ...], list[str]] = {}
    for cell, basis in forecast.basis.items():
        alike.setdefault((*basis.values(),), []).append(printable(cell.id))
    for (sources, costs, disk), names in alike.items():
        lines += ["", "Every cell" if len(alike) == 1 else ", ".join(names)]
        lines += [f"  Sources: {sources}", f"  CPU and memory: {costs}", f"  Disk: {disk}"]
    lines += ["", "This is for empty build folders and caches, and environments that are built."]
    return "\n".join(lines)


def _columns(figures: Estimate) -> tuple[str, str, str, str, str]:
    memory, disk = size(figures.peak_memory_mb << 20), size(figures.disk_mb << 20)
    cpu, wall = clock(figures.cpu_seconds), clock(figures.wall_seconds)
    return f"{figures.sources:,}", cpu, memory, disk, wall
