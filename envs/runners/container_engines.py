"""Finding a container engine that works here, and working around what is wrong with it."""

import json
import os
import resource
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from envs.runners.host_programs import find_program, install_script
from envs.support.errors import InfrastructureError
from envs.support.process import Completed, run_on_host

ENGINES = ("auto", "bubblewrap", "podman", "docker", "apptainer")
CONTAINER_ENGINES = ENGINES[2:]

_PROBE_SECONDS = 30
_FIXES = (
    (
        ("permission denied", "docker"),
        "Join its group with `sudo usermod -aG docker $USER`, then log in again.",
    ),
    (("connect to the docker",), "Start it with `sudo systemctl start docker`."),
    (("/dev/fuse",), "Unpack it with `apptainer build --sandbox`, and examine that with --rootfs."),
    (("newuidmap",), "Install the uidmap package (shadow-utils on Red Hat, shadow on SUSE)."),
    (("subuid",), "Ask an administrator for a range in /etc/subuid and /etc/subgid."),
    (("namespace",), "Ask an administrator to set user.max_user_namespaces above 0."),
    (("overlay",), "Install fuse-overlayfs, and keep the engine's storage off NFS and Lustre."),
    (
        ("bind source path does not exist",),
        "The daemon does not see this machine's files, as happens when its socket is handed "
        "into a container. Mount the directory at the same path in both.",
    ),
)


@dataclass(frozen=True)
class Engine:
    name: str
    command: tuple[str, ...]
    """The program, with the global flags that this machine calls for."""
    limits: tuple[str, ...] = ()
    """Flags that keep its resource limits within those of this machine."""
    rootless: bool = False
    keeps_groups: bool = False
    """Whether a rootless container can have the caller's groups, which GPU devices need."""
    lifts_process_limit: bool = False
    expands_variables: bool = False
    """Whether it has a shell expand the values of variables, as SingularityCE did before 3.10."""

    def query(self, *arguments: str, timeout: float = _PROBE_SECONDS) -> Completed:
        return run_on_host([*self.command, *arguments], timeout=timeout)


def failure(engine: str, action: str, done: Completed) -> InfrastructureError:
    """An error with the engine's message, and the fix if we know one."""
    lines = [line.strip() for line in done.output.splitlines() if line.strip()]
    relevant = [line for line in lines if "--help" not in line and not line.startswith("{")]
    said = "it does not answer" if done.timed_out else " ".join(relevant[-2:])[:600]
    fixes = (fix for signs, fix in _FIXES if all(sign in said.lower() for sign in signs))
    return InfrastructureError(f"{engine} cannot {action}: {said} {next(fixes, '')}".strip())


@cache
def probe(name: str) -> Engine:
    """Raises InfrastructureError with the reason if the engine cannot be used."""
    program = find_program(name) or (name == "apptainer" and find_program("singularity"))
    if not program:
        raise InfrastructureError(f"{name} is not installed")
    if name == "apptainer":
        return _apptainer(program)
    information = _information(name, program)
    if name == "podman" or "host" in information:  # podman can be installed under Docker's name
        return _podman(program, information["host"])
    rootless = any("rootless" in option for option in information.get("SecurityOptions") or ())
    return Engine("docker", (program,), rootless=rootless)


def _information(name: str, program: str) -> Mapping[str, Any]:
    done = run_on_host([program, "info", "--format", "{{json .}}"], timeout=_PROBE_SECONDS)
    try:
        answer = json.loads(done.stdout)
    except ValueError:
        answer = None
    if not isinstance(answer, dict):
        raise failure(name, "be used", done)
    if errors := answer.get("ServerErrors"):
        raise failure(name, "be used", Completed(1, stderr="\n".join(errors)))
    if not done.ok:
        raise failure(name, "be used", done)
    return answer


def _podman(program: str, host: Mapping[str, Any]) -> Engine:
    """`host` is the section of that name in `podman info`."""
    runtime, unified = host["ociRuntime"]["name"], host["cgroupVersion"] == "v2"
    rootless, command = host["security"]["rootless"], [program]
    if runtime == "crun" and not unified and os.path.isdir("/sys/fs/cgroup/unified"):
        if not find_program("runc"):
            raise InfrastructureError("podman's crun refuses hybrid cgroups. Install runc.")
        runtime, command = "runc", [program, "--runtime", "runc"]
    return Engine(
        "podman",
        tuple(command),
        _attainable_limits(),
        rootless,
        keeps_groups=rootless and runtime == "crun",
        lifts_process_limit="pids" in (host.get("cgroupControllers") or ())
        and (unified or not rootless),
    )


def _attainable_limits() -> tuple[str, ...]:
    """podman asks for a million of each by default, and fails where the hard limit is lower."""
    kinds = {"nofile": resource.RLIMIT_NOFILE, "nproc": resource.RLIMIT_NPROC}
    hard = {name: resource.getrlimit(kind)[1] for name, kind in kinds.items()}
    # It also lowers its own process limit to the kernel's before it starts anything.
    hard["nproc"] = min(hard["nproc"], int(Path("/proc/sys/kernel/pid_max").read_text()))
    return tuple(f"--ulimit={name}={limit}:{limit}" for name, limit in hard.items() if limit > 0)


def _apptainer(program: str) -> Engine:
    done = run_on_host([program, "version"], timeout=_PROBE_SECONDS)
    if not done.ok:
        raise failure("apptainer", "be used", done)
    rootless = os.geteuid() != 0
    # For root it asks for every capability, and fails on a machine that withholds one.
    limits = () if rootless or _has_every_capability() else ("--no-privs",)
    options = run_on_host([program, "exec", "--help"], timeout=_PROBE_SECONDS).output
    if "--mount" not in options:
        raise InfrastructureError(
            f"{program} {done.stdout.strip()} is too old. Use Apptainer, or SingularityCE 3.9 "
            "or later."
        )
    command = (program, "--silent", "--nocolor")
    return Engine(
        "apptainer", command, limits, rootless, expands_variables="--no-eval" not in options
    )


def _has_every_capability() -> bool:
    held = Path("/proc/self/status").read_text().partition("CapPrm:")[2].split()[0]
    highest = int(Path("/proc/sys/kernel/cap_last_cap").read_text())
    return int(held, 16).bit_count() > highest  # one bit for each, numbered from 0


def first_working(purpose: str, *refusals: str) -> Engine:
    """`refusals` say why other ways of serving `purpose` have already failed."""
    reasons = list(refusals)
    for name in CONTAINER_ENGINES:
        try:
            return probe(name)
        except InfrastructureError as error:
            reasons.append(str(error))
    if not refusals and not find_program("podman"):
        reasons += [f"To get podman: {script}" for script in [install_script("podman")] if script]
    raise InfrastructureError("\n  ".join([f"no engine can run {purpose}:", *reasons]))
