"""Which sources a cell had in its last run, and what it took besides compiling them."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field
from pathlib import Path

from ci.cache import store
from ci.matrix.config import Config
from ci.matrix.run_options import RunOptions
from ci.resources.recorded_costs import History


@dataclass
class Footprint:
    sources: dict[str, list[str]] = field(default_factory=dict)
    """For each depth. Those of a full build are known as soon as the cell is configured."""
    disk_bytes: dict[str, int] = field(default_factory=dict)
    """For each depth."""
    setup_seconds: float | None = None
    """Wall time of the doctor and configure stages, in the last run that had to configure."""
    folder: str = ""


class FootprintFile:
    """Options such as -D DTYPES change which sources there are, so each set has its own file."""

    def __init__(self, history: History, project: str, options: RunOptions, config: Config) -> None:
        defines = (config.defines, config.project(project).defines, options.defines)
        self._ending = f".{store.digest(defines, options.build_target)}.footprint"
        self._history, self._path = history, history.file.with_suffix(self._ending)

    def load(self) -> Footprint | None:
        return _read(self._path)

    def of_another_target(self) -> Footprint | None:
        found = filter(None, map(_read, self._history.files_of_other_targets(self._ending)))
        return max(found, key=lambda footprint: len(footprint.disk_bytes), default=None)

    def save(self, footprint: Footprint) -> None:
        with contextlib.suppress(OSError):
            store.save(self._path, vars(footprint))


def _read(path: Path) -> Footprint | None:
    saved = store.load(path)
    return Footprint(**saved) if saved else None
