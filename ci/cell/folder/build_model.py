"""What a configured build consists of, and which of its sources a file can reach."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from ci.cell.folder.source_copy import SourceCopy
from ci.cell.model.build_graph import BuildGraph
from ci.cell.model.compile_db import Compile
from ci.cell.model.includes import Includes

_SEARCH_PATH = re.compile(r' -(?:I|isystem |iquote )(?:"([^"]+)"|(\S+))')


class BuildModel:
    """Paths are absolute, and as the compiler sees them."""

    def __init__(self, build: Path, copy: SourceCopy, compiles: Sequence[Compile]) -> None:
        self.build, self.copy, self.compiles = build, copy, compiles

    @cached_property
    def graph(self) -> BuildGraph:
        return BuildGraph(self.build)

    @cached_property
    def includes(self) -> Includes:
        includes = self.new_includes()
        for item in self.compiles:
            includes.add(item.file, item.command)
        return includes

    def new_includes(self) -> Includes:
        copied = (f"{self.copy.path}/{name}" for name in self.copy.files())
        return Includes((*copied, *self.written_files(), *self._linked_headers()), self._links)

    def compiles_for(self, targets: Iterable[str]) -> list[Compile]:
        """The compile steps that Ninja runs to make these targets."""
        goals = {edge.goal for edge in self.graph.upstream(targets)}
        return [item for item in self.compiles if item.output in goals]

    def can_include(self, paths: Collection[str]) -> dict[Compile, int]:
        """The compiles that may read any of these files, with the number of #include lines between.

        `#include SOME_MACRO` is taken to name any file but a source of the build.
        """
        computed = not {item.file for item in self.compiles}.issuperset(paths)
        distances = self.includes.distances(paths, computed=computed)
        return {item: distances[item.file] for item in self.compiles if item.file in distances}

    def regenerated_by(self, paths: Collection[str]) -> set[str]:
        """The files that the build generates from these, or with a program that includes them."""
        objects = (self.graph.path(item.output) for item in self.can_include(paths))
        edges = self.graph.downstream((*paths, *objects))
        return {output for edge in edges if edge.generates for output in edge.outputs}

    def written_files(self) -> Iterator[str]:
        """The regular files that CMake and the build have made, in either directory."""
        in_source = (f"{self.copy.path}/{name}" for name in self.copy.written())
        paths = (*in_source, *_files_below(str(self.build)))
        return (path for path in paths if os.path.isfile(path) and not os.path.islink(path))

    def holds(self, path: str) -> bool:
        """False for a system header, and for a file that a link in the copy leads out to."""
        return path.startswith(f"{self.build.parent}/") and not path.startswith(self._exits)

    @cached_property
    def _links(self) -> dict[str, str]:
        """A link into the checkout counts as leading to the same path in the copy."""
        top, copy = f"{self.copy.original.top}/", f"{self.copy.path}/"
        return {
            copy + name: copy + real.removeprefix(top) if real.startswith(top) else real
            for name, real in self.copy.links().items()
        }

    @cached_property
    def _exits(self) -> tuple[str, ...]:
        """The links that lead out of the copy."""
        copy, links = f"{self.copy.path}/", self.copy.links()
        exits = (name for name, real in links.items() if not real.startswith(copy))
        return tuple(copy + n + ("/" if os.path.isdir(links[n]) else "") for n in exits)

    def _linked_headers(self) -> Iterator[str]:
        """The headers of a monorepo's other projects, which the copy only links to."""
        commands = (item.command for item in self.compiles) if self._exits else ()
        named = {
            quoted or plain for text in commands for quoted, plain in _SEARCH_PATH.findall(text)
        }
        for directory in {os.path.normpath(name) for name in named}:
            if f"{directory}/".startswith(self._exits):
                yield from _files_below(directory)


def _files_below(top: str) -> Iterator[str]:
    return (f"{directory}/{name}" for directory, _, names in os.walk(top) for name in names)
