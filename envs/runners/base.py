"""The interface through which every check and build runs programs and reads files."""

from __future__ import annotations

import contextlib
import errno
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from envs.support.errors import UsageError
from envs.support.paths import make_scratch, remove_tree
from envs.support.process import Children, Completed, Launch

Variables = Mapping[str, str | None]
"""Changes to the environment of one process. None unsets."""

R = TypeVar("R", bound="Runner")
READ_LIMIT = 8 << 20
THROUGH_SHELL = ("/bin/sh", "-c", 'exec "$@"', "sh")
"""Put before a command, this makes a missing program exit with 127 under every engine."""
_QUERY_SECONDS = 60


@dataclass(frozen=True)
class Mount:
    """A host directory that the environment sees at the same path, so paths in logs stay true."""

    path: Path
    writable: bool = False


class Runner(ABC):
    """A system to run programs and read files on. Use it in a `with` block. It is thread-safe.

    The file methods need only a POSIX shell there. Runners that can read directly override them.
    """

    label: str
    """How messages name it: "this machine", or an environment, image or directory."""
    environ: Mapping[str, str]
    """The variables that a process gets there."""
    runs_programs = True
    is_host = False

    def __init__(self) -> None:
        self.proxies: Variables = {}
        """The variables that it needs, beyond the host's, to reach the network."""
        self._lock = threading.RLock()
        self._scratch: Path | None = None
        self.children = Children()
        self.held = contextlib.ExitStack()
        """Resources that are released when the runner is closed."""

    @abstractmethod
    def launch(self, argv: Sequence[str], variables: Variables, cwd: str | None) -> Launch:
        """The host command that starts `argv` on that system."""

    def launch_attached(self, argv: Sequence[str], cwd: str | None) -> Launch:
        """The same for a program that talks to the user's terminal."""
        return self.launch(argv, {"TERM": os.environ.get("TERM")}, cwd)

    def online(self, folder: Path) -> Runner:
        """A second runner of the same system, which has the network and may write to `folder`.

        A sandbox gets none of this one's mounts or variables, so no source or secret is exposed.
        """
        raise UsageError(f"{self.label} has no network")

    def disposable(self, mounts: Sequence[Mount]) -> Runner | None:
        """A second runner of the same system, whose programs run as root and may change any file.

        The changes never reach the image, and may be gone after each command. None if the engine
        cannot do that.
        """
        return None

    @property
    def scratch(self) -> Path:
        """A private directory with the same path inside and on the host, until it is closed."""
        with self._lock:
            self._scratch = self._scratch or make_scratch()
            return self._scratch

    def run(
        self,
        argv: Sequence[str | Path],
        *,
        variables: Variables | None = None,
        cwd: str | Path | None = None,
        timeout: float | None = None,
        on_output: Callable[[bytes], None] | None = None,
    ) -> Completed:
        """Run a program. With `on_output`, its merged output goes there and is not kept."""
        launch = self.launch(
            [str(word) for word in argv], variables or {}, str(cwd) if cwd else None
        )
        return self.children.run(launch, timeout=timeout, on_output=on_output)

    def shell(self, script: str, *arguments: str) -> Completed:
        """Run a constant script. Values go in as "$1" onwards, so that they stay text."""
        argv = ["/bin/sh", "-c", script, "sh", *arguments]
        return self.run(argv, variables={"LC_ALL": "C"}, timeout=_QUERY_SECONDS)

    def read_bytes(self, path: str, limit: int = READ_LIMIT) -> bytes:
        """Read up to `limit` bytes, or raise the OSError that says why not."""
        done = self.shell('exec head -c "$2" -- "$1"', path, str(limit))
        if not done.ok:
            reasons = (errno.EPERM, errno.EACCES, errno.EISDIR, errno.ENOTDIR)
            code = next((n for n in reasons if os.strerror(n) in done.stderr), errno.ENOENT)
            raise OSError(code, os.strerror(code), path)
        return done.stdout.encode(errors="surrogateescape")

    def read_text(self, path: str) -> str | None:
        try:
            return self.read_bytes(path).decode(errors="replace")
        except OSError:
            return None

    def glob(self, *patterns: str) -> list[str]:
        """Existing paths that match, pattern by pattern. Quote literal parts with `glob.escape`."""
        script = (
            'IFS=; for p do for f in $p; do [ -e "$f" ] && printf "%s\\0" "$f"; done; done; true'
        )
        return self.shell(script, *patterns).stdout.split("\0")[:-1]

    def exists(self, path: str) -> bool:
        return self.shell('[ -e "$1" ]', path).ok

    def is_dir(self, path: str) -> bool:
        return self.shell('[ -d "$1" ]', path).ok

    def can_read_and_write(self, path: str) -> bool:
        return self.shell('[ -r "$1" ] && [ -w "$1" ]', path).ok

    def realpath(self, path: str) -> str:
        return self.shell('exec readlink -m -- "$1"', path).stdout.removesuffix("\n") or path

    def which(self, program: str) -> str | None:
        found = self.shell('p=$(command -v -- "$1") && [ -x "$p" ] && printf %s "$p"', program)
        return found.stdout or None

    @cached_property
    def is_root(self) -> bool:
        return self.shell("id -u").stdout.strip() == "0"

    def stop(self) -> None:
        """Stop whatever runs there, from any thread. Nothing starts afterwards."""
        self.children.stop()

    def close(self) -> None:
        with self.held:
            self.stop()
        if self._scratch:
            remove_tree(self._scratch)

    def __enter__(self: R) -> R:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def with_variables(environ: Mapping[str, str], variables: Variables) -> dict[str, str]:
    merged = {**environ, **variables}
    return {name: value for name, value in merged.items() if value is not None}
