"""How much longer a cell may go on checking its change."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from ci.cell.compiling.ninja import MOST_FAILED_STEPS
from ci.cell.context.ending import Ended

# One error settles the result. A little more time may show a new error behind an old one.
_SECONDS_AFTER_FAILURE = 20.0
_SHORTEST_USEFUL_SECONDS = 0.05


class Allowance:
    """It starts as `--budget`. Only scans, compiles and generators use it up."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.failures: list[Ended] = []
        self.is_settled = False
        """Whether a step that the change affects has failed."""

    @property
    def is_left(self) -> bool:
        return self.seconds > _SHORTEST_USEFUL_SECONDS and len(self.failures) < MOST_FAILED_STEPS

    def settle(self) -> None:
        self.is_settled = True
        self.seconds = min(self.seconds, _SECONDS_AFTER_FAILURE)

    def fail(self, failure: Ended) -> None:
        self.failures.append(failure)
        self.settle()

    @contextmanager
    def spending(self) -> Iterator[float]:
        started = time.monotonic()
        try:
            yield self.seconds
        finally:
            self.seconds -= time.monotonic() - started
