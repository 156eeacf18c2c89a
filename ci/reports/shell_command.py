"""The command that opens a shell where a cell has failed."""

from __future__ import annotations

import shlex
from itertools import pairwise

from ci.matrix.recipes import recipes
from ci.results import CellResult

_SHELL_FLAGS = ("--config", "--engine", "--mount")


def shell_command(cell: CellResult) -> str | None:
    """None if the cell did not get into its environment."""
    if not cell.is_red or cell.stage in (None, "environment") or not cell.request:
        return None
    given = dict(pairwise(cell.request))
    is_own_project = cell.project in recipes() and recipes()[cell.project].bundled
    is_cloned = "--ref" in given or ":" in given.get("--source", ":")
    # Without --source, the shell takes the checkout that the cell built last.
    flags = [*_SHELL_FLAGS, *(() if is_own_project or is_cloned else ("--source",))]
    if "--source" in flags and "--trust-config" not in cell.request:
        flags.append("--base")  # a change must not define the environment of the shell either
    words = [word for pair in pairwise(cell.request) if pair[0] in flags for word in pair]
    words += ["--network"] if "--network" in cell.request else []
    words += ["--gpu"] if cell.stage == "test" else []
    return shlex.join(["rocm-ci", "env", "shell", cell.id, *words])
