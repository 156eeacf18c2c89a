"""Starting processes on this machine, and stopping them with everything they started."""

import contextlib
import os
import selectors
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

GRACE_SECONDS = 2.0
NOT_FOUND, NOT_EXECUTABLE = 127, 126

_running: dict[int, int] = {}
"""Each thread that waits for a process, with the session of that process."""
_guards: "list[subprocess.Popen[bytes]]" = []


@dataclass(frozen=True)
class Launch:
    """A process as this machine starts it, with any sandbox or engine already in `argv`."""

    argv: Sequence[str]
    environ: Mapping[str, str] | None = None
    cwd: str | None = None
    after_timeout: Callable[[], object] | None = None


@dataclass(frozen=True)
class Completed:
    returncode: int
    stdout: str = ""
    stderr: str = ""
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.returncode == 0 and not self.timed_out

    @property
    def output(self) -> str:
        return self.stdout + self.stderr


class Children:
    """A set of processes that can be stopped together. Once stopped, it starts no more."""

    def __init__(self) -> None:
        self._sessions: set[int] = set()
        self._lock = threading.RLock()
        self._stopped = False

    def run(
        self,
        launch: Launch,
        *,
        timeout: float | None = None,
        on_output: Callable[[bytes], None] | None = None,
    ) -> Completed:
        """Run to the end. With `on_output`, both streams go there, merged, and are not kept."""
        try:
            process = self._start(launch, merged=on_output is not None)
        except OSError as error:
            message = f"{error.filename or launch.argv[0]}: {error.strerror}\n"
            if on_output:
                on_output(message.encode(errors="replace"))
            missing = isinstance(error, FileNotFoundError)
            return Completed(NOT_FOUND if missing else NOT_EXECUTABLE, stderr=message)
        if process is None:
            return Completed(-signal.SIGTERM)
        out: list[bytes] = []
        err: list[bytes] = []
        finished = False
        with process:
            try:
                _running[threading.get_ident()] = process.pid
                _tell_guard(process.pid)
                finished = _pump(process, on_output or out.append, err.append, timeout)
            finally:
                if not finished or process.returncode:
                    stop_sessions([process.pid])
                with self._lock:
                    self._sessions.discard(process.pid)
                _running.pop(threading.get_ident(), None)
                _tell_guard(-process.pid)
        if not finished and launch.after_timeout:
            launch.after_timeout()
        return Completed(process.returncode, _decode(out), _decode(err), timed_out=not finished)

    def _start(self, launch: Launch, *, merged: bool) -> "subprocess.Popen[bytes] | None":
        with self._lock:
            if self._stopped:
                return None
            process = subprocess.Popen(
                launch.argv,
                env=launch.environ,
                cwd=launch.cwd,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if merged else subprocess.PIPE,
                start_new_session=True,
            )
            self._sessions.add(process.pid)
            return process

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            sessions = list(self._sessions)
        stop_sessions(sessions)


def _decode(chunks: list[bytes]) -> str:
    return b"".join(chunks).decode(errors="surrogateescape")


def _pump(
    process: "subprocess.Popen[bytes]",
    on_stdout: Callable[[bytes], None],
    on_stderr: Callable[[bytes], None],
    timeout: float | None,
) -> bool:
    """Pass output on until the process ends. False means that time ran out first."""
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    with selectors.DefaultSelector() as selector:
        for pipe, sink in ((process.stdout, on_stdout), (process.stderr, on_stderr)):
            if pipe:
                selector.register(pipe, selectors.EVENT_READ, sink)
        while selector.get_map():
            if time.monotonic() > deadline:
                return False
            ready = selector.select(0.2)
            # A daemon that the process left behind, such as sccache, may hold the pipe open.
            if not ready and process.poll() is not None and not selector.select(0):
                break
            for key, _ in ready:
                if chunk := os.read(key.fd, 1 << 16):
                    key.data(chunk)
                else:
                    selector.unregister(key.fileobj)
    try:
        process.wait(None if timeout is None else max(deadline - time.monotonic(), 0.1))
    except subprocess.TimeoutExpired:
        return False
    return True


def session_members(sessions: Iterable[int]) -> list[int]:
    """The live processes of these sessions. Ninja puts each job in its own process group."""
    wanted = set(sessions)
    members = []
    for pid in filter(str.isdigit, os.listdir("/proc") if wanted else ()):
        with contextlib.suppress(OSError, ValueError), open(f"/proc/{pid}/stat", "rb") as stat:
            state, _parent, _group, session, *_ = stat.read().rpartition(b")")[2].split()
            if int(session) in wanted and state != b"Z":
                members.append(int(pid))
    return members


def stop_sessions(sessions: Sequence[int]) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        deadline = time.monotonic() + GRACE_SECONDS
        signalled: set[int] = set()
        while (members := session_members(sessions)) and time.monotonic() < deadline:
            for pid in set(members) - signalled:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, number)
            signalled.update(members)
            time.sleep(0.02)
        if not members:
            return


def stop_started_by(thread: int) -> None:
    """Stop the process that the given thread is waiting for."""
    if session := _running.get(thread):
        stop_sessions([session])


@contextlib.contextmanager
def orphan_guard() -> Iterator[None]:
    """Have a second process stop this one's children if this one gets SIGKILL."""
    argv = [sys.executable, "-I", "-S", __file__]
    silent = subprocess.DEVNULL
    with subprocess.Popen(
        argv, stdin=subprocess.PIPE, stdout=silent, stderr=silent, bufsize=0, start_new_session=True
    ) as guard:
        _guards.append(guard)
        try:
            yield
        finally:
            _guards.remove(guard)


def _tell_guard(session: int) -> None:
    """Report that a session has started, or with a negative number that it has ended."""
    for guard in _guards[:1]:
        with contextlib.suppress(OSError, ValueError):
            if guard.stdin:
                guard.stdin.write(b"%d\n" % session)


def _guard() -> None:
    sessions: set[int] = set()
    for number in map(int, sys.stdin):  # ends when the guarded process does
        sessions = sessions | {number} if number > 0 else sessions - {-number}
    stop_sessions(list(sessions))


def termination_as_interrupt() -> contextlib.AbstractContextManager[None]:
    """Let SIGTERM and SIGHUP unwind like Ctrl-C, so that one clean-up path serves all three."""
    return _handling(signal.default_int_handler, signal.SIGTERM, signal.SIGHUP)


def ignoring_interrupts() -> contextlib.AbstractContextManager[None]:
    """For a short clean-up that a second Ctrl-C must not leave half done."""
    # Unlike SIG_IGN, a handler is not inherited by the programs that the clean-up starts.
    return _handling(lambda *_: None, signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextlib.contextmanager
def _handling(handler: Callable[[int, Any], None], *numbers: int) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        numbers = ()
    previous = {
        number: signal.signal(number, handler)
        for number in numbers
        if signal.getsignal(number) != signal.SIG_IGN  # as under nohup
    }
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


def run_on_host(argv: Sequence[str], *, timeout: float | None = None) -> Completed:
    """Run one of the product's own helpers, such as git or a container engine."""
    return Children().run(Launch(argv), timeout=timeout)


if __name__ == "__main__":
    _guard()
