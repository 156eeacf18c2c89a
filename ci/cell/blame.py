"""Checking a log's claim that the infrastructure failed. An untrusted change can print anything."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from doctor.core.causes import finding
from doctor.core.model import Finding

# A failed compiler or linker deletes its output, so a disk that was full may have this much again.
_ROOMY_BYTES = 4 << 30
_ROOMY_INODES = 1000
_PROBE_BYTES = 64 << 20


def verified(found: Finding, folders: Sequence[Path], *, has_network: bool) -> Finding:
    """The finding, or an error of the code if the machine shows that it cannot be true."""
    if found.id == "resources.disk-full" and all(map(_has_room, folders)):
        why = "The build reports a full disk, but there is room."
    elif found.id == "network.download" and not has_network:
        why = "The build reports a failed download, and cells have no network."
    else:
        return found
    return (
        finding("code.error", why, evidence=found.evidence) if found.severity == "error" else found
    )


def _has_room(folder: Path) -> bool:
    try:
        volume = os.statvfs(folder)
        with tempfile.TemporaryFile(dir=folder) as probe:  # a quota does not show in statvfs
            os.posix_fallocate(probe.fileno(), 0, _PROBE_BYTES)
    except OSError:
        return False
    has_inodes = not volume.f_files or volume.f_favail >= _ROOMY_INODES
    return has_inodes and volume.f_bavail * volume.f_frsize >= _ROOMY_BYTES
