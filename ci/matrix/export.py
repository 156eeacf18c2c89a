"""A plan as JSON, for `rocm-ci plan --format json` and for CI servers."""

from typing import Any

from ci.matrix.allocation import needs
from ci.matrix.cell import Cell
from ci.matrix.plan import Plan
from ci.matrix.settings import Settings

SCHEMA = 1


def cell_to_json(cell: Cell, settings: Settings) -> dict[str, Any]:
    axes = {"project": cell.project, "env": cell.env, "target": cell.target}
    more = {"variant": cell.variant, "rocm_version": cell.rocm_version, "slug": cell.slug}
    return {"id": cell.id, **axes, **more, **vars(needs(cell, settings))}


def plan_to_json(plan: Plan, settings: Settings) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "cells": [cell_to_json(cell, settings) for cell in plan.cells],
        "dropped": [{"id": cell.id, "reason": reason} for cell, reason in plan.dropped.items()],
    }
