"""Running the long commands that build an environment, with secrets masked in their output."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from envs.build.package_progress import LoggedProgress
from envs.support.errors import InfrastructureError
from envs.support.paths import cache_dir
from envs.support.process import Children, Launch
from envs.support.redaction import MASK, safe

OnOutput = Callable[[bytes], None]

_KEPT_LINES = 400
_CAUSE = re.compile(
    r"(?i)^(#\d+ [\d.]+ )?(E:|Err:|error\b|fatal\b|dpkg: error|problem:)"
    r"|no match for|no provider of|: (Depends|Conflicts|Breaks):|NO_PUBKEY|Missing key"
    r"|No space left|connection refused|could not resolve|no such host"
)
# These only repeat that a step failed.
_ECHO = re.compile(
    r"^E: (setup failed|mmdebstrap failed)|building at STEP|failed to solve: process"
)


class BuildFailed(InfrastructureError):
    def __init__(self, message: str, output: str) -> None:
        super().__init__(message)
        self.output = output


class Build:
    """The commands that make one thing, such as an image.

    Their output goes to `on_output`. Without one it goes to a log, and progress is shown.
    """

    def __init__(self, name: str, on_output: OnOutput | None = None) -> None:
        self.name = name
        self._on_output = on_output
        self._secrets: list[str] = []
        log_name = re.sub(r"[^\w.-]", "_", name)[-100:]
        self._progress = LoggedProgress(name, cache_dir() / "logs" / f"{log_name}.log")

    def say(self, text: str) -> None:
        if self._on_output:
            self._on_output(f"{text}\n".encode())
        else:
            self._progress.say(text)

    def mask(self, secrets: Iterable[str]) -> None:
        self._secrets += secrets

    def run(
        self,
        argv: Sequence[str | Path],
        variables: Mapping[str, str] | None = None,
        *,
        action: str | None = None,
        hint: str | None = None,
    ) -> None:
        environ = {**os.environ, "LC_ALL": "C", **(variables or {})}
        self.launch(Launch(list(map(str, argv)), environ), action=action, hint=hint)

    def launch(self, launch: Launch, *, action: str | None = None, hint: str | None = None) -> None:
        """Run a command to its end, or raise BuildFailed with the lines that say why not."""
        tail: deque[str] = deque(maxlen=_KEPT_LINES)
        pending = bytearray()

        def receive(chunk: bytes) -> None:
            # Whole lines only, or a secret could be split between two chunks.
            lines, newline, pending[:] = (pending + chunk).replace(b"\r", b"\n").rpartition(b"\n")
            text = self._cleaned((lines + newline).decode(errors="replace"))
            tail.extend(filter(None, map(str.strip, text.splitlines())))
            if self._on_output and text.strip():
                self._on_output(text.encode())
            elif text.strip():
                self._progress.write(text)

        try:
            done = Children().run(launch, on_output=receive)
            receive(b"\n")
        finally:
            self._progress.clear()
        if not done.ok:
            lines = [f"cannot {action or f'build {self.name}'}:", *_causes(list(tail)), hint]
            raise BuildFailed("\n  ".join(filter(None, lines)), "\n".join(tail))

    def _cleaned(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return safe(text)


def _causes(lines: Sequence[str]) -> list[str]:
    relevant = (line for line in lines if _CAUSE.search(line) and not _ECHO.search(line))
    causes = list(dict.fromkeys(relevant))
    return [line[:400] for line in causes[:4] or lines[-4:]]
