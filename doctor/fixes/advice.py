"""Turning "install this" and "set that" into commands for the distro at hand."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence

from doctor.core.check import Context, once
from doctor.core.model import Fix
from envs.catalog.distro import Distro, identify
from envs.catalog.profiles import load_profile
from envs.runners.base import Variables

_REPAIR_APT = "sudo apt-get update && sudo apt-get --fix-broken --no-remove install -y"


@once
def distro(context: Context) -> Distro | None:
    runner = context.runner
    text = runner.read_text("/etc/os-release") or runner.read_text("/usr/lib/os-release")
    return identify(text) if text else None


def install(context: Context, *needs: str, **values: str) -> tuple[str, ...]:
    """Commands that install `needs` where the doctor is looking. Empty if nothing supplies them."""
    from envs.catalog import amd
    from envs.catalog.packages import install_commands

    if (found := distro(context)) is None:
        return ()
    if rocm := _rocm_outside_the_distro(context):
        root, release = rocm
        if root.startswith("/opt/rocm") and "amd" in load_profile(found.profile or "common"):
            values.setdefault("rocm", release)
        else:  # a package of another release would leave a mix, which is worse than the gap
            needs = tuple(need for need in needs if need not in amd.release_bound_needs())
    return fitted(context, install_commands(found, needs, values, sudo=True))


@once
def _rocm_outside_the_distro(context: Context) -> tuple[str, str] | None:
    """The root and release of the ROCm in use, unless it is the distro's own."""
    from doctor.toolchain.installs import installs
    from envs.catalog import amd

    rocm = next(iter(installs(context)), None) if context.runner.runs_programs else None
    if rocm is None or rocm.root == "/usr" or rocm.version is None:
        return None
    stated = context.runner.read_text(f"{rocm.root}/.info/version") or ""
    return rocm.root, amd.read_version(stated.partition("-")[0]) or rocm.version


def fitted(context: Context, commands: Sequence[str]) -> tuple[str, ...]:
    """Commands written for any machine of this distro, made to run on this one."""
    if any("apt-get install" in command for command in commands) and _apt_is_stuck(context):
        commands = (_REPAIR_APT, *commands)
    if context.runner.runs_programs and context.runner.is_root:
        return tuple(map(without_sudo, commands))
    return tuple(commands)


def without_sudo(command: str) -> str:
    return re.sub(r"(^|[|&;] )sudo ", r"\1", command)


@once
def _apt_is_stuck(context: Context) -> bool:
    """After a forced removal, apt installs nothing until the hole is filled."""
    if not context.runner.runs_programs:
        return False
    # Without the package lists, apt reads only what is installed, and answers at once.
    installed_only = "-o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts=/dev/null"
    no_files = "-o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache="
    done = context.runner.shell(f"apt-get --simulate check {installed_only} {no_files}")
    return "nmet dependencies" in done.output


def options(defines: Mapping[str, str]) -> str:
    return " ".join(f"-D{name}={shlex.quote(value)}" for name, value in defines.items())


def exports(variables: Variables) -> tuple[str, ...]:
    return tuple(
        f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"
        for name, value in variables.items()
    )


def set_variables(text: str, variables: Variables) -> Fix:
    return Fix(text, exports(variables), variables=variables)
