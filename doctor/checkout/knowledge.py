"""What a tree's CMake files do not say: the facts in doctor/data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from envs.support.datafile import read_bundled

DATA = Path(__file__).parents[1] / "data"
PROJECT_NAMES = ("miopen", "ck")


@dataclass(frozen=True)
class Package:
    """The fields are described in dependencies.toml."""

    name: str
    title: str
    lookups: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    install: tuple[str, ...] = ()
    comes_with_hip: bool = False
    required_by: tuple[str, ...] = ()
    targets: str = ""
    cause: str = "dependency.missing"
    checked_by: str = ""
    advice: str = ""
    source_folder: str = ""


@dataclass(frozen=True)
class ProjectFacts:
    """The fields are described in projects.toml."""

    title: str
    cmake_name: str
    monorepo_folder: str
    option_prefix: str
    always_needs: tuple[str, ...] = ()
    usually_needs: tuple[str, ...] = ()
    unstated_needs: Mapping[str, str] = field(default_factory=dict)
    releases: Mapping[str, str] = field(default_factory=dict)
    release_marks: Mapping[str, str] = field(default_factory=dict)
    too_new_options: Mapping[str, str] = field(default_factory=dict)
    passing_options: Mapping[str, str] = field(default_factory=dict)
    data_types: tuple[str, ...] = ()
    optional_data: tuple[str, ...] = ()
    has_costly_tidy: bool = False


def _fields(table: dict[str, Any]) -> dict[str, Any]:
    return {
        key.replace("-", "_"): tuple(value) if isinstance(value, list) else value
        for key, value in table.items()
    }


@cache
def _packages() -> dict[tuple[str, bool], Package]:
    """The key is a name that a tree may look up, in lower case, and whether it names a program."""
    tables = read_bundled(DATA / "dependencies.toml")
    found: dict[tuple[str, bool], Package] = {}
    for name, table in tables.items():
        package = Package(name, **_fields({"install": [name], **table}))
        found |= {(lookup.lower(), False): package for lookup in package.lookups}
        found |= {(program, True): package for program in package.programs}
    return found


def package_named(name: str, *, is_program: bool = False) -> Package:
    return _packages().get((name.lower(), is_program)) or Package(name, name)


@cache
def _projects() -> dict[str, ProjectFacts]:
    tables = read_bundled(DATA / "projects.toml")
    return {name: ProjectFacts(**_fields(table)) for name, table in tables.items()}


def project_facts(project: str) -> ProjectFacts:
    return _projects().get(project) or ProjectFacts("", "", "", "")
