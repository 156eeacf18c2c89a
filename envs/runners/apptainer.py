"""Running programs with Apptainer or SingularityCE, as clusters do."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from envs.runners.base import THROUGH_SHELL, Mount, Variables, with_variables
from envs.runners.container_engines import Engine, failure
from envs.runners.filetree import FileTree
from envs.runners.isolated import IsolatedRunner
from envs.runners.passthrough import (
    arrange_mounts,
    bind_option,
    clean_variables,
    gpu_devices,
    is_private,
)
from envs.support.paths import make_scratch
from envs.support.process import Launch, orphan_guard

# Each engine passes in the variables that have its own prefix.
_PREFIXES = ("APPTAINERENV_", "SINGULARITYENV_")
_LEAKS = (*_PREFIXES, "APPTAINER_BIND", "SINGULARITY_BIND")


@dataclass(eq=False, repr=False)
class ApptainerRunner(IsolatedRunner):
    """`image` is an image file or a root filesystem. Programs run as the caller."""

    engine: Engine
    image: Path

    def _open(self) -> None:
        engine, network, gpu = self.engine, self.network, self.gpu
        shared = [mount for mount in arrange_mounts(self.mounts) if mount.path.exists()]
        self._scratch = make_scratch(avoid="/tmp")
        home, work = self._scratch / ".home", self._scratch / ".work"
        for folder in (home, work / "tmp", work / "var_tmp"):
            folder.mkdir(parents=True)
        shared.append(Mount(self._scratch, writable=True))
        # --rocm would put the host's ROCm libraries over the image's, so only devices go in.
        devices = [Mount(Path(device), writable=True) for device in gpu_devices() if gpu]
        options = ["--containall", "--no-home", "--no-mount=hostfs,cwd,bind-paths"]
        options += [] if engine.expands_variables else ["--no-eval"]
        options += [f"--workdir={work}", *map(bind_option, (*shared, *devices))]
        options += ["--bind=/etc/hosts"] if network else ["--net", "--network=none"]
        self._command = [*engine.command, "exec", *engine.limits, *options]
        self._changes = {**clean_variables(home, network=network, gpu=gpu), **self.variables}
        self.held.enter_context(orphan_guard())  # Apptainer outlives its parent
        self.environ = self._ask_for_variables()
        if self.image.is_dir():
            host_paths = {"/proc": "/proc", "/sys": "/sys", "/tmp": str(work / "tmp")}
            host_paths |= {str(mount.path): str(mount.path.resolve()) for mount in shared}
            self._files = FileTree(str(self.image), host_paths)

    def _ask_for_variables(self) -> dict[str, str]:
        """Read the image's variables, which also proves that it starts."""
        done = self.run(["env", "-0"], timeout=300)
        if not done.ok:
            raise failure("apptainer", f"start {self.label}", done)
        pairs = (pair.partition("=") for pair in done.stdout.split("\0") if pair)
        return {name: value for name, _, value in pairs}

    def launch(self, argv: Sequence[str], variables: Variables, cwd: str | None) -> Launch:
        changes = {**self._changes, **variables}
        unset = [f"--unset={name}" for name, value in changes.items() if value is None]
        given = with_variables({}, changes)
        public = [f"{name}={value}" for name, value in given.items() if not is_private(name)]
        environ = {name: value for name, value in os.environ.items() if not _leaks_in(name)}
        for name in filter(is_private, given):
            value = _escaped(given[name]) if self.engine.expands_variables else given[name]
            environ |= {prefix + name: value for prefix in _PREFIXES}
        inside = ["/usr/bin/env", *unset, *public, *THROUGH_SHELL, *argv]
        return Launch([*self._command, f"--pwd={cwd or '/'}", str(self.image), *inside], environ)


def _escaped(value: str) -> str:
    return re.sub(r"[\\$`]", r"\\\g<0>", value)


def _leaks_in(variable: str) -> bool:
    """Whether Apptainer acts on it, or passes it on, even when told to contain everything."""
    return variable.startswith(_LEAKS) or variable.lower().endswith("_proxy")
