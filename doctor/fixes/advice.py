"""Making a fix for this machine: packages to install, variables to set or CMake options."""

import shlex
from collections.abc import Mapping, Sequence

from doctor.core.check import Context, once
from doctor.core.model import Finding, Fix
from doctor.toolchain.installs import installs
from envs.catalog.distro import Distro, identify
from envs.catalog.profiles import Profile, load_profile
from envs.runners.base import Runner, Variables
from envs.support.versions import series_of


@once
def distro(context: Context) -> Distro | None:
    return identify(text) if (text := os_release(context.runner)) else None


def os_release(runner: Runner) -> str | None:
    return runner.read_text("/etc/os-release") or runner.read_text("/usr/lib/os-release")


def distro_profile(context: Context) -> Profile:
    """Our data file for that distro. Empty if there is none."""
    found = distro(context)
    return load_profile(found.profile) if found and found.profile else {}


def sudo(context: Context) -> str:
    """What to put before a command that needs root: nothing, for root."""
    return "" if context.runner.runs_programs and context.runner.is_root else "sudo "


def install(context: Context, *needs: str, **values: str) -> tuple[str, ...]:
    """Commands that install `needs` where the doctor is looking. Empty if nothing supplies them."""
    from envs.catalog import amd
    from envs.catalog.packages import DISTRO_ROCM, install_commands

    if (found := distro(context)) is None:
        return ()
    rocm = next(iter(installs(context)), None) if context.runner.runs_programs else None
    if rocm and rocm.root == "/usr":
        values["rocm"] = DISTRO_ROCM
    elif rocm and rocm.release:
        if rocm.root.startswith("/opt/rocm") and "amd" in distro_profile(context):
            values.setdefault("rocm", rocm.release)
            if amd.is_packaged_by_gpu_family(rocm.release):
                family = amd.GPU_FAMILY.search(_amd_packages(context, rocm.release))
                values.setdefault("gpu_family", family[0] if family else "")
        else:  # a tarball or pip: the distro's ROCm packages would be of another release
            needs = tuple(need for need in needs if need not in amd.release_bound_needs())
    commands = install_commands(found, needs, values, sudo=bool(sudo(context)))
    return after_repair(context, commands)


def _amd_packages(context: Context, release: str) -> str:
    """Lists the installed packages of this release that are for one GPU family."""
    pattern = f"amdrocm*{series_of(release)}-gfx*"
    return context.runner.shell('dpkg-query -W "$1" | awk NF==2; rpm -qa "$1"', pattern).stdout


def after_repair(context: Context, commands: Sequence[str]) -> tuple[str, ...]:
    """The commands, preceded by a repair if apt would refuse to install anything."""
    if any("apt-get install" in command for command in commands) and _apt_is_stuck(context):
        apt = f"{sudo(context)}apt-get"
        return (f"{apt} update && {apt} --fix-broken --no-remove install -y", *commands)
    return tuple(commands)


@once
def _apt_is_stuck(context: Context) -> bool:
    """After a forced removal, apt installs nothing until the dependencies are repaired."""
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


def configure_with(defines: Mapping[str, str], purpose: str = "") -> Fix:
    opening = f"{purpose}: configure" if purpose else "Configure"
    return Fix(f"{opening} with {options(defines)}.", defines=defines)


def is_worked_around(finding: Finding, chosen: Mapping[str, str] | None = None) -> bool:
    """Whether CMake options alone fix or avoid it, without changing an option in `chosen`."""
    fix = finding.fix
    changes = fix.defines if fix.defines and not fix.commands else fix.without
    overruled = any((chosen or {}).get(name, value) != value for name, value in changes.items())
    return bool(changes) and not overruled
