"""Timing commands side by side."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

DOCTOR = (sys.executable, "-m", "doctor")
ROCM_CI = (sys.executable, "-m", "ci")
_METER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("meter.py")))


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    """`x` for a ratio, `MB` or `s`."""
    at_most: float | None = None
    at_least: float | None = None
    detail: str = ""
    """The raw measurements behind the value."""

    @property
    def meets_aim(self) -> bool:
        below = self.at_most is None or self.value <= self.at_most
        return below and (self.at_least is None or self.value >= self.at_least)


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mb: float


def cost(
    argv: Sequence[str | Path],
    *,
    exit_codes: Sequence[int] = (0,),
    variables: Mapping[str, str] | None = None,
) -> Cost:
    """Run once. Any other exit code is an error, since a command that fails early looks fast."""
    with tempfile.TemporaryFile() as reading:
        # Output goes to a pipe: grep stops at the first match when it writes to /dev/null.
        done = subprocess.run(
            [*_METER, str(reading.fileno()), *map(str, argv)],
            env={**os.environ, "PYTHONDONTWRITEBYTECODE": "", **(variables or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[reading.fileno()],
            check=False,
        )
        reading.seek(0)
        exit_code, *times, kilobytes = map(float, reading.read().split() or (127, 0))
    if exit_code not in exit_codes:
        tail = done.stdout[-2000:].decode(errors="replace")
        raise RuntimeError(f"{argv} exited with {exit_code:.0f}:\n{tail}")
    return Cost(times[0], times[1], kilobytes / 1024)


def medians(*contenders: Callable[[], float], rounds: int = 5) -> list[float]:
    """Take turns, so that a change in the machine's load falls on all alike."""
    samples = [[contender() for contender in contenders] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]
