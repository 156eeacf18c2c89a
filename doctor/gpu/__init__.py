"""The GPUs of a machine, read from sysfs and, where it runs, from rocminfo."""

from doctor.gpu.device import Gpu
from doctor.gpu.facts import machine_facts
from doctor.gpu.survey import usable_gpus

__all__ = ["Gpu", "machine_facts", "usable_gpus"]
