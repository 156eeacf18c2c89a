"""Checking a log's claim that the infrastructure failed. An untrusted change can print anything."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

from doctor.core.causes import finding
from doctor.core.model import Finding, Fix
from envs.runners.base import Runner

# A failed compiler or linker deletes its output, so a disk that was full may have this much again.
_ROOMY_BYTES = 4 << 30
_ROOMY_INODES = 1000
_PROBE_BYTES = 64 << 20
_ANSWER_SECONDS = 60


def verified(found: Finding, runner: Runner, builds: Path) -> Finding:
    """The finding, or an error of the code if the machine shows that it cannot be true."""
    if found.severity != "error" or found.blame != "infrastructure":
        return found
    if found.id == "resources.disk-full" and all(map(_has_room, (builds, runner.scratch))):
        why = "The build reports a full disk, but there is room."
    elif found.id.startswith("ci.") and runner.run(["true"], timeout=_ANSWER_SECONDS).ok:
        why = f"The build prints a message of {found.id}, but the environment is still running."
    else:
        return found
    return finding("code.error", why, evidence=found.evidence)


def without_network(found: Finding) -> Finding:
    """A download fails every time in a cell with no network, so a retry would be useless."""
    if found.id != "network.download":
        return found
    summary = "The build downloads something, and the cell has no network."
    fix = Fix("Run with --network, or give the build a copy with --mount DIR and a -D option.")
    return replace(found, blame="environment", summary=summary, fix=fix)


def _has_room(folder: Path) -> bool:
    try:
        volume = os.statvfs(folder)
        with tempfile.TemporaryFile(dir=folder) as probe:  # a quota does not show in statvfs
            os.posix_fallocate(probe.fileno(), 0, _PROBE_BYTES)
    except OSError:
        return False
    has_inodes = not volume.f_files or volume.f_favail >= _ROOMY_INODES
    return has_inodes and volume.f_bavail * volume.f_frsize >= _ROOMY_BYTES
