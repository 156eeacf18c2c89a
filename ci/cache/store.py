"""Small JSON files in the cache. One that is damaged or from another release counts as absent."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from envs import __version__
from envs.support.paths import cache_dir, write_atomically

FORMAT = 1


def area(name: str) -> Path:
    folder = cache_dir() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder.resolve()


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:12]


def fingerprint(paths: Iterable[Path | str]) -> str:
    """Changes when any of these files or folders is changed, made or removed."""
    return digest([(path, _size_and_time(path)) for path in paths])


def _size_and_time(path: Path | str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def save(path: Path, value: object) -> None:
    write_atomically(path, json.dumps({"format": FORMAT, "by": __version__, "value": value}))


def load(path: Path) -> Any:
    try:
        saved = json.loads(path.read_bytes())
        return saved["value"] if (saved["format"], saved["by"]) == (FORMAT, __version__) else None
    except (OSError, ValueError, KeyError, TypeError):
        return None
