"""Finding damage in MIOpen's databases, without writing to them or taking their locks."""

import contextlib
import time
from pathlib import Path

from envs.runners.base import Runner

_SQLITE_MAGIC = b"SQLite format 3\0"
_LARGEST_COPY = 64 << 20
_SECONDS_EACH = 0.5


def damage(runner: Runner, path: str) -> str | None:
    """What is wrong with the file. None if it is intact, unreadable or being written."""
    try:
        if path.endswith(".txt"):
            return "it contains NUL bytes" if b"\0" in runner.read_bytes(path) else None
        head = runner.read_bytes(path, len(_SQLITE_MAGIC))
        if head != _SQLITE_MAGIC:  # SQLite takes an empty file for a new database
            return "it is not an SQLite database" if head else None
        if runner.exists(f"{path}-journal") or runner.exists(f"{path}-wal"):
            return None
        return _ask_sqlite(local) if (local := _on_host(runner, path)) else None
    except (OSError, ImportError):  # Python can be built without sqlite3
        return None


def _on_host(runner: Runner, path: str) -> Path | None:
    if runner.is_host:
        return Path(path).absolute()
    if len(content := runner.read_bytes(path, _LARGEST_COPY)) == _LARGEST_COPY:
        return None
    copy = runner.scratch / "database-copy"
    copy.write_bytes(content)
    return copy


def _ask_sqlite(path: Path) -> str | None:
    import sqlite3

    deadline = time.monotonic() + _SECONDS_EACH
    try:
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as db:
            db.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
            (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.OperationalError:  # out of time, or cannot be opened
        return None
    except sqlite3.DatabaseError as error:
        return str(error)
    return None if verdict == "ok" else " ".join(verdict.split())
