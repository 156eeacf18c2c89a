"""The cells' logs in a results folder.

A results file may come from anyone's pull request, so its `log` gives only a name. The file
is looked for under that name in the folder's own `logs/`, and links are not followed.
"""

import os
from pathlib import Path, PurePosixPath

from ci.results import CellResult

LOGS = "logs"
_TAIL_BYTES = 16 << 10
_TAIL_LINES = 40


def log_in(folder: Path, cell: CellResult) -> Path | None:
    path = folder / LOGS / PurePosixPath(cell.log or "").name
    is_linked = os.path.islink(path) or os.path.islink(folder / LOGS)
    return path if os.path.isfile(path) and not is_linked else None


def tail(log: Path) -> str:
    with log.open("rb") as file:
        start = file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        lines = file.read(_TAIL_BYTES).decode(errors="replace").splitlines()
    # A cut line could show the end of a secret without the start by which it is recognised.
    return "\n".join(lines[1 if start else 0 :][-_TAIL_LINES:])
