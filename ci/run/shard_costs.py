"""The recorded costs by which a cell is split into shards."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ci.cache import store
from ci.matrix.cell import Cell
from ci.matrix.settings import Settings
from ci.resources.recorded_costs import Cost, History
from ci.source.trees import tree_of

_COSTS_FILE = "costs.json"


def plan_entry(cell: Cell, settings: Settings) -> dict[str, Any]:
    """What a saved plan says of the cell's shards. `Split.from_plan` reads it back."""
    key = _history_key(cell, settings)
    of_full_compiles: dict[str, Any] = key | {"syntax_only": False}
    # Another target's costs, or a full compile's for a syntax check, still rank the sources.
    known = History(**key).best_known() or History(**of_full_compiles).best_known()
    costs = {name: round(cost.seconds + cost.scan_seconds, 2) for name, cost in known.items()}
    return {"id": cell.id, "shards": settings.shard_count(cell), "shard_costs": costs}


def with_shards(plan: dict[str, Any], cells: Sequence[Cell], settings: Settings) -> dict[str, Any]:
    entries = [
        entry | plan_entry(cell, settings) if settings.shard_count(cell) > 1 else entry
        for cell, entry in zip(cells, plan["cells"], strict=True)
    ]
    return plan | {"cells": entries}


def export_costs(cell: Cell, settings: Settings, out: Path) -> None:
    """Put this machine's record of the cell with its results, for machines that share no cache."""
    key = _history_key(cell, settings)
    costs = {name: vars(cost) for name, cost in History(**key).costs.items()}
    store.save(out / _COSTS_FILE, [key, costs])


def import_costs(out: Path) -> None:
    """Add what another machine exported to this one's record, so that the next plan can use it."""
    if exported := store.load(out / _COSTS_FILE):
        key, costs = exported
        History(**key).add({name: Cost(**fields) for name, fields in costs.items()})


def _history_key(cell: Cell, settings: Settings) -> dict[str, Any]:
    """The arguments of the cell's `History`, in a form that can be saved as JSON."""
    project = "ck" if settings.is_chain(cell) else cell.project
    folder = settings.source.folder or settings.config.project(project).source.folder
    root = str(tree_of(folder, project).root) if folder and project == "cmake" else None
    axes = {"env": cell.env, "target": cell.target, "variant": cell.variant}
    return {"project": project, "root": root, **axes, "syntax_only": not settings.needs_link(cell)}
