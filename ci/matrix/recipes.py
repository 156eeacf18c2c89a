"""How each project is built, and the variants that change it. The facts are in ci/data/."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path

from envs.support.datafile import read_bundled
from envs.support.records import read_record
from envs.support.table import Table

DATA = Path(__file__).resolve().parents[1] / "data"
BUNDLED_PROJECTS = DATA.parent / "projects"
DEFAULT_VARIANT = "default"


@dataclass(frozen=True)
class Recipe:
    name: str
    envs: Sequence[str]
    gpu_targets: Sequence[str]
    """With `envs`, the project's default matrix."""
    bundled: bool = False
    """One of our own, in ci/projects/."""
    cores: int = 1
    """What a cell asks of a cluster, and its weight when cells share a machine."""
    job_megabytes: int = 500
    """The memory of one compiler, until a run has measured it."""
    source_seconds: float = 2.0
    """The mean CPU time of one compile in a Release build, until a run has measured it."""
    scan_seconds: float = 0.0
    """Set if the objects can be shared between targets. Each target pays this for a source."""
    source_counts: Mapping[str, int] = field(default_factory=dict)
    """The sources of a full build, by the first pattern that matches the target."""
    source_megabytes: float = 0.5
    """The disk space that a full build and its installation take, for each source."""
    configured_megabytes: int = 1
    setup_seconds: float = 6.0
    """For the doctor and configure stages."""
    upstream: str | None = None
    folders: Sequence[str] = ()
    """What it needs of the monorepo, its own folder first."""
    options: Mapping[str, str] = field(default_factory=dict)
    """CMake options, each passed only to a tree that has it."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Set for the build, unless the environment has them."""
    chain_options: Mapping[str, str] = field(default_factory=dict)
    library_folder: str | None = None
    """All that the library variant builds, and a chain too if a tree lacks the `chain_options`."""
    library_components: Sequence[str] = ()
    """The CPack components that hold it."""
    test_options: Mapping[str, str] = field(default_factory=dict)
    test_targets: Sequence[str] = ()
    smoke: Sequence[str] = ()
    """Patterns of cheap, telling sources. A smoke build takes the smallest match of each."""
    smoke_skips: Sequence[str] = ()
    """Patterns of costly generated files that every object waits for, but none of these reads."""
    device_sources: Sequence[str] = ()
    """Patterns of sources that instantiate kernels from headers, the cheapest first."""
    kernel_folder: str | None = None
    """Set when the library holds no device code, only the text of the kernels in this folder."""
    kernels: Sequence[str] = ()
    """Those that are known to compile offline with `kernel_flags`."""
    kernel_flags: Sequence[str] = ()
    loads: str | None = None
    """A built program that starts without a GPU."""

    @property
    def doctor_project(self) -> str:
        return "cmake" if self.bundled else self.name


@cache
def recipes() -> Mapping[str, Recipe]:
    return {
        name: Recipe(name, **keys) for name, keys in read_bundled(DATA / "recipes.toml").items()
    }


@dataclass(frozen=True)
class Variant:
    name: str
    projects: tuple[str, ...] = ()
    gpu_targets: tuple[str, ...] = ()
    """With `projects`, patterns of what it applies to. Empty: everything."""
    defines: Mapping[str, str] = field(default_factory=dict)
    options: Mapping[str, str] = field(default_factory=dict)
    """Like `defines`, but passed only to a tree that has them."""
    requires: tuple[str, ...] = ()
    """Options without which a tree cannot be built this way."""
    flags: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)
    build_targets: tuple[str, ...] = ()
    smoke: tuple[str, ...] = ()
    xnack: bool = False
    chain: bool = False
    """Build CK first, MIOpen against it, and the clients against both."""
    library: bool = False
    """Build the recipe's `library_folder` and nothing else."""
    deps: bool = False
    """First build what the tree's requirements.txt lists."""


def read_variants(tables: Table) -> dict[str, Variant]:
    variants = (_variant(name.strip().lower(), tables.table(name)) for name in tables.raw)
    return {variant.name: variant for variant in variants}


def _variant(name: str, table: Table) -> Variant:
    table.only(*(key.name for key in fields(Variant) if key.name != "name"))
    patterns = {
        key: tuple(text.strip().lower() for text in table.strings(key))
        for key in ("projects", "gpu_targets")
    }
    flags = " ".join(table.strings("flags"))
    return read_record(Variant, table, name=name, flags=flags, **patterns)


@cache
def shipped_variants() -> Mapping[str, Variant]:
    path = DATA / "variants.toml"
    return read_variants(Table(read_bundled(path), str(path)))
