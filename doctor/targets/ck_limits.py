"""Which GPUs Composable Kernel supports, and which of them can share one build."""

from collections.abc import Iterable

from doctor.targets.gpu_table import processor, processors
from envs.support.versions import series_of


def needs_gpu_archs(targets: Iterable[str]) -> bool:
    """Whether these GPUs differ too much to share Composable Kernel's GPU_TARGETS."""
    return len(set(map(ck_group, targets))) > 1


def ck_group(target: str) -> str:
    """The group of GPUs that can share a build. An unknown gfx1109 would join gfx110x."""
    series = target.partition(":")[0].removesuffix("-strict")[:-1]
    siblings = (entry for name, entry in processors().items() if name[:-1] == series)
    entry = processor(target) or next(siblings, None)
    return entry.ck_group if entry else series[:-1]


def unsupported_reason(project: str, target: str, version: str | None = None) -> str | None:
    """Why the project cannot be built for the target, going by the table alone.

    `version` is the source's ROCm release (`Checkout.rocm_release`); None means the newest.
    MIOpen compiles its kernels at run time, so only Composable Kernel has limits.
    """
    entry = processor(target)
    if project.removesuffix("-client") != "ck" or entry is None:
        return None
    if entry.ck_until and (not version or series_of(version) >= series_of(entry.ck_until)):
        return f"Composable Kernel no longer supports {entry.name}"
    if entry.ck_from and version and series_of(version) < series_of(entry.ck_from):
        return f"Composable Kernel supports {entry.name} from ROCm {entry.ck_from} on"
    return None
