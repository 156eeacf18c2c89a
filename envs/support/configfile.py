"""Finding and opening `rocm-ci.toml`. The doctor reads only its environments from it."""

import os
from pathlib import Path

from envs.support.datafile import read_toml
from envs.support.errors import UsageError
from envs.support.table import Table

CONFIG_FILE = "rocm-ci.toml"
VERSION = 1


def find_config(named: Path | None, source: Path | None) -> Path | None:
    """The file that was named, or else that of the current directory, or else that of `source`."""
    usual = (folder / CONFIG_FILE for folder in (Path.cwd(), source) if folder)
    path = named or next(filter(os.path.exists, usual), None)
    return path.absolute() if path else None


def open_config(path: Path) -> Table:
    top = Table(read_toml(path), str(path))
    if not top.raw:
        raise UsageError(f"{path}: it is empty. To use the defaults, write: version = {VERSION}")
    top.check_version("version", VERSION)
    return top
