"""What a cell asks Ninja to build at its depth."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ci.cell import smoke
from ci.cell.compile_db import Compile
from ci.cell.folder import BuildFolder
from ci.cell.goals import Goals
from ci.cell.job import Job
from ci.cell.target_groups import by_target

# A project of this many sources is built whole at depth smoke, which tries the linker too.
_SMALL_PROJECT = 12
_MOST_COMPILED_FIRST = 64


@dataclass(frozen=True)
class Selection:
    objects: Sequence[Compile] = ()
    """Compiled first, with no linking. If one fails, the targets are not started."""
    targets: Sequence[str] = ()
    """Built whole."""


def select(job: Job, folder: BuildFolder, goals: Goals) -> Selection:
    if len(folder.compiles) <= _SMALL_PROJECT:
        return Selection(targets=goals.names)
    if folder.part.depth == "smoke":
        sample = smoke.choose(job, folder, goals.compiles)
        return Selection(sample) if sample else Selection(targets=goals.names)
    return Selection(_one_from_each_target(folder, goals.compiles), goals.names)


def _one_from_each_target(folder: BuildFolder, compiles: Sequence[Compile]) -> list[Compile]:
    """Ninja may reach a program after hours, so one that cannot compile has to show earlier.

    The source of median size is taken. The smallest is often a stub that includes nothing.
    """
    own = [item for item in compiles if item.is_below(folder.part.tree.root)]
    groups = by_target(own, _MOST_COMPILED_FIRST)
    return [sorted(group, key=Compile.size)[len(group) // 2] for group in groups]
