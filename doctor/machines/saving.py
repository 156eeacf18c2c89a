"""Saving what the GPU checks read, so that `--sysroot` gives the same answers elsewhere.

Only the files listed here are saved. Those that can name people or hosts are filtered.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from doctor.checks.profiler import HOOKS
from doctor.core.check import Context
from doctor.fixes.advice import os_release
from doctor.gpu import sysfs
from doctor.gpu.absence import amd_cards, in_container
from doctor.gpu.anonymity import Anonymiser
from doctor.gpu.driver import driver, kernel_options
from doctor.gpu.miopen_caches import stores, volume_of, volumes
from doctor.gpu.rocminfo import rocminfo
from doctor.gpu.survey import devices
from envs import __version__
from envs.runners.sysroot import CAPTURE_VERSION, MANIFEST, ROCMINFO
from envs.support.errors import UsageError
from envs.support.redaction import is_secret_name

_VARIABLES = r"(HSA|HIP|ROCR|MIOPEN)_\w+|CUDA_VISIBLE_DEVICES"
_KERNEL_ARGUMENTS = r"amdgpu\.\w+=\S*|nomodeset|\S*blacklist=\S*|(amd_|intel_)?iommu=\S*"
_OS_RELEASE_LINES = r"^(?:ID|ID_LIKE|VERSION_ID|VERSION_CODENAME)=.*"
_MODPROBE_LINES = r"^(?:blacklist|options) +amdgpu\b[^#\n]*"

Saved = Iterator[tuple[str, str | None]]
"""Paths with their text. None stands for a file to which access was denied."""


def capture(context: Context, folder: Path) -> int:
    """Write the capture into a new or empty directory, and return the number of files."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} already exists and is not an empty directory. Name a new one.")
    hide = Anonymiser(context.runner.environ)
    saved = dict(_gpus(context, hide))
    for part in (_kernel(context, hide), _devices(context), _system(context, hide)):
        saved.update(part)
    manifest = {
        "capture": CAPTURE_VERSION,
        "written_by": __version__,
        "variables": _variables(context, hide),
        "denied": [path for path, text in saved.items() if text is None],
    }
    # An empty manifest comes first, so that an interrupted capture is refused as invalid.
    for path, text in {MANIFEST: "", **saved}.items():
        _write(folder / path.lstrip("/"), text)
    for top in ("sys", *(["dev"] if devices(context) else [])):  # if empty, they mean no GPU
        (folder / top).mkdir(exist_ok=True)
    _write(folder / MANIFEST.lstrip("/"), json.dumps(manifest, indent=2))
    return len(saved) + 1


def _write(path: Path, text: str | None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n" if text else "", encoding="utf-8", errors="replace")


def _lines(pattern: str, text: str | None) -> str:
    return "\n".join(re.findall(pattern, text or "", re.MULTILINE))


def _gpus(context: Context, hide: Anonymiser) -> Saved:
    runner = context.runner
    nodes = sysfs.read_files(runner, sysfs.NODE_PROPERTIES, sysfs.NODE_MEMORY, *sysfs.VRAM)
    yield from ((path, text and hide.properties(text)) for path, text in nodes.items())
    yield from sysfs.read_files(runner, sysfs.PCI_VENDORS).items()
    for card in amd_cards(runner):
        yield f"{card}/class", runner.read_text(f"{card}/class")
        yield f"{card}/uevent", _lines(r"^(?:DRIVER|PCI_ID)=.*", runner.read_text(f"{card}/uevent"))
    if report := rocminfo(context):
        # Only the warnings above the report can name the user.
        preamble, mark, rest = report.text.partition("=====")
        yield ROCMINFO, hide.text(preamble) + mark + hide.uuids(rest)


def _kernel(context: Context, hide: Anonymiser) -> Saved:
    yield from sysfs.read_files(context.runner, *sysfs.DRIVER_SETTINGS).items()
    amdgpu = driver(context)
    release = re.sub(r"[^\w.+~-]", "_", hide.text(amdgpu.kernel or ""))[:100]
    kept = (word for word in amdgpu.arguments if re.fullmatch(_KERNEL_ARGUMENTS, word[:300]))
    yield sysfs.KERNEL_RELEASE, release
    yield sysfs.KERNEL_ARGUMENTS, " ".join(kept)
    if options := kernel_options(context):
        lines = (f"{name}=y" if on else f"# {name} is not set" for name, on in options.items())
        yield f"/boot/config-{release}", "\n".join(lines)
    settings = sysfs.read_files(context.runner, sysfs.MODPROBE).values()
    if text := _lines(_MODPROBE_LINES, "\n".join(filter(None, settings))):
        yield sysfs.MODPROBE.replace("*", "amdgpu"), text


def _devices(context: Context) -> Saved:
    if found := devices(context):
        yield from ((path, None if path in found.closed else "") for path in sorted(found.present))
    if in_container(context):
        yield sysfs.CONTAINER_MARKS[0], ""


def _system(context: Context, hide: Anonymiser) -> Saved:
    runner = context.runner
    if text := os_release(runner):
        yield "/etc/os-release", _lines(_OS_RELEASE_LINES, text)
    if (mounted := volumes(runner)) is None:
        return
    rows = []
    for store in stores(runner.environ):
        volume = volume_of(runner.realpath(store.path), mounted)
        if store.chosen and volume:
            point = hide.text(store.path).replace(" ", r"\040")
            rows.append(f"none {point} {volume.kind} defaults 0 0")
    yield sysfs.MOUNTS, "\n".join(rows)


def _variables(context: Context, hide: Anonymiser) -> dict[str, str]:
    return {
        name: hide.text(value)
        for name, value in sorted(context.runner.environ.items())
        if (re.fullmatch(_VARIABLES, name) or name in HOOKS) and not is_secret_name(name)
    }
