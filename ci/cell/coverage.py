"""Which of the files changed since the base the compiler has really seen."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence

from ci.cell.changes import changed_sources
from ci.cell.compile_db import Compile, ninja_log
from ci.cell.folder import BuildFolder
from ci.cell.job import Job

_FAILED_STEP = re.compile(r"^FAILED: (?:\[code=\d+\] )?(.+?) *$", re.MULTILINE)
_ERROR = re.compile(r"^(/[^:\n]+):\d+:(?:\d+:)? error: ", re.MULTILINE)
# The headers of all of CK's objects would fill a gigabyte.
_OBJECTS_AT_ONCE = 100


class Coverage:
    """Strikes files off the cell's list of uncompiled changes."""

    def __init__(self, job: Job, folder: BuildFolder) -> None:
        self._job, self._folder = job, folder
        self._left = changed_sources(job.changes, folder.part.tree)
        self._failed: set[str] = set()
        self._gave_up = False

    def read(self, output: str) -> None:
        if self._left:
            self._failed.update(_FAILED_STEP.findall(output))
            self._gave_up |= "fatal error: " in output  # the rest of that source was never read
            self._strike(_ERROR.findall(output))

    def settle(self, compiles: Sequence[Compile], unmet_goals: Sequence[str] | None) -> None:
        if not self._left:
            return
        current = {item.output for item in compiles} & ninja_log(self._folder.build).keys()
        if unmet_goals:
            current -= self._still_to_build(unmet_goals)
        read = current if self._gave_up else current | self._failed
        self._strike(item.source for item in compiles if item.output in read)
        objects = sorted(current)
        while objects and self._left:
            batch, objects = objects[:_OBJECTS_AT_ONCE], objects[_OBJECTS_AT_ONCE:]
            headers = set(map(str.strip, self._ask("-t", "deps", *batch).splitlines()))
            self._strike(map(self._folder.real, headers))

    def _still_to_build(self, goals: Sequence[str]) -> set[str]:
        # Under its own name the file has a rule that remakes it, where a dry run would stop.
        (self._folder.build / "dry.ninja").write_text("include build.ninja\n")
        steps = self._ask("-f", "dry.ninja", "-n", *goals)
        return set(re.findall(r" Building \w+ object (.+)", steps))

    def _ask(self, *words: str) -> str:
        folder = self._folder
        return self._job.runner.run(folder.ninja(*words), variables=folder.variables).stdout

    def _strike(self, paths: Iterable[str]) -> None:
        for path in paths:
            name = self._left.pop(os.path.normpath(path), None)
            if name and self._job.record.uncompiled:
                self._job.record.uncompiled.discard(name)
