"""From needs to the commands that install them, for the doctor's advice and for images.

A need is a name for a dependency that is the same on every distro, such as "boost".
"""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from envs.catalog import amd
from envs.catalog.distro import Distro
from envs.catalog.profiles import Profile, load_data, load_profile

T = TypeVar("T")

NEEDS = frozenset(
    """
    cxx libstdcxx newer-gcc cmake ninja make git git-lfs dvc ccache pkg-config python newer-python
    certificates boost boost-static boost-compatible sqlite3 bzip2 zstd nlohmann-json eigen gtest
    fplus frugally-deep half hip hip-compiler device-libs comgr hiprtc rocm-cmake rocminfo rocblas
    hipblas hipblas-common hipblaslt rocrand roctracer rocprofiler-sdk composable-kernel rocmlir
    gtest-source miopen bubblewrap mmdebstrap uidmap podman python-venv
    """.split()  # noqa: SIM905
)
DISTRO_ROCM = "distro"
"""Given as the release if the machine has the distro's ROCm. AMD's packages are then not used."""
PACKAGE_NAME = r"\w[\w.+-]*"
REPOSITORY_FILES = (
    "/etc/apt/sources.list /etc/apt/sources.list.d/* /etc/yum.repos.d/* /etc/zypp/repos.d/*"
)
_PLACEHOLDER = re.compile(r"\{([a-z]+)\}")


@dataclass(frozen=True)
class Installation:
    """Shell commands that add repositories, the packages, and commands that follow them."""

    setup: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    then: tuple[str, ...] = ()
    unavailable: tuple[str, ...] = ()
    """The needs that nothing supplies."""


def install_commands(
    distro: Distro, needs: Sequence[str], values: Mapping[str, str] | None = None, *, sudo: bool
) -> tuple[str, ...]:
    """Commands that run as printed. Needs that the distro has no package for are left out.

    `values` may give `gcc` and `llvm` (major versions) and `rocm`: a release of AMD's, with its
    `gpu_family` if it has one, or DISTRO_ROCM.
    """
    if not distro.profile or not distro.manager:
        return ()
    profile, prefix = load_profile(distro.profile), "sudo " if sudo else ""
    known = {**(values or {}), "sudo": prefix}
    # A repository for another release of the distro could break the machine.
    plan = resolve(profile, needs, known, repositories=distro.exact)
    install = install_by_name(distro.manager, plan.packages, prefix) if plan.packages else ()
    return (*plan.setup, *install, *plan.then)


def resolve(
    profile: Profile, needs: Iterable[str], values: Mapping[str, str], *, repositories: bool = True
) -> Installation:
    entries, sources, known = _catalogue(profile, values)
    setup, packages, then, unavailable = [], [], [], []
    for need in needs:
        entry = entries.get(f"{need}:{known.get('gcc')}") or entries.get(need, {})
        names = _fill(entry.get("names", ""), known).split()
        usable = names and all(re.fullmatch(PACKAGE_NAME, name) for name in names)
        if not usable or ("from" in entry and not repositories):
            unavailable.append(need)
            continue
        lines = (line for source in entry.get("from", ()) for line in sources[source])
        setup += [_fill(line, known | {"package": names[0]}) for line in lines]
        packages += names
        then += [_fill(line, known) for line in entry.get("then", ())]
    return Installation(_once(setup), _once(packages), _once(then), _once(unavailable))


def _catalogue(
    profile: Profile, values: Mapping[str, str]
) -> tuple[dict[str, Any], dict[str, Sequence[str]], dict[str, str]]:
    """A distro's packages, repositories and template values, with AMD's among them."""
    entries, sources = dict(profile["packages"]), dict(profile.get("repositories", {}))
    major = profile.get("distro", "").rpartition("-")[2].partition(".")[0]
    known = {"major": major, **profile.get("values", {}), **values}
    if values.get("rocm") == DISTRO_ROCM:
        entries = _distro_rocm(profile) | entries
    elif release := _amd_release(profile, values):
        after = profile["amd"].get("after", {}).get(release.layout, ())
        origin = {"from": [*profile["amd"].get("from", ()), "amd", *after]}
        entries = {need: entry | origin for need, entry in release.packages.items()} | entries
        sources["amd"] = release.setup
        known |= release.values
    return entries, sources, known


def _distro_rocm(profile: Profile) -> dict[str, Any]:
    """Ubuntu takes its own ROCm packages from Debian, under the same names."""
    if not (relative := profile.get("amd", {}).get("distro_rocm_like")):
        return {}
    packages, of_rocm = load_profile(relative)["packages"], load_data("amd")["layouts"]["classic"]
    return {need: it for need, it in packages.items() if need in of_rocm and "from" not in it}


def _amd_release(profile: Profile, values: Mapping[str, str]) -> amd.Release | None:
    """None for a ROCm that AMD does not package for this distro, so that releases never mix."""
    if "amd" not in profile:
        return None
    version = amd.read_version(values.get("rocm") or amd.default_version(profile))
    if not version or not amd.is_supported(profile, version):
        return None
    return amd.release(profile, version, values.get("gpu_family"))


def merge_commands(commands: Iterable[str | Sequence[str]]) -> tuple[str, ...]:
    """Fold commands, or lists of them, into one plan with one install for each package manager."""
    lists = ([item] if isinstance(item, str) else item for item in commands)
    plan = _once(command for listed in lists for command in listed)
    for manager in load_data("managers"):
        for prefix in ("", "sudo "):
            plan = _merge_installs(plan, manager, prefix)
    return plan


def installed_by(commands: Sequence[str]) -> tuple[str, tuple[str, ...]] | None:
    """The package manager and packages of advised commands. None if they do anything more."""
    for manager, driver in load_data("managers").items():
        plain = [text.removeprefix("sudo ") for text in commands]
        pattern = rf"{re.escape(driver['install'])}((?: {PACKAGE_NAME})+)"
        installs = [re.fullmatch(pattern, text) for text in plain if text != driver.get("refresh")]
        if installs and all(installs):
            return manager, _once(name for match in installs if match for name in match[1].split())
    return None


def _merge_installs(plan: Sequence[str], manager: str, prefix: str) -> tuple[str, ...]:
    """Merge installs into the first, after all commands that add repositories."""
    driver = load_data("managers")[manager]
    pattern = re.compile(rf"{prefix}{re.escape(driver['install'])}((?: {PACKAGE_NAME})+)")
    installs = {command: match[1] for command in plan if (match := pattern.fullmatch(command))}
    if not installs:
        return tuple(plan)
    merged = install_by_name(manager, _once("".join(installs.values()).split()), prefix)
    first = plan.index(next(iter(installs)))
    before = [command for command in plan[:first] if command not in merged]
    after = [command for command in plan[first:] if command not in (*merged, *installs)]
    setup = [line for line in after if "setup" in driver and re.search(driver["setup"], line)]
    return _once([*before, *setup, *merged, *after])


def install_by_name(manager: str, packages: Sequence[str], prefix: str) -> tuple[str, ...]:
    driver = load_data("managers")[manager]
    names = " ".join(map(shlex.quote, packages))
    commands = (driver.get("refresh"), f"{driver['install']} {names}")
    return tuple(prefix + command for command in commands if command)


def succeeded(command: str, returncode: int) -> bool:
    """Whether an advised command did its job. zypper also has non-zero codes for success."""
    drivers = load_data("managers").values()
    tolerated = (driver.get("tolerate", ()) for driver in drivers if driver["install"] in command)
    return returncode == 0 or any(returncode in codes for codes in tolerated)


def _fill(template: str, values: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda match: str(values.get(match[1], match[0])), template)


def _once(items: Iterable[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(items))
