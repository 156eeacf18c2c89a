"""The product's own root filesystems, and throw-away copies of them that tests may break."""

import os
import subprocess
from functools import cache
from pathlib import Path

from envs.build.opening import prepare
from envs.catalog.definition import DEFAULT_ENVIRONMENT, environments
from envs.runners.base import Mount
from envs.runners.bubblewrap import RootfsRunner
from envs.support.paths import remove_tree

# Programs change small files in place (caches, indexes), and a hard link would pass that on.
_LINKED_FOLDERS = ("usr/bin", "usr/include", "usr/lib", "usr/libexec", "usr/sbin", "usr/share")


@cache
def base_root(name=DEFAULT_ENVIRONMENT, extras=()):
    """Built on first use, in the cache that the product itself uses."""
    return prepare(environments()[name], engine="bubblewrap", extras=extras).image


class Layer:
    """A writable copy of `base` in `folder`.

    Most of /usr is hard-linked. Packages and `rm`, `mv` or `sed -i` are safe there; to change a
    file under /usr in any other way (`>`, `chmod`), call `detach` on it first.
    """

    def __init__(self, base, folder):
        self.root = Path(folder) / "root"
        (self.root / "usr").mkdir(parents=True)
        entries = [*Path(base).iterdir(), *(Path(base) / "usr").iterdir()]
        for entry in entries:
            name = str(entry.relative_to(base))
            if name != "usr":
                _copy(entry, self.root / name, link=name in _LINKED_FOLDERS)

    def sh(self, script, *, mounts=()):
        """Run as root inside, with the network. Returns the output, and raises on failure."""
        folders = [Mount(Path(path), writable=True) for path in mounts]
        with RootfsRunner(self.root, mounts=folders, writable=True, network=True) as runner:
            done = runner.run(["/bin/sh", "-ec", script], timeout=1200)
        assert done.ok, f"{script}\nexit {done.returncode}\n{done.output[-4000:]}"
        return done.stdout

    def detach(self, path):
        self.sh(f'f=$(readlink -f \'{path}\'); cp -p "$f" "$f.own"; mv "$f.own" "$f"')

    def remove(self):
        remove_tree(self.root)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.remove()


def _copy(source, target, *, link):
    # Links need one volume, and a user may link only their own files.
    status = source.lstat()
    linkable = status.st_dev == target.parent.stat().st_dev and os.geteuid() in (0, status.st_uid)
    how = "--link" if link and linkable else "--reflink=auto"
    subprocess.run(["cp", "--archive", how, source, target], check=True)
