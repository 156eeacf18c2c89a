"""The verify stage: do the built objects hold code for the cell's targets?"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from ci.cell.compile_db import Compile, ninja_log
from ci.cell.folder import BuildFolder
from ci.cell.job import Ended, Job
from ci.cell.kernels import compile_kernels
from doctor.core.causes import finding
from doctor.core.model import Fix
from envs.support.errors import UsageError

_ENOUGH_OBJECTS = 100


def verify(job: Job, folder: BuildFolder, compiles: Sequence[Compile]) -> None:
    recipe = folder.part.recipe
    if recipe.kernel_folder:
        objects = compile_kernels(job, folder)
    else:
        objects = [folder.build / item.output for item in compiles]
    if folder.part.config.host_only:
        job.note("host_only is set, so no object was checked for the target")
    else:
        _require_targets(job, [path for path in objects if path.exists()], _linked(folder))
    if recipe.loads:
        job.require([folder.build / recipe.loads, "--load"], folder.variables, folder.build)


def _require_targets(job: Job, objects: Sequence[Path], linked: Iterable[Path]) -> None:
    missing, with_code = set(map(str, job.cell.targets)), 0
    held: set[str] = set()
    # An even spread comes first, so that a large build is seldom read to its end.
    stride = len(objects) // _ENOUGH_OBJECTS + 1
    spread = (path for start in range(stride) for path in objects[start::stride])
    for count, path in enumerate(chain(spread, linked)):
        if not missing and count >= min(len(objects), _ENOUGH_OBJECTS):
            break
        job.check()
        targets = _targets_in(path)
        held |= targets
        with_code += bool(targets)
        missing = {wanted for wanted in missing if not _serves(targets, wanted)}
    if missing:
        raise _no_code(sorted(missing), sorted(held), len(objects))
    job.log.write(f"Verified: device code for {', '.join(sorted(held))} in {with_code} object(s).")


def _linked(folder: BuildFolder) -> Iterator[Path]:
    """With link-time optimisation, device code shows only in libraries and programs."""
    outputs = (folder.build / name for name in ninja_log(folder.build) if not name.endswith(".o"))
    yield from (path for path in outputs if path.suffix == "" or ".so" in path.suffixes)


def _targets_in(path: Path) -> set[str]:
    from doctor.binary import held_targets

    try:
        return held_targets(path)
    except UsageError:  # bitcode, or a precompiled header
        return set()


def _serves(held: Collection[str], wanted: str) -> bool:
    """A project may add a feature to the target that it is given, but not drop one."""
    return any(set(wanted.split(":")) <= set(target.split(":")) for target in held)


def _no_code(missing: Sequence[str], held: Sequence[str], count: int) -> Ended:
    if held:
        summary = f"the built objects hold code for {', '.join(held)}, not {', '.join(missing)}"
        advice = "Have the project take its targets from GPU_TARGETS or CMAKE_HIP_ARCHITECTURES."
    else:
        summary = f"none of the {count} built objects holds device code"
        advice = (
            "Under [project.NAME] in rocm-ci.toml, add a source with a kernel to smoke, "
            "or set host_only = true if the project has none."
        )
    found = finding("targets.no-code-object", summary, subject=missing[0], fix=Fix(advice))
    return Ended("failed", found)
