"""The verify stage: do the built objects hold code for the cell's targets?"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from ci.cell.choosing import kernels
from ci.cell.choosing.smoke import holds_kernel
from ci.cell.compiling.ninja import Ninja
from ci.cell.context.ending import Ended
from ci.cell.context.job import Job
from ci.cell.folder.build_folder import BuildFolder
from ci.cell.model.compile_db import Compile, ninja_log
from doctor.core.causes import finding
from doctor.core.model import Fix
from envs.support.errors import UsageError

_ENOUGH_OBJECTS = 100
_ENOUGH_KERNELS, _MOST_KERNELS_TRIED = 2, 12


def verify(job: Job, folder: BuildFolder, compiles: Sequence[Compile], *, is_whole: bool) -> None:
    """Without `is_whole`, the user has chosen the targets, which may hold host code alone."""
    recipe = folder.component.recipe
    compiles = _compile_kernels(job, folder) if recipe.kernel_folder and is_whole else compiles
    objects = [folder.build / item.output for item in compiles]
    if folder.component.config.host_only:
        job.note("host-only is set, so no object was checked for the target")
    else:
        _require_targets(job, folder, [path for path in objects if path.exists()], is_whole)
    if recipe.loads and is_whole:
        job.require([folder.build / recipe.loads, "--load"], folder.variables, folder.build)


def _compile_kernels(job: Job, folder: BuildFolder) -> list[Compile]:
    """The recipe's kernels must compile. Others stand in only where a tree has too few of them."""
    recipe, ninja = folder.component.recipe, Ninja(job, folder)
    present = sorted(filter(kernels.is_hip, kernels.steps(job, folder, ())), key=Compile.size)
    known = [item for item in present if Path(item.source).name in recipe.kernels]
    others = (item for item in present if item not in known and holds_kernel(Path(item.source)))
    failures = []
    for kernel in chain(known, islice(others, _MOST_KERNELS_TRIED)):
        try:
            ninja.run("compile", [kernel])
        except Ended as failure:
            failures.append(failure)
            if kernels.lacks_parameter(kernel, failure):
                job.log.write(f"{kernel.source} needs parameters from MIOpen, so it is left out.")
            elif kernel in known:
                raise
            else:
                job.note(f"{Path(kernel.source).name} did not compile offline")
        if len(ninja.passed) >= _ENOUGH_KERNELS and ninja.passed | ninja.failed >= set(known):
            break
    if not ninja.passed:
        no_kernel = finding("unknown", f"no HIP kernel in {recipe.kernel_folder}")
        raise failures[0] if failures else Ended("failed", no_kernel)
    return list(ninja.passed)


def _require_targets(
    job: Job, folder: BuildFolder, objects: Sequence[Path], is_whole: bool
) -> None:
    missing, with_code = set(map(str, job.cell.targets)), 0
    held: set[str] = set()
    # Objects from all over the list come first, so a large build is seldom read to its end.
    stride = len(objects) // _ENOUGH_OBJECTS + 1
    spread = (path for start in range(stride) for path in objects[start::stride])
    for count, path in enumerate(chain(spread, _linked(folder))):
        if not missing and count >= min(len(objects), _ENOUGH_OBJECTS):
            break
        job.check()
        targets = _targets_in(path)
        held |= targets
        with_code += bool(targets)
        missing = {wanted for wanted in missing if not _serves(targets, wanted)}
    has_hip_source = any(item.has_device_side for item in folder.compiles)
    if not held and not (has_hip_source and is_whole):
        job.note("what was built has no device code, so the cell says nothing of its target")
    elif missing:
        raise _no_code(sorted(missing), sorted(held), len(objects))
    else:
        job.log.write(
            f"Verified: device code for {', '.join(sorted(held))} in {with_code} object(s)."
        )


def _linked(folder: BuildFolder) -> Iterator[Path]:
    """With link-time optimisation, device code shows only in libraries and programs."""
    outputs = (folder.build / name for name in ninja_log(folder.build) if not name.endswith(".o"))
    yield from (path for path in outputs if path.suffix == "" or ".so" in path.suffixes)


def _targets_in(path: Path) -> set[str]:
    from doctor.binary.contents import held_targets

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
            "or set host-only = true if the project has none."
        )
    found = finding("targets.no-code-object", summary, subject=missing[0], fix=Fix(advice))
    return Ended("failed", found)
