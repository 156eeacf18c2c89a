"""Bringing a cell's artifacts and kept files from one results folder to another.

A results file may come from anyone's pull request, so only plain files in `artifacts/` are taken.
"""

import os
import shutil
from pathlib import Path

from ci.results import ARTIFACTS, CellResult

_RECORDS = ("SHA256SUMS", "manifest.json")


def gather_artifacts(cell: CellResult, folder: Path, out: Path) -> None:
    """A file that is not there is left out: Jenkins archives them on the agent that made them."""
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
