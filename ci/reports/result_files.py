"""The logs and artifacts that the results in a folder name.

A results file may come from anyone's pull request. So a log is looked for only in the folder's own
`logs/`, an artifact only in its `artifacts/`, and links are not followed.
"""

import os
import shutil
from pathlib import Path, PurePosixPath

from ci.results import ARTIFACTS, CellResult

LOGS = "logs"
_RECORDS = ("SHA256SUMS", "manifest.json")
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


def gather_artifacts(cell: CellResult, folder: Path, out: Path) -> None:
    """Copy them to `out`. One may be absent: Jenkins archives it on the agent that made it."""
    folder, out = folder.resolve(), out.resolve()
    names = [Path(item.file) for item in cell.artifacts]
    names += {name.parent / record for name in names for record in _RECORDS}
    names += (Path(name) for step in cell.steps for name in step.files)
    for name in names if folder != out else ():
        original, copy = folder / name, out / name
        is_plain = os.path.isfile(original) and original.resolve() == original
        if is_plain and name.parts[0] == ARTIFACTS and copy.parent.resolve() == copy.parent:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.unlink(missing_ok=True)
            shutil.copyfile(original, copy)
