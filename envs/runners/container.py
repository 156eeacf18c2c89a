"""Running programs in one long-lived podman or Docker container."""

import json
import os
import select
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from envs.runners.base import THROUGH_SHELL, Mount, Runner, Variables, with_variables
from envs.runners.container_engines import Engine, failure
from envs.runners.filetree import FileTree
from envs.runners.isolated import IsolatedRunner
from envs.runners.passthrough import (
    SYSTEM_PATH,
    arrange_mounts,
    bind_option,
    clean_variables,
    gpu_devices,
    is_private,
)
from envs.support.paths import make_scratch
from envs.support.process import Completed, Launch

_START_SECONDS = 300
_JOB_VARIABLE = "ROCM_CI_JOB"
# The container ends when its input closes, which happens even if this process is killed.
# The shell stays as process 1, to reap orphaned processes.
_KEEPER = "echo ready; cat >/dev/null; :"
_KILL_JOB = (
    'for round in 1 2 3; do for p in /proc/[0-9]*; do grep -qs "$1" "$p/environ" '
    '&& kill -9 "${p#/proc/}"; done; done 2>/dev/null; :'
)


@dataclass(eq=False, repr=False)
class ContainerRunner(IsolatedRunner):
    """Needs only a POSIX shell and its usual tools in the image."""

    engine: Engine
    image: str
    as_root: bool = field(default=False, kw_only=True)

    _SEEN_ONLY_INSIDE = ("/proc/self", "/proc/mounts", "/sys/class/kfd", "/sys/devices/virtual/kfd")

    def _open(self) -> None:
        network, gpu = self.network, self.gpu
        self._name = f"rocm-ci-{uuid.uuid4().hex[:12]}"
        self._keeper: subprocess.Popen[bytes] | None = None
        # A mount under /tmp would hide that the image has none.
        self._scratch = make_scratch(avoid="/tmp")
        home = self._scratch / ".home"
        home.mkdir()
        self._changes = {**clean_variables(home, network=network, gpu=gpu), **self.variables}
        shared = arrange_mounts([*self.mounts, Mount(self._scratch, writable=True)])
        options = _run_options(self.engine, shared, network=network, gpu=gpu)
        self._start([*options, "--user=0:0"] if self.as_root else options)
        self._inspect()

    def disposable(self, mounts: Sequence[Mount]) -> Runner:
        return self._reopen(mounts=mounts, variables=self.variables, as_root=True)

    def _start(self, options: Sequence[str]) -> None:
        command = [*self.engine.command, "run", "--rm", "--interactive", f"--name={self._name}"]
        command += [*options, "--entrypoint=/bin/sh", self.image, "-c", _KEEPER]
        with tempfile.TemporaryFile(dir=self.scratch) as errors:
            self._keeper = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
            )
            output = self._keeper.stdout
            assert output
            waiting = select.poll()
            waiting.register(output, select.POLLIN)
            answered = bool(waiting.poll(_START_SECONDS * 1000))
            if not (answered and output.readline() == b"ready\n"):
                errors.seek(0)
                done = Completed(1, errors.read().decode(errors="replace"), timed_out=not answered)
                raise failure(self.engine.name, f"start {self.label}", done)

    def _inspect(self) -> None:
        done = self.engine.query("container", "inspect", self._name)
        if not done.ok:
            raise failure(self.engine.name, f"start {self.label}", done)
        (details,) = json.loads(done.stdout)
        pairs = (pair.partition("=") for pair in details["Config"]["Env"] or ())
        of_image = {name: value for name, _, value in pairs}
        self.environ = with_variables({"PATH": SYSTEM_PATH, **of_image}, self._changes)
        # An exec costs a fifth of a second, so files are read from outside where that is allowed.
        view = FileTree(f"/proc/{details['State']['Pid']}/root")
        (self.scratch / self._name).touch()
        proof = view.locate(f"{self.scratch}/{self._name}")
        if os.path.exists(proof):
            self._files = view

    def launch(self, argv: Sequence[str], variables: Variables, cwd: str | None) -> Launch:
        # A timeout stops only the engine's client. The variable marks the processes inside.
        job = uuid.uuid4().hex
        kill = partial(self.engine.query, "exec", self._name, "/bin/sh", "-c", _KILL_JOB, "sh", job)
        launch = self._exec((), argv, {**variables, _JOB_VARIABLE: job}, cwd)
        return replace(launch, after_timeout=kill)

    def launch_attached(self, argv: Sequence[str], cwd: str | None) -> Launch:
        has_terminal = sys.stdin.isatty() and sys.stdout.isatty()
        flags = ["--interactive", "--tty"] if has_terminal else ["--interactive"]
        return self._exec(flags, argv, {"TERM": os.environ.get("TERM")}, cwd)

    def _exec(
        self, flags: Sequence[str], argv: Sequence[str], variables: Variables, cwd: str | None
    ) -> Launch:
        changes = {**self._changes, **variables}
        # Anyone can read a command line, so secrets travel in the client's own variables.
        private = {name: value for name, value in changes.items() if value and is_private(name)}
        words = [*self.engine.command, "exec", *flags, f"--workdir={cwd or '/'}"]
        for name, value in changes.items():
            if value is not None:
                words.append(f"--env={name}" if name in private else f"--env={name}={value}")
        unset = [f"--unset={name}" for name, value in changes.items() if value is None]
        words += [self._name, *(["/usr/bin/env", *unset] if unset else []), *THROUGH_SHELL, *argv]
        # Under cgroup v1, podman 5 would add a warning to the output of every program.
        return Launch(words, {**os.environ, "PODMAN_IGNORE_CGROUPSV1_WARNING": "1", **private})

    def stop(self) -> None:
        with self._lock:
            keeper, self._keeper = self._keeper, None
            if keeper and keeper.stdin:
                keeper.stdin.close()
            super().stop()
            if keeper:
                self._remove(keeper)

    def _remove(self, keeper: "subprocess.Popen[bytes]") -> None:
        with keeper:
            try:
                keeper.wait(2)
            except subprocess.TimeoutExpired:
                at_once = ["--time=0"] if self.engine.name == "podman" else []
                self.engine.query("rm", "--force", *at_once, self._name)
                keeper.kill()


def _run_options(engine: Engine, mounts: Sequence[Mount], *, network: bool, gpu: bool) -> list[str]:
    # Relabelling for SELinux would rewrite the user's checkout, and break its other readers.
    options = [*engine.limits, "--security-opt=label=disable", "--pull=never"]
    options += [f"--network={'host' if network else 'none'}", *_identity(engine, gpu=gpu)]
    options += ["--http-proxy=false"] if engine.name == "podman" else []
    options += ["--pids-limit=-1"] if engine.lifts_process_limit else []
    options += [f"--device={device}" for device in (gpu_devices() if gpu else ())]
    return options + [bind_option(mount) for mount in mounts if mount.path.exists()]


def _identity(engine: Engine, *, gpu: bool) -> list[str]:
    """The flags that make the caller the owner of whatever the container writes."""
    if engine.rootless:  # root in the container is the caller on the host
        return ["--user=0:0", *(["--group-add=keep-groups"] if engine.keeps_groups else [])]
    groups = set(os.getgroups())
    for device in map(Path, gpu_devices() if gpu else ()):
        groups |= {node.stat().st_gid for node in (device, *device.glob("*")) if not node.is_dir()}
    return [f"--user={os.geteuid()}:{os.getegid()}", *(f"--group-add={g}" for g in sorted(groups))]
