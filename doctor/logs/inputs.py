"""Opening what the user names: files, directories, standard input and URLs."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from doctor.logs.unpack import unpack
from envs.support.errors import UsageError

MAX_FILES = 2000
_LOG_NAME = (
    r"(?i)(.*\.(log|out|err)|(.*[-_.])?(log|output|console)\w*\.txt|log|consoleText"
    r"|CMakeConfigureLog\.yaml)(\.(gz|xz|zst|bz2))?"
)
_NOT_LOGS = ("a.out", "LastTestsFailed.log", "LastTestsDisabled.log")


def open_logs(paths: Sequence[str | Path]) -> Iterator[tuple[str, IO[bytes]]]:
    """Each log with its name, unpacked. A stream is open until the next one is asked for."""
    for typed in dict.fromkeys(map(str, paths)):
        if typed == "-":
            yield from unpack("<stdin>", sys.stdin.buffer)
        elif typed.lower().startswith(("http://", "https://")):
            from doctor.logs.jenkins import open_console

            with open_console(typed) as (name, response):
                yield from unpack(name, response)
        elif os.path.isdir(typed):
            for path in _logs_under(typed):
                yield from _open_file(path, among_others=True)
        else:
            yield from _open_file(typed, among_others=False)


def _open_file(path: str, *, among_others: bool) -> Iterator[tuple[str, IO[bytes]]]:
    try:
        file = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    with file:
        yield from unpack(path, file, skip_binary=among_others)


def _logs_under(top: str) -> list[str]:
    """The logs in a build directory, newest first, since the last run matters most."""
    found: list[str] = []
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        logs = (name for name in names if re.fullmatch(_LOG_NAME, name) and name not in _NOT_LOGS)
        found += filter(os.path.isfile, (os.path.join(folder, name) for name in logs))
        if len(found) > MAX_FILES:
            raise UsageError(f"{top}: more than {MAX_FILES} logs. Name the ones to read.")
    if not found:
        raise UsageError(
            f"{top}: no logs (*.log, *.out, *.err) in this directory. Make and Ninja keep none: "
            "save one with `cmake --build . 2>&1 | tee build.log`."
        )
    return sorted(found, key=lambda path: (-os.path.getmtime(path), path))
