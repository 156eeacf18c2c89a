"""The GPUs and the XNACK mode as a report's `facts` state them."""

from typing import Any

from doctor.core.check import Context
from doctor.gpu.device import Gpu
from doctor.gpu.survey import all_gpus, visible_gpus
from doctor.gpu.xnack_mode import xnack
from doctor.targets.gpu_table import supports_xnack


def machine_facts(context: Context) -> dict[str, Any]:
    visible = {gpu.node for gpu in visible_gpus(context)}
    state = xnack(context)
    return {
        "gpus": [_gpu_facts(gpu, gpu.node in visible) for gpu in all_gpus(context)],
        "xnack": {"mode": state.mode, "reason": state.reason},
    }


def _gpu_facts(gpu: Gpu, usable: bool) -> dict[str, Any]:
    return {
        "node": gpu.node,
        "target": gpu.target or None,
        "name": gpu.name,
        "usable": usable,
        "large_bar": gpu.large_bar,
        "supports_xnack": supports_xnack(gpu.target),
        "reason": _why_unknown(gpu),
    }


def _why_unknown(gpu: Gpu) -> str:
    if gpu.denied:
        return "this process may not read the GPU's node"
    gaps = {
        "the kernel does not state the target": not gpu.target,
        "sysfs does not show the size of the BAR": gpu.large_bar is None,
    }
    return "; ".join(gap for gap, applies in gaps.items() if applies)
