"""The kinds of package that CPack makes, and the commands that handle each."""

from __future__ import annotations

from dataclasses import dataclass

from ci.cell.context.job import Job
from ci.matrix.recipes import DATA
from envs.support.datafile import read_bundled


@dataclass(frozen=True)
class PackageFormat:
    """The commands are shell scripts, which get their files as arguments."""

    managers: list[str]
    """The package managers of the distros that use it."""
    installed: str
    """Prints the name of each installed package."""
    owner: str
    """Prints the name of the package that holds a file."""
    name: str
    declared: str
    """Prints the dependencies that a package file declares, one on each line."""
    install: str
    """Installs package files, even where a declared dependency is absent."""


FORMATS = {
    kind: PackageFormat(**keys)
    for kind, keys in read_bundled(DATA / "package-formats.toml").items()
}


def native_kind(job: Job) -> str | None:
    """`deb` or `rpm`. None for a distro that uses neither, and for a ready-made image."""
    manager = distro.manager if (distro := job.environment.distro) else None
    return next((kind for kind, known in FORMATS.items() if manager in known.managers), None)
