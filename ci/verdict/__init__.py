"""Whose failure is it? Results beside those of the merge base, and what they mean for a run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ci.results import CellResult
from ci.source.history import changed_files
from ci.verdict.outcome import FAIL_ON, FailOn, exit_code

if TYPE_CHECKING:
    from ci.matrix.plan import Cell, Settings

__all__ = ["FAIL_ON", "FailOn", "changed_files", "exit_code", "judge"]


def judge(
    cells: Sequence[Cell], results: Sequence[CellResult], settings: Settings
) -> list[CellResult]:
    """Give each result its verdict, building the failed cells on the merge base.

    A passing cell is `fixed` if the base's result is in the cache, or with `--base-cells all`.
    """
    from ci.run.base_builds import verdicts

    return verdicts(cells, results, settings)
