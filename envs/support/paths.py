"""Where the product keeps its own files."""

import contextlib
import os
import shutil
import threading
from pathlib import Path

from envs.support.errors import InfrastructureError

CACHE_VARIABLE = "ROCM_CI_CACHE"


def cache_dir() -> Path:
    """Where environments, clones and builds are kept. It may not exist yet."""
    if chosen := os.environ.get(CACHE_VARIABLE):
        return Path(chosen).absolute()
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(base, "rocm-build-doctor").absolute()


def make_scratch(avoid: str | None = None) -> Path:
    """Make a private directory for probes, even if the usual temp directory is broken."""
    import tempfile

    for base in (os.environ.get("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm", os.path.expanduser("~")):
        if base and _suits_probes(base) and not (avoid and Path(base).is_relative_to(avoid)):
            try:
                return Path(tempfile.mkdtemp(prefix="rocm-doctor-", dir=base)).resolve()
            except OSError:
                continue
    raise InfrastructureError(
        "no writable directory for probes. Set TMPDIR to one with 64 MB free."
    )


def _suits_probes(folder: str) -> bool:
    try:
        volume = os.statvfs(folder)
    except OSError:
        return False
    # Some hipcc versions split their arguments at spaces, and engines split mounts at : and ,
    plain = all(c.isascii() and (c.isalnum() or c in "/._-") for c in os.path.realpath(folder))
    roomy = volume.f_bavail * volume.f_frsize >= 64 << 20
    return plain and roomy and not volume.f_flag & (os.ST_NOEXEC | os.ST_RDONLY)


def erase(path: Path) -> None:
    """Remove a file, a directory or a symlink. The target of a symlink stays."""
    if path.is_dir() and not path.is_symlink():
        remove_tree(path)
    elif os.path.lexists(path):
        path.unlink()


def remove_tree(folder: Path) -> None:
    """Remove a directory, even if a package or a probe has made parts of it read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        for parent, names, _ in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                if not path.is_symlink():
                    with contextlib.suppress(OSError):
                        path.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


def write_atomically(path: Path, content: str | bytes, mode: int | None = None) -> None:
    """Readers see the old file or the new one, never half of it, even if this run is killed."""
    # Cells are threads, and two of them may save the same file at once.
    partial = path.with_name(f".{path.name}.{threading.get_native_id()}")
    try:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
        if mode is not None:
            partial.chmod(mode)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
