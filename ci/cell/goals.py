"""The CMake targets that a full build of a cell makes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ci.cell.compile_db import Compile
from ci.cell.folder import BuildFolder
from ci.cell.job import Job


@dataclass(frozen=True)
class Goals:
    names: Sequence[str]
    compiles: Sequence[Compile]
    """The compile steps that they need."""
    is_whole: bool = True
    """False if the user has asked for these targets and nothing else."""


def chosen(job: Job, folder: BuildFolder) -> Goals:
    names = _names(job, folder)
    return Goals(names, folder.model.compiles_for(names))


def _names(job: Job, folder: BuildFolder) -> list[str]:
    part = folder.part
    if library := library_only(folder):
        return [f"{library}/all"]
    wanted = [target for variant in part.variants for target in variant.build_targets]
    tests = part.recipe.test_targets if part.depth == "test" else ()
    present = list(filter(folder.model.graph.has_target, tests))
    if tests and not present:
        job.record.warnings.append(
            f"The tree has no target named {' or '.join(tests)}, "
            "so only the tests in its default target were built."
        )
    return ["all", *wanted, *present]


def library_only(folder: BuildFolder) -> str | None:
    """The directory to build of a dependency that has no option for leaving out the rest."""
    part = folder.part
    library = part.recipe.library_folder
    has_option = part.insists.keys() & set(folder.diagnosis.known_options)
    if not library or not part.is_dependency or has_option:
        return None
    return library if (folder.build / library / "cmake_install.cmake").exists() else None
