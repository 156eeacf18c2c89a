"""The change that a run is to judge: the files that differ from the merge base."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ci.matrix.cell import Cell
from ci.matrix.settings import Settings
from ci.source.base_files import BaseFiles
from ci.source.history import repository_of

_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".hip", ".cl", ".s")
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tpp")


@dataclass(frozen=True)
class Change:
    files: Mapping[str, str]
    """The path of each changed file, with its name relative to the source."""
    base: BaseFiles | None = None
    """None while the base itself is built, which tries the same files."""
    alters_options: bool = False
    """Whether it gives the cell other CMake options, in rocm-ci.toml."""

    def is_added_or_removed(self, path: str) -> bool:
        return not os.path.exists(path) or bool(self.base and not self.base.copy_of(Path(path)))

    def code_below(self, directory: Path) -> set[str]:
        """The names of the files that some step should read. One that none reads is reported.

        File endings serve only for that report. What a change affects does not depend on them.
        """
        return {
            name
            for path, name in self.files.items()
            if path.startswith(f"{directory}/") and os.path.isfile(path)
            if is_source(path) or is_cmake_code(path) or path.removesuffix(".in").endswith(_HEADERS)
        }


def change_of(settings: Settings, cell: Cell) -> Change | None:
    if settings.changes is None or not (source := settings.source.folder):
        return None
    files = {os.path.normpath(f"{source}/{name}"): name for name in settings.changes}
    if not settings.base_commit:
        return Change(files)
    base = BaseFiles(repository_of(source), settings.base_commit)
    return Change(files, base, settings.alters_cmake_options(cell))


def is_source(path: str) -> bool:
    return path.endswith(_SOURCES)


def is_cmake_code(path: str) -> bool:
    return path.endswith(("CMakeLists.txt", ".cmake"))
