"""Receiving each compile command of a build from the launcher script, ci/data/launch.sh.

An environment may have no Python, so the decisions are made here and the script only runs
commands. They talk through named pipes in a folder that both can see. The build can write to that
folder, so no link in it is followed.
"""

from __future__ import annotations

import contextlib
import os
import re
import resource
import shlex
import shutil
import stat
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

SPOOL_VARIABLE = "ROCM_CI_SPOOL"
_SAFELY = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_CLOEXEC


@dataclass(frozen=True)
class Exit:
    status: int
    cpu_seconds: float


class Call:
    """One command that the build wants to run. Its launcher waits for orders."""

    def __init__(self, path: Path, folder: int, held: contextlib.ExitStack) -> None:
        self._path, self._folder = path, folder
        self._orders = held.enter_context(self._open("orders", "wb", stat.S_ISFIFO))
        self._replies = held.enter_context(self._open("replies", "rb", stat.S_ISFIFO))
        self._cpu_seconds = 0.0
        self.argv = [os.fsdecode(word) for word in self.read("argv").split(b"\0")[:-1]]

    def path(self, name: str) -> str:
        """Where a command can keep a file until the call ends."""
        return str(self._path / name)

    def read(self, name: str) -> bytes:
        with self._open(name, "rb", stat.S_ISREG) as file:
            return file.read()

    def write(self, name: str, content: bytes) -> None:
        with self._open(name, "xb", stat.S_ISREG) as file:
            file.write(content)

    def run(self, argv: Sequence[str], *, output: str | None = None) -> Exit:
        """Run a command in the launcher. It prints to the build's log, or to the file `output`."""
        redirect = f" > {shlex.quote(self.path(output))} 2>&1" if output else ""
        self._order(shlex.join(argv) + redirect)
        status, _, children = (self._replies.readline(200) for _ in range(3))
        if not status.strip().isdigit():
            raise BrokenPipeError("the launcher has ended")
        # `times` prints the user and system time of all commands so far, as in "1m2.5s 0m0.3s".
        times = re.findall(rb"(\d+)m(\d+)[.,](\d+)s", children)
        total = sum(int(m) * 60 + float(b"%s.%s" % (s, part)) for m, s, part in times)
        spent, self._cpu_seconds = total - self._cpu_seconds, total
        return Exit(int(status), spent)

    def end(self, status: int) -> None:
        self._order(f"exit {status}")

    def _order(self, line: str) -> None:
        self._orders.write(os.fsencode(line) + b"\n")
        self._orders.flush()

    def _open(self, name: str, mode: str, is_right_kind: Callable[[int], bool]) -> IO[bytes]:
        def opener(_: str, flags: int) -> int:
            flags &= ~os.O_CREAT if mode == "wb" else ~0
            return os.open(name, flags | _SAFELY, 0o666, dir_fd=self._folder)

        file = open(name, mode, opener=opener)  # noqa: SIM115
        if not is_right_kind(os.fstat(file.fileno()).st_mode):
            file.close()
            raise OSError(f"{self.path(name)} was replaced")
        os.set_blocking(file.fileno(), True)
        return file


@contextlib.contextmanager
def serving(scratch: Path, handle: Callable[[Call], int]) -> Iterator[Path]:
    """Answer each call in a thread of its own. `handle` returns the command's exit status.

    Yields the value for SPOOL_VARIABLE. The launchers must have ended before the block does.
    """
    _allow_open_files()
    server = _Server(Path(tempfile.mkdtemp(prefix="spool-", dir=scratch)), handle)
    try:
        yield server.path
    finally:
        server.close()


def _allow_open_files() -> None:
    """Each call holds four, so a large machine needs more than the usual limit of 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))


class _Server:
    def __init__(self, path: Path, handle: Callable[[Call], int]) -> None:
        self.path, self._handle = path, handle
        self._folder = os.open(path, os.O_DIRECTORY | _SAFELY)
        os.mkfifo("calls", dir_fd=self._folder)
        # Also open for writing, so that the end of one launcher is not the end of the pipe.
        self._calls = os.open("calls", os.O_RDWR | os.O_NOFOLLOW, dir_fd=self._folder)
        self._is_closed = False
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def close(self) -> None:
        self._is_closed = True
        os.write(self._calls, b"\n")
        self._listener.join()
        os.close(self._calls)
        os.close(self._folder)
        shutil.rmtree(self.path, ignore_errors=True)

    def _listen(self) -> None:
        with open(self._calls, "rb", closefd=False) as calls:
            while (name := calls.readline(100).strip()) or not self._is_closed:
                if name.isalnum():
                    folder = os.dup(self._folder)
                    work = threading.Thread(target=self._answer, args=(folder, name.decode()))
                    work.daemon = True
                    work.start()

    def _answer(self, spool: int, name: str) -> None:
        # An OSError out here means that the launcher is gone, and Ninja reports that.
        with contextlib.suppress(OSError), contextlib.ExitStack() as held:
            held.callback(os.close, spool)
            folder = os.open(name, os.O_DIRECTORY | _SAFELY, dir_fd=spool)
            held.callback(_remove, spool, name, folder)
            call, status = Call(self.path / name, folder, held), 1
            try:
                status = self._handle(call)
            finally:
                call.end(status)


def _remove(spool: int, name: str, folder: int) -> None:
    try:
        for entry in os.listdir(folder):
            os.unlink(entry, dir_fd=folder)
        os.rmdir(name, dir_fd=spool)
    finally:
        os.close(folder)
