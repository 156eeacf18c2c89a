"""Showing a run as it goes: bars on a terminal, plain lines anywhere else."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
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


@dataclass
class Activity:
    """What a running cell is doing. Its worker writes it and the view reads it."""

    name: str
    doing: str = "starting"
    since: float = 0.0
    done: int = 0
    total: int = 0

    @property
    def seconds_left(self) -> float | None:
        if not self.done:
            return None
        return (time.monotonic() - self.since) / self.done * (self.total - self.done)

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
        activity.done = activity.total = 0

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
        bar = ProgressBar(activity.total or None, activity.done, width=14)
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
