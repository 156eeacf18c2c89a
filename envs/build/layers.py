"""Installing more packages in a cached layer over an environment that is already built."""

import os
import shutil
from pathlib import Path

from envs.build import disk_cache
from envs.build.container_images import build_proxies
from envs.build.logged_commands import Build
from envs.build.setup_steps import Recipe, script
from envs.runners.bubblewrap import RootfsRunner


def root_with_layer(base: Path, recipe: Recipe, build: Build) -> Path:
    """A Debian root filesystem that is `base` after the recipe's steps. They share most files."""

    def make(folder: Path) -> None:
        build.say(recipe.announcement)
        with disk_cache.in_use(base.parent):
            _clone(base, folder / "root")
        with RootfsRunner(
            folder / "root", variables=build_proxies(recipe), writable=True, network=True
        ) as runner:
            for step in recipe.steps:
                launch = runner.launch(["/bin/sh", "-c", script(step)], {"LC_ALL": "C"}, None)
                build.launch(launch)

    return disk_cache.obtain(recipe.key, build, make) / "root"


def _clone(base: Path, target: Path) -> None:
    """Hard-link the files that packages own below /usr, and copy the rest.

    dpkg replaces its files by renaming, so the base's files do not change. Generated files, such as
    caches, may be rewritten in place.
    """
    lists = (base / "var/lib/dpkg/info").glob("*.list")
    owned = {line for file in lists for line in os.fsdecode(file.read_bytes()).splitlines()}
    is_same_owner = os.geteuid() in (0, base.stat().st_uid)  # only root and the owner may link

    def link_or_copy(source: str, copy: str) -> None:
        inside = source.removeprefix(str(base))
        if is_same_owner and inside.startswith("/usr/") and inside in owned:
            os.link(source, copy)
        else:
            shutil.copy2(source, copy)

    shutil.copytree(base, target, symlinks=True, copy_function=link_or_copy)
