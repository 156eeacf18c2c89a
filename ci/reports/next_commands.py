"""The commands that a report offers for a cell that did not pass."""

from __future__ import annotations

import shlex
from itertools import pairwise

from ci.matrix.recipes import recipes
from ci.results import CellResult
from ci.verdict.outcome import is_old_failure

_SHELL_FLAGS = ("--config", "--engine", "--mount")


def next_commands(cell: CellResult) -> dict[str, str]:
    """By their titles."""
    commands = {"Reproduce": cell.reproduce, "Step in": _shell(cell), "Bisect": _bisect(cell)}
    return {title: command for title, command in commands.items() if command}


def _builds_a_checkout(cell: CellResult) -> bool:
    """False for a bundled project, and for a source that was cloned."""
    given = dict(pairwise(cell.request))
    is_bundled = cell.project in recipes() and recipes()[cell.project].bundled
    return not is_bundled and "--ref" not in given and ":" not in given.get("--source", ":")


def _bisect(cell: CellResult) -> str | None:
    """It keeps --base, so it searches the base's history with the base's configuration."""
    if not is_old_failure(cell) or not _builds_a_checkout(cell):
        return None
    sources = (word for name in cell.failed_sources for word in ("--compile", name))
    words = ["--good", "LAST_GOOD_REF", "--cell", cell.id, *cell.request, *sources]
    return shlex.join(["rocm-ci", "bisect", *words])


def _shell(cell: CellResult) -> str | None:
    """None if the cell did not get into its environment."""
    if not cell.is_red or cell.stage in (None, "environment") or not cell.request:
        return None
    # Without --source, the shell takes the checkout that the cell built last.
    flags = [*_SHELL_FLAGS, *(["--source"] if _builds_a_checkout(cell) else [])]
    if "--source" in flags and "--trust-config" not in cell.request:
        flags.append("--base")  # a change must not define the environment of the shell either
    words = [word for pair in pairwise(cell.request) if pair[0] in flags for word in pair]
    words += ["--network"] if "--network" in cell.request else []
    words += ["--gpu"] if cell.stage == "test" else []
    return shlex.join(["rocm-ci", "env", "shell", cell.id, *words])
