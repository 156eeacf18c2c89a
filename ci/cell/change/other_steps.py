"""The affected steps other than compiles: generators, links and the installation."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence

from ci.cell.change.allowance import Allowance
from ci.cell.change.folder_check import FolderCheck
from ci.cell.choosing.selection import SMALL_PROJECT
from ci.cell.compiling.ninja import Ninja
from ci.cell.context.ending import Ended
from ci.cell.context.job import Job
from ci.cell.model.build_graph import Edge
from envs.support.listing import some_of


def run_altered(
    job: Job, check: FolderCheck, steps: Collection[Edge], allowance: Allowance
) -> Iterator[str]:
    """Run those that need only a few sources. Yields what is left unchecked, in words."""
    kinds = {
        "generators": sorted(edge.goal for edge in steps if edge.generates),
        "link steps": sorted(edge.goal for edge in steps if edge.links),
    }
    for kind, targets in kinds.items():
        if targets and not _make(job, check, targets, allowance):
            yield f"The change affects {kind} that were not run: {some_of(targets)}"


def _make(job: Job, check: FolderCheck, targets: Sequence[str], allowance: Allowance) -> bool:
    """Whether the targets were made, or have failed through the change."""
    compiles = check.folder.model.compiles_for(targets)
    if len(compiles) > SMALL_PROJECT or allowance.failures or not allowance.is_left:
        return False
    try:
        with allowance.spending() as seconds:
            check.ninja.run("compile", compiles, targets, seconds=seconds)
    except Ended as failure:
        if not failure.is_infrastructure and _fail_on_base(job, check, targets):
            return False
        allowance.fail(failure)
    return allowance.is_left


def _fail_on_base(job: Job, check: FolderCheck, targets: Iterable[str]) -> bool:
    if not (base := check.affected.base):
        return True
    old_targets = list(filter(base.model.graph.has_target, targets))
    try:
        Ninja(job, base).run("compile", (), old_targets, seconds=job.options.budget)
    except Ended:
        return True
    return False


def unlinked(check: FolderCheck, started: Collection[Edge]) -> Iterator[str]:
    """After a failed build, an error of the linker may still hide behind that of a compiler."""
    graph = check.folder.model.graph
    reached = graph.downstream(graph.path(item.output) for item in check.steps)
    reached |= check.affected.other_steps
    links = sorted(edge.goal for edge in reached.intersection(started) if edge.links)
    tried = check.ninja.linked(links) | check.ninja.other_failures if links else set()
    if left := [name for name in links if name not in tried]:
        yield f"The build stopped before it linked {some_of(left)}"


def uninstalled(check: FolderCheck) -> Iterator[str]:
    if any(path.endswith("/cmake_install.cmake") for path in check.affected.differences.files):
        yield "The change alters what is installed, which only --depth full tries"
