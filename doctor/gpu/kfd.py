"""GPUs as the kernel driver lists them in sysfs. This needs no ROCm."""

import re

from doctor.gpu import sysfs
from doctor.gpu.device import Gpu
from doctor.targets.gpu_table import processor_name, processors
from envs.runners.base import Runner
from envs.support.errors import UsageError

AMD = 0x1002
_SRAMECC_ON, _SHARED_MEMORY = 0x04000000, 0x08000000
_LARGE_BAR_BY_HEAP_TYPE = {1: True, 2: False}
_WANTED = "simd_count|gfx_target_version|device_id|drm_render_minor|capability|unique_id|heap_type"


def read_gpus(runner: Runner) -> list[Gpu]:
    texts = sysfs.read_files(runner, sysfs.NODE_PROPERTIES, sysfs.NODE_MEMORY)
    pattern = sysfs.NODE_PROPERTIES.replace("*", "([0-9]{1,9})")
    nodes = {int(match[1]): path for path in texts if (match := re.fullmatch(pattern, path))}
    gpus = []
    for node, path in sorted(nodes.items()):
        if (text := texts[path]) is None:  # CPU nodes are never denied
            gpus.append(Gpu(node, denied=True))
            continue
        values = _properties(text)
        if "simd_count" not in values and not runner.runs_programs:
            raise UsageError(f"{runner.label}: {path} is damaged: it has no simd_count")
        if values.get("simd_count"):
            memory = _properties(texts.get(sysfs.NODE_MEMORY.replace("*", str(node))) or "")
            gpus.append(_gpu(node, values | memory))
    return _with_visible_vram(runner, gpus)


def _properties(text: str) -> dict[str, int]:
    pairs = re.findall(rf"\n({_WANTED}) +([0-9]{{1,20}})\b", f"\n{text}")
    return {name: int(value) for name, value in pairs}


def _gpu(node: int, values: dict[str, int]) -> Gpu:
    capability = values.get("capability")
    unique_id = values.get("unique_id")
    return Gpu(
        node,
        _target(values),
        uuid=f"GPU-{unique_id:016x}" if unique_id else None,
        render_minor=values.get("drm_render_minor") or None,
        sramecc=bool(capability & _SRAMECC_ON) if capability else None,
        shared_memory=bool(capability & _SHARED_MEMORY) if capability else None,
        large_bar=_LARGE_BAR_BY_HEAP_TYPE.get(values.get("heap_type", 0)),
    )


def _target(values: dict[str, int]) -> str:
    version = values.get("gfx_target_version", 0)
    major, minor, step = version // 10000, version // 100 % 100, version % 100
    if 6 <= major <= 99 and minor <= 9 and step <= 15:
        return processor_name(major, minor, step)
    device = values.get("device_id")
    return next((entry.name for entry in processors().values() if device in entry.pci), "")


def _with_visible_vram(runner: Runner, gpus: list[Gpu]) -> list[Gpu]:
    """If the memory banks do not show the BAR size, compare visible VRAM with all VRAM."""
    if all(gpu.denied or gpu.large_bar is not None for gpu in gpus):
        return gpus
    sizes = {
        path: sysfs.number(text) for path, text in sysfs.read_files(runner, *sysfs.VRAM).items()
    }
    covered = {
        path.split("/")[4]: visible >= total
        for path, visible in sizes.items()
        if "_vis_" in path and visible and (total := sizes.get(path.replace("_vis_", "_")))
    }
    # Card numbers do not follow node numbers, so cards count only when they all agree.
    cards = {large for name, large in covered.items() if name.startswith("card")}
    agreed = cards.pop() if len(cards) == 1 else None
    return [
        gpu._replace(large_bar=covered.get(f"renderD{gpu.render_minor}", agreed))
        if gpu.large_bar is None and not gpu.denied
        else gpu
        for gpu in gpus
    ]
