"""The state of a machine's GPUs."""

from doctor.gpu.device import Gpu
from doctor.gpu.facts import machine_facts
from doctor.gpu.survey import usable_gpus

__all__ = ["Gpu", "machine_facts", "usable_gpus"]
