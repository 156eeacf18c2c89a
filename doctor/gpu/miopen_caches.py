"""Where MIOpen keeps compiled kernels and tuning results, and the volumes that hold them."""

import posixpath
import re
from collections.abc import Mapping
from typing import NamedTuple

from doctor.gpu import sysfs
from envs.runners.base import Runner
from envs.runners.filetree import is_within

TEMP_VARIABLES = ("TMPDIR", "TMP", "TEMP", "TEMPDIR")
KERNEL_CACHE, USER_DATABASE = "MIOPEN_CUSTOM_CACHE_DIR", "MIOPEN_USER_DB_PATH"
_STORES = {
    KERNEL_CACHE: ("kernel cache", ".cache/miopen"),
    USER_DATABASE: ("user database", ".config/miopen"),
}
_NETWORK = (
    r"nfs4?|lustre|ceph|cifs|smb3|smbfs|gpfs|beegfs|panfs|afs|wekafs|dvs|ocfs2|gfs2"
    r"|fuse\.(?:sshfs|glusterfs|ceph(?:-fuse)?|daos|s3fs|gcsfuse)"
)


class Store(NamedTuple):
    title: str
    variable: str
    path: str
    chosen: bool
    """The user set the variable, so MIOpen uses this path even on a network file system."""


class Volume(NamedTuple):
    point: str
    kind: str

    @property
    def is_network(self) -> bool:
        return re.fullmatch(_NETWORK, self.kind) is not None


def temp_folder(environ: Mapping[str, str]) -> str:
    values = (environ.get(name) for name in TEMP_VARIABLES)
    return next(filter(None, values), "/tmp")


def stores(environ: Mapping[str, str]) -> list[Store]:
    home = environ.get("HOME", "").rstrip("/") or temp_folder(environ)
    cache_off = environ.get("MIOPEN_DISABLE_CACHE", "").lower() in ("1", "on", "yes", "true")
    found = []
    for variable, (title, default) in _STORES.items():
        named = environ.get(variable, "")
        path = home + named[1:] if named.startswith("~/") else named or f"{home}/{default}"
        if not (cache_off and variable == KERNEL_CACHE):
            found.append(Store(title, variable, posixpath.normpath(path), bool(named)))
    return found


def volumes(runner: Runner) -> list[Volume] | None:
    text = runner.read_text(sysfs.MOUNTS) or runner.read_text("/proc/self/mounts")
    if text is None:
        return None
    rows = (line.split() for line in text.splitlines())
    return [Volume(row[1].replace(r"\040", " "), row[2]) for row in rows if len(row) > 2]


def volume_of(path: str, mounted: list[Volume]) -> Volume | None:
    """The innermost mount that holds the path. Of two with one mount point, the later wins."""
    holding = [volume for volume in reversed(mounted) if is_within(path, volume.point)]
    return max(holding, key=lambda volume: len(volume.point), default=None)
