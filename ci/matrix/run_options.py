"""Every option of a run, declared once.

A field of `RunOptions` gives the flag (`--fail-on` for `fail_on`), its help, the key under `[run]`
in rocm-ci.toml, and its part of the command that reproduces a cell. nox, Slurm and `--failed` all
go through these, so a new option needs only a new field.
"""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from ci.matrix import values
from ci.matrix.shards import Shard, parse_count, parse_shard
from envs.runners.container_engines import ENGINES
from envs.support.errors import UsageError, unknown

BUILD, RUN, THIS_TIME = "the build", "the run", "this time"
DEPTHS = ("configure", "smoke", "syntax", "full", "test")
DEFAULT_OUT = Path("rocm-ci-out")


@dataclass(frozen=True)
class Kind:
    """How a value is typed. An option whose default is a tuple takes any number of them."""

    metavar: str | None
    read: Callable[[str], Any]
    """For an option that takes many values, this returns a sequence."""
    write: Callable[[Any], str] = str
    choices: Sequence[str] | None = None


def one_of(*choices: str) -> Kind:
    def read(typed: str) -> str:
        if (value := typed.strip().lower()) not in choices:
            raise unknown("value", typed, choices)
        return value

    return Kind(None, read, choices=choices)


def _shell_words(typed: str) -> list[str]:
    try:
        return shlex.split(typed)
    except ValueError as error:
        raise UsageError(f"{error} in {typed!r}") from None


SWITCH = Kind(None, bool)
FOLDER = Kind("DIR", Path)
"""Relative to the current folder, or to the rocm-ci.toml that names it."""
COUNT = Kind("N", values.positive)
RETRIES = Kind("N", lambda typed: values.whole_number(typed, 0, 5))
SIZE = Kind("SIZE", values.size, lambda size: f"{size >> 10}K")
TIME = Kind("TIME", values.duration, lambda seconds: f"{seconds}s")
REGEX = Kind("REGEX", values.ctest_pattern)
ARTIFACT_KINDS = Kind(
    "LIST", lambda typed: list(map(one_of("tar", "deb", "rpm").read, values.names(typed)))
)
WORDS = Kind("OPTIONS", _shell_words, shlex.quote)


@dataclass(frozen=True)
class Option:
    kind: Kind
    about: str
    group: str = BUILD
    """Its heading in --help. Options of THIS_TIME are neither saved nor reproduced."""
    flags: tuple[str, ...] | None = None
    """None: `--name`. Empty: it can be set only in rocm-ci.toml."""
    in_file: bool = True
    adds_to_file: bool = False
    """The flag's values are added to those of the file, and do not replace them."""
    name: str = ""
    many: bool = False

    @property
    def spellings(self) -> tuple[str, ...]:
        return (f"--{self.name.replace('_', '-')}",) if self.flags is None else self.flags

    def read(self, typed: Sequence[str], folder: Path) -> Any:
        if self.kind is FOLDER:
            paths = tuple(values.path(text, folder) for text in typed)
            return paths if self.many else paths[-1]
        each = [self.kind.read(text) for text in typed]
        return tuple(item for items in each for item in items) if self.many else each[-1]


def option(default: object, kind: Kind, about: str, group: str = BUILD, **more: Any) -> Any:
    return field(default=default, metadata={"kind": kind, "about": about, "group": group, **more})


@dataclass(frozen=True)
class RunOptions:
    """docs/configuration.md describes each."""

    base: str | None = option(
        None, Kind("GIT_REF", str), "say whether each failure is new since this ref", in_file=False
    )
    depth: str = option("smoke", one_of(*DEPTHS), "how far each cell goes (default: smoke)")
    build_target: tuple[str, ...] = option(
        (), Kind("LIST", values.build_targets), "build these CMake targets and nothing else"
    )
    tests: str | None = option(None, REGEX, "build and run only the tests with such a name")
    exclude_tests: str | None = option(None, REGEX, "leave out the tests with such a name")
    test_labels: str | None = option(None, REGEX, "the same as --tests, by CTest label")
    exclude_test_labels: str | None = option(None, REGEX, "leave out the tests with such a label")
    step: tuple[str, ...] = option(
        (), Kind("LIST", values.names), "run only these [step.NAME] of rocm-ci.toml, or none"
    )
    artifacts: tuple[str, ...] = option(
        (), ARTIFACT_KINDS, "tar, deb, rpm: put the build under artifacts/ in --out, and prove it"
    )
    trust_config: bool = option(
        False, SWITCH, "with --base, apply the change's own rocm-ci.toml in full", in_file=False
    )
    base_cells: str = option(
        "failed", one_of("failed", "all"), "which cells to build on the base (default: failed)"
    )
    budget: float = option(
        900.0, TIME, "for each cell to check the sources that a change affects (default: 15m)"
    )
    require_coverage: bool = option(False, SWITCH, "fail if a change is only partly checked")
    strict: bool = option(False, SWITCH, "refuse to turn off an optional feature")
    install_missing: bool = option(
        False, SWITCH, "add the packages that a cell lacks, in a cached layer over its environment"
    )
    require_gpu: bool = option(False, SWITCH, "at depth test, fail where there is no GPU")
    network: bool = option(False, SWITCH, "let environments reach the network")
    mounts: tuple[Path, ...] = option(
        (), FOLDER, "let environments read this folder", flags=("--mount",), adds_to_file=True
    )

    out: Path = option(  # noqa: RUF009
        DEFAULT_OUT, FOLDER, f"for results, reports and logs (default: {DEFAULT_OUT})", RUN
    )
    engine: str = option("auto", one_of(*ENGINES), "what runs the environments", RUN)
    compiler_cache: str = option(
        "auto", one_of("auto", "ccache", "sccache", "none"), "auto takes the first installed", RUN
    )
    no_sharing: bool = option(
        False, SWITCH, "compile sources without device code again for each target", RUN
    )
    remote_cache: str | None = option(None, Kind("URL", str.strip), "", RUN, flags=())
    untrusted_remote_cache: str | None = option(None, Kind("URL", str.strip), "", RUN, flags=())
    fail_on: Literal["any", "new"] = option(
        "any", one_of("any", "new"), "new lets pre-existing failures through", RUN
    )
    jobs: int | None = option(
        None, COUNT, "cores for all cells together", RUN, flags=("-j", "--jobs")
    )
    memory: int | None = option(None, SIZE, "memory for all cells together, such as 64G", RUN)
    timeout: float | None = option(None, TIME, "for each cell, such as 2h", RUN)
    retries: int = option(1, RETRIES, "after infrastructure failures", RUN)
    shards: int = option(
        1, Kind("N", parse_count), "split each cell over N Slurm jobs or Jenkins agents", RUN
    )

    failed: bool = option(
        False, SWITCH, "rerun what failed in --out, with the same flags", THIS_TIME
    )
    fresh: bool = option(False, SWITCH, "start from empty build folders", THIS_TIME)
    shard: Shard | None = option(  # noqa: RUF009
        None, Kind("K/N", parse_shard), "build only part K of N of each cell", THIS_TIME
    )
    plan: Path | None = option(  # noqa: RUF009
        None, Kind("FILE", Path), "a saved plan, whose costs balance the shards", THIS_TIME
    )
    executor: str = option("local", one_of("local", "slurm"), "default: local", THIS_TIME)
    sbatch: tuple[str, ...] = option(
        (), WORDS, "for every Slurm job, as in --sbatch='-p build -A ml'", THIS_TIME
    )
    sbatch_gpu: tuple[str, ...] = option(
        (), WORDS, "added for cells that test, where {target} stands for the GPU", THIS_TIME
    )

    defines: Mapping[str, str] = field(default_factory=dict)
    """From -D. Those of rocm-ci.toml are in `Config`, since they can differ between projects."""


OPTIONS = {
    key.name: Option(**key.metadata, name=key.name, many=isinstance(key.default, tuple))
    for key in fields(RunOptions)
    if key.metadata
}
FILE_OPTIONS = {name: o for name, o in OPTIONS.items() if o.in_file and o.group != THIS_TIME}
