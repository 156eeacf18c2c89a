"""Choosing the sample of a smoke build: a few cheap sources that show most faults."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from ci.cell.choosing.target_groups import by_target
from ci.cell.context.job import Job
from ci.cell.folder.build_folder import BuildFolder
from ci.cell.model.compile_db import Compile
from ci.matrix.values import Targets

_MOST_KINDS = 12
_SMALLEST = 3
_KERNEL = re.compile(rb"\b__global__\b|<<<|\bhipLaunchKernelGGL\b")


def choose(job: Job, folder: BuildFolder) -> list[Compile]:
    component = folder.component
    own = [item for item in folder.compiles if item.is_below(component.tree.root)]
    unchanged = _candidates(job, folder, own)
    patterns = [
        *(component.config.smoke or component.recipe.smoke),
        *(pattern for variant in component.variants for pattern in variant.smoke),
    ]
    chosen = [item for p in patterns for item in _matching(p, unchanged, component.tree.root)[:1]]
    # Size is a last resort: three lines of a template library can take minutes.
    chosen = chosen or sorted(unchanged, key=Compile.size)[:_SMALLEST]
    if not component.recipe.kernel_folder:
        chosen += _device_code(job.cell.targets, chosen, unchanged or own, folder)
    return list(dict.fromkeys(chosen))


def other_kinds(
    job: Job, folder: BuildFolder, compiles: Sequence[Compile], sample: Sequence[Compile]
) -> list[Compile]:
    """A source from each kind of library or program that is not in the sample."""
    if folder.component.config.smoke:  # the user has chosen the whole sample
        return []
    groups = by_target(sorted(_candidates(job, folder, compiles), key=Compile.size), _MOST_KINDS)
    return [group[0] for group in groups if set(group).isdisjoint(sample)]


def _candidates(job: Job, folder: BuildFolder, compiles: Iterable[Compile]) -> list[Compile]:
    """A generated source would need its generator. A changed one has another size on the base,
    which must get the same sample."""
    own = (item for item in compiles if item.is_below(folder.component.tree.root))
    return [item for item in own if item.source not in job.changed_files]


def _matching(pattern: str, compiles: Iterable[Compile], root: Path) -> list[Compile]:
    start = len(f"{root}/")
    return sorted((c for c in compiles if fnmatchcase(c.source[start:], pattern)), key=Compile.size)


def _device_code(
    targets: Targets, chosen: Sequence[Compile], own: Sequence[Compile], folder: BuildFolder
) -> Iterable[Compile]:
    """A source with a kernel for each target. With GPU_ARCHS, not every source has every target."""
    root, patterns = folder.component.tree.root, folder.component.recipe.device_sources
    instances = [item for pattern in patterns for item in _matching(pattern, own, root)]
    instances.sort(key=lambda item: item not in chosen)
    for target in map(str, targets):
        found = next((item for item in instances if item.is_for(target)), None)
        candidates = [item for item in own if item.is_for(target)] or own
        kernels = (c for c in sorted(candidates, key=Compile.size) if holds_kernel(Path(c.source)))
        if found := found or next(kernels, None):
            yield found


def holds_kernel(path: Path) -> bool:
    return path.is_file() and _KERNEL.search(path.read_bytes()) is not None
