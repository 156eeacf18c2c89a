"""Apptainer, for clusters: its image files, and running programs in them."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from envs.build import storage
from envs.build.containerfile import SECRETS_FOLDER, apptainer_definition
from envs.build.images import build_proxies, host_settings, staged_secrets
from envs.build.logged_commands import Build
from envs.build.setup_steps import Recipe
from envs.catalog.subscriptions import secret_files
from envs.runners.base import THROUGH_SHELL, Mount, Variables, with_variables
from envs.runners.engines import Engine, failure
from envs.runners.filetree import FileTree
from envs.runners.passthrough import (
    arrange_mounts,
    bind_option,
    clean_variables,
    gpu_devices,
    is_private,
)
from envs.runners.sandbox import IsolatedRunner
from envs.support.paths import make_scratch
from envs.support.process import Launch, orphan_guard

_FILE = "image.sif"
_LEAKS = ("APPTAINERENV_", "SINGULARITYENV_", "APPTAINER_BIND", "SINGULARITY_BIND")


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
    """The image file or, for a user who cannot mount one for lack of FUSE, its content."""

    def make_usable(folder: Path) -> None:
        make(folder)
        if engine.rootless and not os.access("/dev/fuse", os.R_OK | os.W_OK):
            unpack = ["build", "--sandbox", "--fix-perms"]
            build.run([*engine.command, *unpack, folder / "root", folder / _FILE])
            (folder / _FILE).unlink()

    folder = storage.obtain(f"{key}.sif", build, make_usable)
    return folder / (_FILE if (folder / _FILE).exists() else "root")


class ApptainerRunner(IsolatedRunner):
    """`image` is an image file or a root filesystem. Programs run as the caller."""

    _SEEN_ONLY_INSIDE = ("/dev", "/proc/self/mount", "/proc/mounts", "/proc/1/")

    def __init__(
        self,
        engine: Engine,
        image: Path,
        *,
        label: str,
        mounts: Iterable[Mount] = (),
        variables: Variables | None = None,
        network: bool = False,
        gpu: bool = False,
    ) -> None:
        super().__init__()
        self.label = label
        shared = [mount for mount in arrange_mounts(mounts) if mount.path.exists()]
        self._scratch = make_scratch(avoid="/tmp")
        home, work = self._scratch / ".home", self._scratch / ".work"
        for folder in (home, work / "tmp", work / "var_tmp"):
            folder.mkdir(parents=True)
        shared.append(Mount(self._scratch, writable=True))
        # --rocm would put the host's ROCm libraries over the image's, so only devices go in.
        devices = [Mount(Path(device), writable=True) for device in gpu_devices() if gpu]
        options = ["--containall", "--no-eval", "--no-home", "--no-mount=hostfs,cwd,bind-paths"]
        options += [f"--workdir={work}", *map(bind_option, (*shared, *devices))]
        options += ["--bind=/etc/hosts"] if network else ["--net", "--network=none"]
        self._command, self._image = [*engine.command, "exec", *engine.limits, *options], image
        self._variables = {**clean_variables(home, network=network, gpu=gpu), **(variables or {})}
        self.held.enter_context(orphan_guard())  # Apptainer outlives its parent
        self._environ = self._ask_for_variables()
        if image.is_dir():
            places = {"/proc": "/proc", "/sys": "/sys", "/tmp": str(work / "tmp")}
            places |= {str(mount.path): str(mount.path.resolve()) for mount in shared}
            self._files = FileTree(str(image), places)

    def _ask_for_variables(self) -> dict[str, str]:
        """This is also the proof that the image starts."""
        done = self.run(["env", "-0"], timeout=300)
        if not done.ok:
            self.close()
            raise failure("apptainer", f"start {self.label}", done)
        pairs = (pair.partition("=") for pair in done.stdout.split("\0") if pair)
        return {name: value for name, _, value in pairs}

    @property
    def environ(self) -> Mapping[str, str]:
        return self._environ

    def launch(self, argv: Sequence[str], variables: Variables, cwd: str | None) -> Launch:
        changes = {**self._variables, **variables}
        unset = [f"--unset={name}" for name, value in changes.items() if value is None]
        given = with_variables({}, changes)
        public = [f"{name}={value}" for name, value in given.items() if not is_private(name)]
        environ = {name: value for name, value in os.environ.items() if not _leaks_in(name)}
        environ |= {f"APPTAINERENV_{name}": given[name] for name in filter(is_private, given)}
        inside = ["/usr/bin/env", *unset, *public, *THROUGH_SHELL, *argv]
        return Launch([*self._command, f"--pwd={cwd or '/'}", str(self._image), *inside], environ)


def _leaks_in(variable: str) -> bool:
    """Whether Apptainer acts on it, or passes it on, even when told to contain everything."""
    return variable.startswith(_LEAKS) or variable.lower().endswith("_proxy")
