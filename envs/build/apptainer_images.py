"""Building and pulling Apptainer's image files."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from envs.build import disk_cache
from envs.build.container_images import build_proxies, host_settings
from envs.build.containerfile import SECRETS_FOLDER, apptainer_definition
from envs.build.credentials import secret_files, staged_secrets
from envs.build.logged_commands import Build
from envs.build.setup_steps import Recipe
from envs.runners.container_engines import Engine

_FILE = "image.sif"


def build_image(engine: Engine, recipe: Recipe, build: Build) -> Path:
    def make(folder: Path) -> None:
        secrets = secret_files(recipe.environment, from_host=True)
        definition = folder / "image.def"
        definition.write_text(apptainer_definition(recipe, list(secrets), host_settings(recipe)))
        build.say(recipe.announcement)
        with staged_secrets(secrets, build) as staged:
            options = ["--fakeroot"] if engine.rootless else []
            options += [f"--bind={staged}:{SECRETS_FOLDER}:ro"] if secrets else []
            command = [engine.command[0], "build", *options, str(folder / _FILE), str(definition)]
            build.run(command, build_proxies(recipe), hint=recipe.environment.profile.get("hint"))

    return _stored(engine, recipe.key, build, make)


def fetch_image(
    engine: Engine, ref: str, key: str, build: Build, proxies: Mapping[str, str]
) -> Path:
    def make(folder: Path) -> None:
        build.say(f"Pulling {ref}.")
        address = ref if "://" in ref else f"docker://{ref}"
        build.run([*engine.command, "pull", folder / _FILE, address], proxies, action=f"pull {ref}")

    return _stored(engine, key, build, make)


def _stored(engine: Engine, key: str, build: Build, make: Callable[[Path], None]) -> Path:
    """The image file. It is unpacked for a user who has no FUSE to mount it with."""

    def make_usable(folder: Path) -> None:
        make(folder)
        if engine.rootless and not os.access("/dev/fuse", os.R_OK | os.W_OK):
            unpack = ["build", "--sandbox", "--fix-perms"]
            build.run([*engine.command, *unpack, folder / "root", folder / _FILE])
            (folder / _FILE).unlink()

    folder = disk_cache.obtain(f"{key}.sif", build, make_usable)
    return folder / (_FILE if (folder / _FILE).exists() else "root")
