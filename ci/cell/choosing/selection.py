"""What a cell asks Ninja to build at its depth."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ci.cell.choosing import shard_build, smoke
from ci.cell.choosing.goals import Goals
from ci.cell.choosing.target_groups import by_target
from ci.cell.context.job import Job
from ci.cell.folder.build_folder import BuildFolder
from ci.cell.model.compile_db import Compile

# A project of this many sources is built whole at depth smoke, which tries the linker too.
SMALL_PROJECT = 12
_MOST_COMPILED_FIRST = 64


@dataclass(frozen=True)
class Selection:
    """The first three are done in this order, and a failure in one stops the others."""

    objects: Sequence[Compile] = ()
    """Compiled, but not linked."""
    front_end: Sequence[Compile] = ()
    """Put through the compiler's front end, with no code generation."""
    targets: Sequence[str] = ()
    """Built whole."""
    is_verified: bool = False
    checks_change: bool = False
    """Whether the sources that the change affects are checked afterwards."""


def select(job: Job, folder: BuildFolder, goals: Goals) -> Selection:
    if job.only_sources is not None and folder.component.is_main:
        return _only(job, folder, goals, job.only_sources)
    if shard_build.fills_cache(job, folder):
        return Selection(shard_build.for_the_cache(job, folder, goals.compiles))
    checks_change = job.change is not None and folder.component.is_main
    return replace(_for_depth(job, folder, goals), checks_change=checks_change)


def _for_depth(job: Job, folder: BuildFolder, goals: Goals) -> Selection:
    depth = folder.component.depth
    if depth == "syntax":
        ordered = dict.fromkeys((*_one_from_each_target(folder, goals.compiles), *goals.compiles))
        return Selection(
            front_end=[c for c in ordered if shard_build.is_own(job, folder, c.source)]
        )
    if depth == "configure" or not shard_build.is_first(job):
        return Selection()
    is_small = len(folder.compiles) <= SMALL_PROJECT
    if depth == "smoke" and not is_small and (sample := smoke.choose(job, folder)):
        others = smoke.other_kinds(job, folder, goals.compiles, sample)
        return Selection(sample, others, is_verified=True)
    first = () if is_small else _one_from_each_target(folder, goals.compiles)
    return Selection(first, targets=goals.names, is_verified=True)


def _only(job: Job, folder: BuildFolder, goals: Goals, names: Sequence[str]) -> Selection:
    """Sources that have failed elsewhere. They get code generation if one had it there."""
    wanted = [item for item in folder.compiles if folder.name_of(item.source) in names]
    usual, changed = _for_depth(job, folder, goals), job.change.files if job.change else None
    if folder.component.depth == "syntax":
        return Selection(front_end=wanted)
    if usual.targets or changed is None:
        return Selection(wanted)
    had_objects = any(item in usual.objects or item.source in changed for item in wanted)
    return Selection(wanted) if had_objects else Selection(front_end=wanted)


def _one_from_each_target(folder: BuildFolder, compiles: Sequence[Compile]) -> list[Compile]:
    """Ninja may reach a program after hours, so one that cannot compile has to show earlier.

    The source of median size is taken. The smallest is often a stub that includes nothing.
    """
    own = [item for item in compiles if item.is_below(folder.component.tree.root)]
    groups = by_target(own, _MOST_COMPILED_FIRST)
    return [sorted(group, key=Compile.size)[len(group) // 2] for group in groups]
