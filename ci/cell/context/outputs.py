"""A cell's own directory under `artifacts/` in the output folder."""

from __future__ import annotations

import shutil
from pathlib import Path

from ci.cell.context.job import Job
from ci.results import ARTIFACTS
from envs.support.paths import erase


def directory(job: Job) -> Path:
    return job.options.out.absolute() / ARTIFACTS / job.slug


def clear(job: Job) -> None:
    """What an earlier run has left must not pass for the work of this one."""
    erase(directory(job))


def is_plain_file(path: Path) -> bool:
    """A link that the build has made could lead to any file of this machine."""
    return path.is_file() and path.resolve() == path


def keep(job: Job, file: Path, name: Path | str) -> Path:
    copy = directory(job) / name
    copy.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copyfile(file, copy)


def name_in_results(job: Job, copy: Path) -> str:
    return str(copy.relative_to(job.options.out.absolute()))
