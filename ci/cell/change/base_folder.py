"""Configuring the base beside a change, to see what the change does to the build's steps."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from ci.cell.configuring.configure import run_cmake
from ci.cell.context.ending import Ended
from ci.cell.context.job import Job
from ci.cell.folder import warm
from ci.cell.folder.build_folder import BuildFolder
from ci.cell.model.build_graph import Edge
from ci.cell.model.compile_db import Compile, ninja_dependencies
from doctor.checkout.files import read_text


@dataclass(frozen=True)
class Differences:
    """How the configured build of a change differs from that of its base."""

    compiles: set[Compile] = field(default_factory=set)
    """New ones, and those with another command."""
    files: set[str] = field(default_factory=set)
    """What CMake writes differently, or writes on one side only."""
    steps: set[Edge] = field(default_factory=set)
    """Generators and links that are new, have another command or have lost an input."""


def configured_base(job: Job, head: BuildFolder) -> BuildFolder | None:
    """A twin of the folder, in which the changed files are as the base has them.

    It has the change's options and commit, so all else comes out equal. The lock of `head` covers
    it. Returns None if there is no base, or if it does not configure.
    """
    if not job.change or not job.change.base:
        return None
    top = head.component.tree.top
    paths = [path for path in map(Path, job.change.files) if path.is_relative_to(top)]
    versions = {str(path.relative_to(top)): job.change.base.copy_of(path) for path in paths}
    base = replace(head, path=Path(f"{head.path}-base"), replaced=versions)
    job.log.write("The base is configured too, to compare it with the change.")
    base.prepare(job)
    base.watch(ninja_dependencies(base.build))
    try:
        run_cmake(job, base)
    except Ended:
        return None
    return base


def differences(base: BuildFolder, head: BuildFolder) -> Differences:
    def as_in_head(text: str) -> str:
        return text.replace(str(base.path), str(head.path))

    def is_changed(edge: Edge) -> bool:
        if not (old := base.model.graph.step_for(edge.goal)):
            return True
        commands = {name: as_in_head(value) for name, value in old.variables.items()}
        inputs, old_inputs = set(edge.inputs), set(map(as_in_head, old.inputs))
        # One more object in a library is the usual effect of a new source.
        are_inputs_safe = old_inputs <= inputs if edge.links else old_inputs == inputs
        return commands != edge.variables or not are_inputs_safe

    commands = {item.output: as_in_head(item.command) for item in base.compiles}
    before = {as_in_head(path): as_in_head(text) for path, text in _written(base).items()}
    now = _written(head)
    return Differences(
        {item for item in head.compiles if commands.get(item.output) != item.command},
        {path for path in {*before, *now} if before.get(path) != now.get(path)},
        {e for e in head.model.graph.edges if (e.generates or e.links) and is_changed(e)},
    )


def _written(folder: BuildFolder) -> dict[str, str]:
    paths = filter(os.path.isfile, warm.written_by_configure(folder))
    return {path: read_text(Path(path)) for path in paths}
