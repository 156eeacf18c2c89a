"""The steps in the `build.ninja` that CMake wrote: what each reads, writes and runs."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

_ESCAPES = {"$$": "\1", "$ ": "\2", "$:": "\3"}
_UNESCAPE = str.maketrans("\1\2\3", "$ :")


@dataclass(eq=False)
class Edge:
    """Paths are absolute."""

    goal: str
    """The first output, as Ninja names it."""
    rule: str
    outputs: list[str]
    inputs: list[str]
    waits_for: list[str]
    """Order-only inputs, such as the generated headers that a source may include."""
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def generates(self) -> bool:
        return self.rule == "CUSTOM_COMMAND"

    @property
    def links(self) -> bool:
        return "_LINKER_" in self.rule


class BuildGraph:
    def __init__(self, build: Path) -> None:
        self.build = build
        self.edges = list(_read(build))
        self.maker = {output: edge for edge in self.edges for output in edge.outputs}
        self.readers: dict[str, list[Edge]] = defaultdict(list)
        for edge in self.edges:
            for path in edge.inputs if edge.rule != "phony" else ():
                self.readers[path].append(edge)

    def path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.build, name))

    def step_for(self, name: str) -> Edge | None:
        return self.maker.get(self.path(name))

    def has_target(self, name: str) -> bool:
        return self.path(name) in self.maker

    def generated(self) -> set[str]:
        """The files that commands other than the compiler and the linker write."""
        return {output for edge in self.edges if edge.generates for output in edge.outputs}

    def downstream(self, paths: Iterable[str]) -> set[Edge]:
        """The steps that run again when these files change."""
        found: set[Edge] = set()
        queue = list(paths)
        while queue:
            for edge in self.readers.get(queue.pop(), ()):
                if edge not in found and edge.rule != "RERUN_CMAKE":
                    found.add(edge)
                    queue += edge.outputs
        return found

    def upstream(self, names: Iterable[str]) -> set[Edge]:
        """The steps that Ninja runs to make these files or targets."""
        found: set[Edge] = set()
        queue = list(map(self.path, names))
        while queue:
            if (edge := self.maker.get(queue.pop())) and edge not in found:
                found.add(edge)
                queue += (*edge.inputs, *edge.waits_for)
        return found


def _read(build: Path) -> Iterator[Edge]:
    @cache
    def absolute(word: str) -> str:
        name = word.removeprefix("${cmake_ninja_workdir}").translate(_UNESCAPE)
        return os.path.normpath(os.path.join(build, name))

    def paths(words: str) -> list[str]:
        return [absolute(word) for word in words.rstrip("\n").split(" ") if word not in ("", "|")]

    edge = None
    with (build / "build.ninja").open(errors="surrogateescape") as lines:
        for line in lines:
            if line.startswith("build "):
                for escape, mark in _ESCAPES.items():
                    line = line.replace(escape, mark)
                outputs, _, rest = line.removeprefix("build ").partition(": ")
                rule, _, rest = rest.rstrip("\n").partition(" ")
                inputs, _, waits_for = rest.partition("||")
                goal = outputs.partition(" ")[0].translate(_UNESCAPE)
                yield (edge := Edge(goal, rule, paths(outputs), paths(inputs), paths(waits_for)))
            elif edge and line.startswith("  "):
                name, _, value = line.strip().partition(" = ")
                edge.variables[name] = value
