"""Which CMake targets a cell builds at depth full or test."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ci.cell.choosing import selected_tests
from ci.cell.context.job import Job
from ci.cell.folder.build_folder import BuildFolder
from ci.cell.model.compile_db import Compile


@dataclass(frozen=True)
class Goals:
    names: Sequence[str]
    """As Ninja takes them."""
    compiles: Sequence[Compile]
    is_whole: bool
    """False if they are only some chosen targets or tests, which cannot be installed."""


def chosen(job: Job, folder: BuildFolder) -> Goals:
    component = folder.component
    for_tests = None
    if component.depth == "test" and selected_tests.has_filter(job.options):
        for_tests = selected_tests.goals(job, folder)
    is_installed_for_others = job.options.artifacts or any(v.chain for v in job.variants)
    is_whole = not component.named_targets and (for_tests is None or bool(is_installed_for_others))
    names = [*(_whole(folder) if is_whole else component.named_targets), *(for_tests or ())]
    if is_whole and component.depth == "test" and for_tests is None:
        names += _test_targets(job, folder)
    return Goals(names, folder.model.compiles_for(names), is_whole)


def _whole(folder: BuildFolder) -> list[str]:
    if library := library_only(folder):
        return [f"{library}/all"]
    return [
        "all",
        *(name for variant in folder.component.variants for name in variant.build_targets),
    ]


def _test_targets(job: Job, folder: BuildFolder) -> list[str]:
    tests = folder.component.recipe.test_targets
    present = list(filter(folder.model.graph.has_target, tests))
    if tests and not present:
        job.record.warnings.append(
            f"The tree has no target named {' or '.join(tests)}, "
            "so only the tests in its default target were built."
        )
    return present


def library_only(folder: BuildFolder) -> str | None:
    """The directory to build and install, where the rest of the project is not wanted."""
    component = folder.component
    library = component.recipe.library_folder
    has_option = component.required_options.keys() & set(folder.diagnosis.known_options)
    is_wanted = any(v.library for v in component.variants) or (
        component.is_dependency and not has_option
    )
    if not library or not is_wanted:
        return None
    return library if (folder.build / library / "cmake_install.cmake").exists() else None
