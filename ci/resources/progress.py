"""Showing a run as it goes: bars on a terminal, plain lines anywhere else."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from envs.support.redaction import safe

if TYPE_CHECKING:
    from rich.console import RenderableType

# CI servers end a job that stays silent, and nobody wants a line for each of 7,000 sources.
_PLAIN_LINE_SECONDS = 30


def say(text: str) -> None:
    print(safe(text), file=sys.stderr, flush=True)


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"


class Workload:
    """The CPU time that a build's compiles are expected to take, corrected as they finish."""

    def __init__(self, expected: Mapping[str, float]) -> None:
        self._pending = dict(expected)
        self._left = sum(expected.values())
        # The first compiles are often the quick ones, so the forecast keeps this much weight.
        self._weight = self._left / 5
        self._expected = self._spent = 0.0
        self._lock = threading.Lock()

    def finish(self, name: str, cpu_seconds: float | None) -> None:
        """None: the object came from a cache or another cell. It counts as having cost as expected,
        since the time left is scaled from the time so far.
        """
        with self._lock:
            expected = self._pending.pop(name, 0.0)
            self._left -= expected
            self._expected += expected
            self._spent += expected if cpu_seconds is None else cpu_seconds

    def part_done(self, steps_left: int) -> float:
        """From 0 to 1. In a warm folder, Ninja has fewer steps left than there are sources."""
        with self._lock:
            if not self._spent or not self._weight:
                return 0.0
            correction = (self._spent + self._weight) / (self._expected + self._weight)
            to_compile = min(1.0, steps_left / max(len(self._pending), 1))
            return self._spent / (self._spent + max(self._left, 0) * to_compile * correction)


@dataclass
class Activity:
    """What a running cell is doing. Its worker writes it and the view reads it."""

    name: str
    doing: str = "starting"
    since: float = 0.0
    done: int = 0
    total: int = 0
    workload: Workload | None = None

    @property
    def part_done(self) -> float:
        """By cost where that is known, since one step can take a thousand times another."""
        if self.workload:
            return self.workload.part_done(self.total - self.done)
        return self.done / self.total if self.total else 0.0

    @property
    def seconds_left(self) -> float | None:
        part = self.part_done
        return (time.monotonic() - self.since) * (1 - part) / part if part else None

    @property
    def detail(self) -> str:
        if not self.total:
            return clock(time.monotonic() - self.since)
        left = self.seconds_left
        return f"{self.done}/{self.total}" + (f", {clock(left)} left" if left else "")


class View:
    """Plain lines."""

    def __init__(self) -> None:
        self.activities: list[Activity] = []
        self.queued = 0
        self._lock = threading.Lock()
        self._last_report = time.monotonic()

    def say(self, text: str) -> None:
        with self._lock:
            say(text)

    def begin(self, activity: Activity, doing: str) -> None:
        self.restart(activity, doing)
        self.say(f"{activity.name}: {doing}")

    def restart(self, activity: Activity, doing: str) -> None:
        activity.doing, activity.since = doing, time.monotonic()
        activity.done, activity.total, activity.workload = 0, 0, None

    def tick(self) -> None:
        if time.monotonic() - self._last_report > _PLAIN_LINE_SECONDS:
            self._last_report = time.monotonic()
            for activity in list(self.activities):
                self.say(f"{activity.name}: {activity.doing} ({activity.detail})")


class LiveView(View):
    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live

        super().__init__()
        self.live = Live(console=Console(stderr=True), auto_refresh=False, transient=True)

    def say(self, text: str) -> None:
        self.live.console.print(safe(text), markup=False, highlight=False, emoji=False)

    def begin(self, activity: Activity, doing: str) -> None:
        self.restart(activity, doing)

    def tick(self) -> None:
        self.live.update(_bars(list(self.activities), self.queued), refresh=True)


def _bars(activities: Sequence[Activity], queued: int) -> RenderableType:
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 1))
    for _ in range(4):
        table.add_column(no_wrap=True)
    for activity in activities:
        bar = ProgressBar(1 if activity.total else None, activity.part_done, width=14)
        name, doing = Text(safe(activity.name)), Text(safe(activity.doing))
        table.add_row(name, doing, bar, Text(activity.detail, "dim"))
    if queued:
        table.add_row(Text(f"{queued} more to come", "dim"))
    return table


@contextmanager
def open_view() -> Iterator[View]:
    in_ci = "CI" in os.environ or "JENKINS_URL" in os.environ
    if in_ci or not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield View()
    else:
        view = LiveView()
        with view.live:
            yield view
