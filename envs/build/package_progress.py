"""Showing how far an environment's build is, while the package manager's output goes to a log."""

import re
import sys
import time
from dataclasses import dataclass
from pathlib import Path

_PLAIN_LINE_SECONDS = 20
_APT_TOTAL = re.compile(r"(\d+) upgraded, (\d+) newly installed")
# apt prints one line for each package. zypper and dnf count for themselves, as in "(12/200)".
_PHASES = {
    "downloading": re.compile(r"Get:\d+ \S+ \S+ \S+ \S+ \S+ \S+ \[|Retrieving: |\(\d+/\d+\): "),
    "unpacking": re.compile(r"Unpacking "),
    "installing": re.compile(r"Setting up |\(\s*\d+/\d+\) Installing|\s*Installing +: |\[ *\d+/"),
}
_OWN_COUNT = re.compile(r"(?<![\w/.-])(\d+)/(\d+)(?![\w/.-])")
_BUILDKIT_PREFIX = re.compile(r"^#\d+ [\d.]+ ")


@dataclass
class PackageCount:
    """Follows the output of apt, dnf or zypper."""

    phase: str = ""
    done: int = 0
    total: int = 0

    def read(self, text: str) -> None:
        for line in text.splitlines():
            self._read_line(_BUILDKIT_PREFIX.sub("", line))

    def _read_line(self, line: str) -> None:
        if announced := _APT_TOTAL.match(line):
            self.phase, self.done, self.total = "", 0, int(announced[1]) + int(announced[2])
        phase = next((name for name, sign in _PHASES.items() if sign.match(line)), None)
        if phase is None:
            return
        if counted := _OWN_COUNT.search(line):
            self.phase, self.done, self.total = phase, int(counted[1]), int(counted[2])
        else:
            self.phase, self.done = phase, self.done + 1 if phase == self.phase else 1

    def __str__(self) -> str:
        of_total = f" of {self.total}" if self.done <= self.total else ""
        return f"{self.phase} package {self.done}{of_total}"


class LoggedProgress:
    """Writes the output to `log`. Standard error gets one line that says how far the build is."""

    def __init__(self, name: str, log: Path) -> None:
        self._log = log
        self._has_log = False
        self._name = name
        self._count = PackageCount()
        self._shown_at = time.monotonic()
        self._is_terminal = sys.stderr.isatty()

    def say(self, text: str) -> None:
        self.clear()
        print(text, file=sys.stderr, flush=True)

    def write(self, text: str) -> None:
        if not self._has_log:
            self._log.parent.mkdir(parents=True, exist_ok=True)
            self.say(f"  The output goes to {self._log}")
        with self._log.open("a" if self._has_log else "w", encoding="utf-8") as file:
            file.write(text)
        self._has_log = True
        self._count.read(text)
        if self._count.phase:
            self._show(f"  {self._name}: {self._count}")

    def _show(self, status: str) -> None:
        if self._is_terminal:
            print(f"\r\x1b[K{status}", end="", file=sys.stderr, flush=True)
        elif time.monotonic() - self._shown_at >= _PLAIN_LINE_SECONDS:
            self._shown_at = time.monotonic()
            self.say(status)

    def clear(self) -> None:
        if self._is_terminal and self._count.phase:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
