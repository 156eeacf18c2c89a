"""A plan as JSON, for `rocm-ci plan --format json` and for CI servers."""

import json
from collections.abc import Sequence
from typing import Any

from ci.matrix.allocation import needs
from ci.matrix.cell import Cell
from ci.matrix.plan import Plan
from ci.matrix.settings import Settings
from envs.support.errors import UsageError

SCHEMA = 1
_MOST_GITHUB_JOBS = 256


def cell_to_json(cell: Cell, settings: Settings) -> dict[str, Any]:
    axes = {"project": cell.project, "env": cell.env, "target": cell.target}
    more = {"variant": cell.variant, "rocm_version": cell.rocm_version, "slug": cell.slug}
    return {"id": cell.id, **axes, **more, "depth": settings.depth, **vars(needs(cell, settings))}


def plan_to_json(plan: Plan, settings: Settings) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "cells": [cell_to_json(cell, settings) for cell in plan.cells],
        "dropped": [{"id": cell.id, "reason": reason} for cell, reason in plan.dropped.items()],
    }


def github_matrix(cells: Sequence[Cell], settings: Settings) -> str:
    """One line, for a step's output. `fromJSON` of it is a job's `strategy.matrix`."""
    if not 1 <= len(cells) <= _MOST_GITHUB_JOBS:
        raise UsageError(
            f"a GitHub matrix takes 1 to {_MOST_GITHUB_JOBS} jobs, and this plan has "
            f"{len(cells)} cells. Change --project, --env or --gpu-targets."
        )
    jobs = [
        {**cell_to_json(cell, settings), "gpu_name": cell.targets[0].processor} for cell in cells
    ]
    return json.dumps({"include": jobs}, separators=(",", ":"))
