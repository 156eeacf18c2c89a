"""Which GPUs the machine has, and which of them a process can use."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from doctor.core.check import Context, once
from doctor.gpu import kfd, sysfs
from doctor.gpu.device import Gpu
from doctor.gpu.rocminfo import ran_with_current, rocminfo
from doctor.gpu.variables import ROCR_FILTER, Filter, filters, overridden_target, override_for
from doctor.targets.ids import is_processor


class Devices(NamedTuple):
    """The device files that exist, and those of them that this user may not open."""

    present: frozenset[str]
    closed: frozenset[str]

    def opens(self, path: str) -> bool:
        return path in self.present and path not in self.closed


@once
def all_gpus(context: Context) -> tuple[Gpu, ...]:
    """The GPUs that the driver lists, whatever variables are set, with rocminfo's names."""
    listed = kfd.read_gpus(context.runner)
    report = rocminfo(context)
    agents = report.gpus if report else ()
    if not listed:
        return agents
    # rocminfo renumbers nodes when some are hidden, so its entries are matched by processor.
    names = {agent.target: agent.name for agent in agents}
    only_target = next(iter(names)) if len(names) == 1 else ""
    return tuple(
        gpu if gpu.denied else gpu._replace(target=target, name=names.get(target))
        for gpu in listed
        for target in [gpu.target or only_target]
    )


@once
def devices(context: Context) -> Devices | None:
    """None for a saved machine without /dev, whose device files are unknown."""
    runner = context.runner
    if not runner.runs_programs and not runner.is_dir("/dev"):
        return None
    present = runner.glob(sysfs.KFD, sysfs.DXG, sysfs.RENDER_NODES)
    return Devices(frozenset(present), frozenset(sysfs.closed_files(runner, present)))


def device_files(gpu: Gpu) -> tuple[str, ...]:
    """The files that a process must open to use the GPU. Empty if only rocminfo listed it."""
    return (sysfs.KFD, f"/dev/dri/renderD{gpu.render_minor}") if gpu.render_minor else ()


@once
def accessible_gpus(context: Context) -> tuple[Gpu, ...]:
    allowed = tuple(gpu for gpu in all_gpus(context) if not gpu.denied)
    if not allowed or (found := devices(context)) is None:
        return allowed
    return tuple(gpu for gpu in allowed if all(map(found.opens, device_files(gpu))))


@once
def device_filters(context: Context) -> list[Filter]:
    gpus = accessible_gpus(context)
    environ = dict(context.runner.environ)
    report = rocminfo(context)
    if report and gpus == report.gpus and ran_with_current(context, ROCR_FILTER):
        environ.pop(ROCR_FILTER, None)  # rocminfo has already applied it
    return filters(environ, gpus)


def visible_gpus(context: Context) -> tuple[Gpu, ...]:
    applied = device_filters(context)
    return applied[-1].kept if applied else accessible_gpus(context)


@once
def usable_gpus(context: Context) -> tuple[Gpu, ...]:
    """The GPUs as a HIP program would see them, so with any override of their target applied."""
    environ = context.runner.environ
    seen = []
    for gpu in visible_gpus(context):
        variable = override_for(environ, gpu)
        target = overridden_target(environ[variable]) if variable else None
        seen.append(gpu._replace(target=target) if target and is_processor(target) else gpu)
    return tuple(gpu for gpu in seen if gpu.target)


def machine_is_described(context: Context) -> bool:
    """False for a saved machine that holds nothing from which to tell whether it has a GPU."""
    runner = context.runner
    return runner.runs_programs or runner.is_dir("/sys") or rocminfo(context) is not None


def count_by_target(gpus: Sequence[Gpu]) -> str:
    """As in "8 x gfx90a, gfx1030"."""
    counts = Counter(gpu.target or "unknown GPU" for gpu in gpus)
    return ", ".join(f"{n} x {target}" if n > 1 else target for target, n in counts.items())
