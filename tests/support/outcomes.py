"""Reading what a cell has done."""

from pathlib import Path


def built_targets(cell):
    objects = Path(cell["build_dir"]).rglob("*.dir/**/*.o")
    return {part.removesuffix(".dir") for o in objects for part in o.parts if part.endswith(".dir")}


def first_error(cell):
    return next(found for found in cell["findings"] if found["severity"] == "error")
