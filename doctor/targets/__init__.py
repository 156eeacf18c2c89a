"""What a GPU target such as gfx90a:xnack+ means."""

from doctor.targets.ck_limits import needs_gpu_archs, unsupported_reason
from doctor.targets.gpu_table import supports_xnack, takes_xnack_setting
from doctor.targets.ids import Target, parse_id

__all__ = [
    "Target",
    "needs_gpu_archs",
    "parse_id",
    "supports_xnack",
    "takes_xnack_setting",
    "unsupported_reason",
]
