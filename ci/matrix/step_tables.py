"""`[step.NAME]` in rocm-ci.toml: a team's own command, and when it runs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePath

from ci.matrix import values
from envs.support.errors import UsageError
from envs.support.table import Table

NO_STEP = "none"
KEYS = ("run", "after", "timeout", "keep", "gpu")
# The stages that a step can follow, each with the depth from which a cell goes through it.
_DEPTHS = {
    "environment": "configure",
    "configure": "configure",
    "build": "full",
    "verify": "full",
    "package": "full",
    "test": "test",
}


@dataclass(frozen=True)
class Step:
    name: str
    run: str
    """A script for `sh -e`."""
    after: str = "build"
    timeout: float | None = None
    keep: tuple[str, ...] = ()
    """Patterns of files, relative to the directory in which it starts."""
    gpu: bool = False
    cells: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Patterns for each axis of the matrix."""

    @property
    def depth(self) -> str:
        return _DEPTHS[self.after]


def read_step(name: str, table: Table, cells: Mapping[str, tuple[str, ...]]) -> Step:
    if not re.fullmatch(r"\w[\w.-]{0,60}", name, re.ASCII) or name == NO_STEP:
        raise UsageError(
            f"{table.where}: a step's name holds only letters, digits and . - _, "
            f"and is not {NO_STEP!r}"
        )
    if not (script := "\n".join(table.strings("run")).strip()):
        raise UsageError(f"{table.where}: run is missing. Give the command of the step.")
    for pattern in table.strings("keep"):
        parts = PurePath(pattern).parts
        if not parts or {"/", ".."} & set(parts) or any("**" in p and p != "**" for p in parts):
            raise UsageError(
                f"{table.where}: keep: {pattern!r} is not a pattern below the step's directory, "
                "such as results/**/*.log"
            )
    limit = table.value("timeout")
    try:
        timeout = None if limit is None else values.duration(str(limit))
    except UsageError as error:
        raise UsageError(f"{table.where}: timeout: {error}") from None
    after, gpu = table.choice("after", _DEPTHS, "build"), table.get("gpu", bool, False)
    return Step(name, script, after, timeout, table.strings("keep"), gpu, cells)
