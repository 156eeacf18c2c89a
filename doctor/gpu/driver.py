"""How the kernel and its amdgpu driver are set up."""

import re
import zlib
from typing import NamedTuple

from doctor.core.check import Context, once
from doctor.gpu import sysfs
from envs.runners.base import READ_LIMIT, Runner

SVM, DEVICE_PRIVATE = "CONFIG_HSA_AMD_SVM", "CONFIG_DEVICE_PRIVATE"


class Driver(NamedTuple):
    loaded: bool
    version: str | None
    """Only AMD's own amdgpu-dkms states a version. The in-kernel driver does not."""
    kernel: str | None
    arguments: tuple[str, ...]
    parameters: dict[str, int]
    """The module parameters in effect, as far as they can be read."""


@once
def driver(context: Context) -> Driver:
    texts = sysfs.read_files(
        context.runner, *sysfs.DRIVER_SETTINGS, sysfs.KERNEL_RELEASE, sysfs.KERNEL_ARGUMENTS
    )
    arguments = tuple((texts.get(sysfs.KERNEL_ARGUMENTS) or "").split())
    settings = dict(re.findall(r"(?:^| )amdgpu\.(\w+)=(\S+)", " ".join(arguments)))
    settings |= {
        path.rpartition("/")[2]: text
        for path, text in texts.items()
        if text and "/parameters/" in path
    }
    return Driver(
        loaded=any(path.startswith(sysfs.DRIVER) for path in texts),
        version=texts.get(f"{sysfs.DRIVER}/version"),
        kernel=texts.get(sysfs.KERNEL_RELEASE),
        arguments=arguments,
        parameters={
            name: value
            for name, text in settings.items()
            if (value := sysfs.number(text)) is not None
        },
    )


@once
def kernel_options(context: Context) -> dict[str, bool] | None:
    """The two kernel build options that XNACK needs. None if the config cannot be read."""
    text = _kernel_config(context.runner, driver(context).kernel)
    if not text or "CONFIG_" not in text:
        return None
    return {option: f"\n{option}=y" in f"\n{text}" for option in (SVM, DEVICE_PRIVATE)}


def _kernel_config(runner: Runner, release: str | None) -> str | None:
    candidates = [f"/boot/config-{release}"] if release else runner.glob("/boot/config-*")
    if len(candidates) == 1 and (text := runner.read_text(candidates[0])):
        return text
    try:
        packed = runner.read_bytes("/proc/config.gz")
        return zlib.decompressobj(wbits=31).decompress(packed, READ_LIMIT).decode(errors="replace")
    except (OSError, zlib.error):
        return None
