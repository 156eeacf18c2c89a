"""The plan as a GitHub Actions matrix."""

import json
from collections.abc import Sequence

from ci.matrix.cell import Cell
from ci.matrix.export import cell_to_json
from ci.matrix.settings import Settings
from envs.support.errors import UsageError

MOST_JOBS = 256


def matrix_json(cells: Sequence[Cell], settings: Settings) -> str:
    """One line, for a step's output. `fromJSON` of it is a job's `strategy.matrix`."""
    if not 1 <= len(cells) <= MOST_JOBS:
        raise UsageError(
            f"a GitHub matrix takes 1 to {MOST_JOBS} jobs, and this plan has {len(cells)} cells. "
            "Change --project, --env or --gpu-targets."
        )
    jobs = [
        {
            **cell_to_json(cell, settings),
            "depth": settings.depth,
            "gpu_name": cell.targets[0].processor,
        }
        for cell in cells
    ]
    return json.dumps({"include": jobs}, separators=(",", ":"))
