"""Which steps of a configured build a change can affect."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from functools import cached_property

from ci.cell.change.base_folder import Differences, configured_base, differences
from ci.cell.choosing import kernels
from ci.cell.context.job import Job
from ci.cell.folder import warm
from ci.cell.folder.build_folder import BuildFolder
from ci.cell.model.build_graph import Edge
from ci.cell.model.compile_db import Compile
from ci.source.change import is_cmake_code

# A generated file counts as this many #include lines away from the file that it is made from.
_GENERATED_DISTANCE = 2


class Affected:
    """The text of the #include lines gives the candidates, and the compiler's scan decides.

    Paths are those of the folder's copy of the source. Without `may_configure`, a change that CMake
    can see is taken to affect everything.
    """

    def __init__(self, job: Job, folder: BuildFolder, *, may_configure: bool) -> None:
        assert job.change
        self._job, self._change, self.folder = job, job.change, folder
        self._may_configure = may_configure
        top = str(folder.component.tree.top)
        self.changed = {
            str(folder.source) + path.removeprefix(top): name
            for path, name in job.change.files.items()
            if path.startswith(f"{top}/")
        }
        """Each changed file, with its name in the change."""
        reruns = (edge for edge in folder.model.graph.edges if edge.rule == "RERUN_CMAKE")
        self._cmake_inputs = {path for edge in reruns for path in edge.inputs}
        opened = (f"{folder.source}/{name}" for name in warm.read_by_configure(folder))
        self.read_by_cmake = self._cmake_inputs.union(opened)
        self._kernels = kernels.steps(job, folder, self.changed)
        self.compiles = (*folder.compiles, *self._kernels)
        self.differences = self._compare_with_base()
        self.distances = self._candidates()
        """For each candidate, the number of #include lines that lead to a changed file."""
        self.certain = self._certain()
        """The candidates that need no scan."""

    @cached_property
    def base(self) -> BuildFolder | None:
        return configured_base(self._job, self.folder)

    @cached_property
    def other_steps(self) -> set[Edge]:
        """The generators and links that the change alters, or that read a changed file."""
        readers = self.folder.model.graph.readers
        direct = (edge for path in self._inputs for edge in readers.get(path, ()))
        return self.differences.steps | {edge for edge in direct if edge.generates or edge.links}

    def changed_among(self, scanned: Collection[str]) -> set[str]:
        """The changed and regenerated files that a source reads, going by its scan."""
        names = set(map(os.path.basename, scanned))
        suspects = {p for p in (*self._inputs, *self._regenerated) if os.path.basename(p) in names}
        wanted = set(map(os.path.basename, suspects))
        read = {os.path.realpath(p) for p in scanned if os.path.basename(p) in wanted}
        return {p for p in suspects if os.path.realpath(p) in read or not self._is_own_file(p)}

    def changed_that_may_reach(self, compiles: Iterable[Compile]) -> set[str]:
        """The same from the #include lines alone, for sources that have no scan."""
        sources, includes = {item.file for item in compiles}, self.folder.model.includes
        paths = self.changed if sources else ()
        return {p for p in paths if not sources.isdisjoint(includes.distances([p], computed=False))}

    def changed_that_cmake_uses(self) -> set[str]:
        """CMake code that has run or that a generator runs, and inputs of `configure_file`."""
        readers = self.folder.model.graph.readers
        scripts = filter(is_cmake_code, self.changed)
        used = (path for path in scripts if path in self.read_by_cmake or path in readers)
        return self._cmake_inputs.intersection(self.changed).union(used)

    def _is_own_file(self, path: str) -> bool:
        """For any other, a scanned file of the same name counts as a match.

        After a header is deleted, a source may find another of that name. In a chain, it reads the
        installed copy of a changed header.
        """
        return os.path.isfile(path) and self.folder.model.holds(path)

    def _compare_with_base(self) -> Differences:
        everything = Differences(set(self.folder.compiles))
        # git names only the link or the submodule, and not the files that now differ through it.
        is_opaque = any(os.path.islink(path) or os.path.isdir(path) for path in self.changed)
        if is_opaque or self._change.alters_options:
            return everything
        if not self._change.base or not self._is_seen_by_cmake:
            return Differences()
        return (
            differences(self.base, self.folder) if self._may_configure and self.base else everything
        )

    @cached_property
    def _is_seen_by_cmake(self) -> bool:
        return bool(self.read_by_cmake.intersection(self.changed) or self._added_or_removed)

    @cached_property
    def _added_or_removed(self) -> set[str]:
        """A glob or an if(EXISTS) can see these, even if CMake reads none of them."""
        in_copy = (p for p in self.changed if self.folder.model.holds(p))
        return {p for p in in_copy if self._change.is_added_or_removed(self.folder.real(p))}

    @cached_property
    def _inputs(self) -> set[str]:
        return {*self.changed, *self.differences.files}

    @cached_property
    def _regenerated(self) -> set[str]:
        """What the build generates differently."""
        model = self.folder.model
        objects = (model.graph.path(item.output) for item in self.differences.compiles)
        outputs = {path for edge in self.differences.steps for path in edge.outputs}
        generated = model.regenerated_by({*self._inputs, *objects, *outputs})
        return generated | (outputs & model.graph.generated())

    def _candidates(self) -> dict[Compile, int]:
        model = self.folder.model
        far = model.can_include(self._regenerated) if self._regenerated else {}
        for kernel in self._kernels:
            model.includes.add(kernel.file)
        reached = model.includes.distances(self._inputs, computed=False)
        return {
            **{item: distance + _GENERATED_DISTANCE for item, distance in far.items()},
            **dict.fromkeys(self.differences.compiles, 1),
            **model.can_include(self._inputs),
            **{kernel: reached[kernel.file] for kernel in self._kernels if kernel.file in reached},
        }

    def _certain(self) -> set[Compile]:
        model, paths = self.folder.model, self._inputs | self._regenerated
        probed = [path for path in paths if os.path.basename(path) in model.includes.probed]
        return {
            *(item for item in self.distances if item.file in paths),
            *self.differences.compiles,
            *(model.can_include(probed) if probed else ()),
        }
