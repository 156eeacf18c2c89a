"""A second build folder with the tests and examples on, for a change that can reach them."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import PurePath

from ci.cell.change.affected import Affected
from ci.cell.configuring.configure import configured_folder
from ci.cell.context.job import Job
from ci.cell.folder.build_folder import BuildFolder
from ci.source.change import is_cmake_code, is_source
from doctor.checkout.cmake_cache import read_cache
from doctor.checkout.syntax import is_on

_SWITCH = re.compile(r"(\w+_)?BUILD_(\w+_)?(TEST(S|ING)?|EXAMPLES?|SAMPLES?|TUTORIALS?|PROFILER)")


def switched_off(folder: BuildFolder) -> list[str]:
    """The options that leave out tests or examples, except those that the user has set."""
    return [
        name
        for name, entry in read_cache(folder.build).items()
        if _SWITCH.fullmatch(name) and not is_on(entry.value)
        if name not in folder.component.defines
    ]


def may_be_reached(affected: Affected) -> bool:
    """Whether the change can matter to anything that this folder's options leave out."""
    folder, changed = affected.folder, affected.changed
    if affected.differences.files or any(map(is_cmake_code, changed)):
        return True
    if any(_is_in_unread_directory(affected, path) for path in changed):
        return True
    includes, built = folder.model.new_includes(), {item.file for item in folder.compiles}
    sources = (f"{folder.source}/{name}" for name in filter(is_source, folder.copy.files()))
    kernels = f"{folder.step.source}/{folder.component.recipe.kernel_folder}/"
    others = {path for path in sources if not path.startswith(kernels)} - built
    for path in others:
        includes.add(path)
    return not others.isdisjoint(includes.distances(changed, computed=False))


def _is_in_unread_directory(affected: Affected, path: str) -> bool:
    lists = (f"{directory}/CMakeLists.txt" for directory in PurePath(path).parents)
    nearest = next(filter(os.path.exists, lists), None)
    is_in_copy = nearest and affected.folder.model.holds(nearest)
    return bool(is_in_copy) and nearest not in affected.read_by_cmake


def configure(job: Job, folder: BuildFolder, options: list[str]) -> BuildFolder:
    """What the doctor finds there, or turns off, is not part of the cell's result."""
    job.log.write(f"The change may reach what {', '.join(options)} would build.")
    component = replace(
        folder.component, options={**folder.component.options, **dict.fromkeys(options, "ON")}
    )
    with job.unrecorded():
        return configured_folder(job, component)
