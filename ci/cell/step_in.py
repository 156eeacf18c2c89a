"""What a person needs to go on by hand where a cell has failed: the target, and the same shell."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from ci.cache import store
from ci.cell.context.ending import Ended
from ci.cell.context.job import Job
from ci.cell.folder.build_folder import BuildFolder
from ci.cell.sandbox import environment

SETUP_FILE = "shell.json"
_FAILED_OUTPUTS = re.compile(r"FAILED: (?:\[code=\d+\] )?(.+?) *$")
# CMake keeps a target's objects in CMakeFiles/NAME.dir. A custom target makes CMakeFiles/NAME.
_TARGET = re.compile(r"(?:^|/)CMakeFiles/([^/]+?)(?:\.dir(?:/|$)|$)")


@dataclass(frozen=True)
class ShellSetup:
    """How the cell's last run entered its environment. It lies where the cell cannot write."""

    readable: Sequence[str]
    extras: Sequence[str]
    manager: str | None
    added_packages: Sequence[str]
    variables: Mapping[str, str | None]
    build: str | None
    rocm_version: str | None


def save_setup(job: Job) -> None:
    setup = ShellSetup(
        list(map(str, (*environment.readable(job), *job.options.mounts))),
        environment.extras(job),
        job.environment.profile.get("manager"),
        job.environment.added_packages,
        dict(job.record.variables),
        str(job.record.build_dir) if job.record.build_dir else None,
        job.rocm_version,
    )
    store.save(job.directories.builds.with_name(SETUP_FILE), asdict(setup))


def load_setup(workspace: Path) -> ShellSetup | None:
    return ShellSetup(**saved) if (saved := store.load(workspace / SETUP_FILE)) else None


@contextmanager
def naming_failed_targets(job: Job, folder: BuildFolder) -> Iterator[None]:
    """Around Ninja, which names only the files that it could not make."""
    mark = job.log.mark()
    try:
        yield
    except Ended:
        with job.log.path.open(errors="replace") as log:
            log.seek(mark.offset)
            outputs = [match[1] for match in map(_FAILED_OUTPUTS.match, log) if match]
        targets = (_target_of(folder, text) for text in outputs)
        job.record.failed_targets += dict.fromkeys(filter(None, targets))
        raise


def _target_of(folder: BuildFolder, outputs: str) -> str | None:
    """A generated file has no target of its own, but Ninja and --build-target take its path."""
    graph = folder.model.graph
    edges = (graph.step_for(name) for name in (outputs, *outputs.split()))
    edge = next(filter(None, edges), None)
    in_target = _TARGET.search(edge.variables.get("OBJECT_DIR", edge.goal) if edge else outputs)
    return in_target[1] if in_target else edge.goal if edge else None
