"""The environments that a cell can run in: the shipped ones, and the user's own."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from envs.catalog import amd
from envs.catalog.distro import Distro, host_distro, named
from envs.catalog.profiles import Profile, load_profile, profile_names
from envs.catalog.user_environments import add_user_profiles
from envs.support.errors import UsageError
from envs.support.table import Table
from envs.support.versions import series_of

DEFAULT_ENVIRONMENT = "debian-13"
HOST = "host"


@dataclass(frozen=True)
class Environment:
    name: str
    profile: Profile = field(repr=False, compare=False)
    """Its data file, merged with those that it extends."""
    added_packages: tuple[str, ...] = ()
    """Installed in a layer of their own, over what the definition gives."""

    def with_packages(self, manager: str, packages: Iterable[str]) -> Environment:
        """`manager` is its package manager, which for a ready-made image has to be found out."""
        added = tuple(sorted({*self.added_packages, *packages}))
        for name in added:  # a build may have chosen the name, and apt would read -x as an option
            if not re.fullmatch(r"\w[\w.+:-]*", name):
                raise UsageError(f"{name!r} is not the name of a package")
        return Environment(self.name, {**self.profile, "manager": manager}, added)

    @property
    def base(self) -> Environment:
        """The environment without its added packages."""
        return Environment(self.name, self.profile)

    @property
    def runtime(self) -> Environment:
        """The bare distro with the same repositories, to which run-time packages can be added."""
        return Environment(self.name, {**self.profile, "is_runtime": True})

    @property
    def about(self) -> str:
        return str(self.profile.get("about", ""))

    @property
    def image(self) -> str | None:
        """The base image, or the finished image if the environment `is_ready_made`."""
        return self.profile.get("image")

    @property
    def is_host(self) -> bool:
        return self.image is None

    @property
    def is_ready_made(self) -> bool:
        return not self.is_host and "distro" not in self.profile

    @property
    def is_embedded(self) -> bool:
        """Whether it can be built and run without a container engine."""
        return bool(self.profile.get("suite"))

    @property
    def distro(self) -> Distro | None:
        """None for a ready-made image, whose distro is known only once it runs."""
        if self.is_host:
            return host_distro()
        return None if self.is_ready_made else named(self.profile["distro"])

    @property
    def defines(self) -> dict[str, str]:
        """The CMake options that a build there needs."""
        return Table(dict(self.profile), self.name).mapping("defines")

    @property
    def variables(self) -> dict[str, str]:
        return Table(dict(self.profile), self.name).mapping("variables")

    @property
    def chooses_rocm(self) -> bool:
        """Whether it installs from AMD's repositories, so that the ROCm version is a choice."""
        return "amd" in self.profile

    @property
    def rocm_version(self) -> str | None:
        """The ROCm that it has when none is asked for, if that is known."""
        if self.chooses_rocm:
            return amd.default_version(self.profile)
        return self.profile.get("own_rocm")


def environments(
    user_tables: Table | None = None, base_dir: Path | None = None
) -> Mapping[str, Environment]:
    """By name. Paths in `user_tables`, the [env.NAME] tables, are relative to `base_dir`."""
    shipped = {name: load_profile(name) for name in sorted(profile_names(), key=_natural)}
    profiles: dict[str, Profile] = {HOST: {"about": "This machine, as it is"}}
    profiles |= {name: profile for name, profile in shipped.items() if "image" in profile}
    if user_tables and user_tables.raw:
        profiles = add_user_profiles(profiles, user_tables, base_dir or Path.cwd())
    return {name: Environment(name, profile) for name, profile in profiles.items()}


def _natural(name: str) -> list[str]:
    return [part.zfill(4) if part.isdecimal() else part for part in name.split("-")]


def project_extras(environment: Environment, project: str) -> tuple[str, ...]:
    """The needs that only this project has, for the `extras` of `open_environment`."""
    profile = environment.profile
    options = profile.get("project_options", {}).get(project, ())
    wanted = [need for need in options if need not in profile.get("without", ())]
    return (*profile.get("project_needs", {}).get(project, ()), *wanted)


def unsupported_reason(environment: Environment, rocm_version: str | None) -> str | None:
    """Why the environment cannot have that ROCm. A malformed version raises UsageError."""
    typed = rocm_version or environment.profile.get("rocm_version")
    if not typed:
        return None
    version, name = amd.parse_version(typed), environment.name
    if environment.chooses_rocm:
        if amd.is_supported(environment.profile, version):
            return None
        spans = " or ".join(environment.profile["amd"]["supported"])
        return f"AMD does not support ROCm {version} on {name} (supported: {spans})"
    own = environment.rocm_version
    if own and series_of(own) == series_of(version):
        return None
    return f"{name} has {f'ROCm {own}' if own else 'its own ROCm'} and cannot be given {version}"


def require_supported(environment: Environment, rocm_version: str | None) -> None:
    if reason := unsupported_reason(environment, rocm_version):
        raise UsageError(reason)
