"""`rocm-ci.toml`: a team's matrix. Flags override it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from ci.matrix import step_tables, values
from ci.matrix.recipes import Variant, read_variants, recipes, shipped_variants
from ci.matrix.run_options import FILE_OPTIONS, SWITCH, Option
from ci.matrix.values import Source, Targets
from envs.catalog.definition import Environment, environments
from envs.support.commandline import split_list
from envs.support.configfile import find_config, open_config
from envs.support.errors import UsageError, unknown
from envs.support.table import Table

T = TypeVar("T")

AXES = ("projects", "envs", "gpu_targets", "variants", "rocm_versions")
_RUN_KEYS = ("source", "ref", *FILE_OPTIONS)
# writes_source has no effect any more, but files of version 1 may have it.
_PROJECT_KEYS = (*AXES[1:], "source", "ref", "defines", "smoke", "host_only", "writes_source")

Rule = Mapping[str, tuple[str, ...]]
"""Patterns for each axis. A cell fits the rule if it matches on every axis that has any."""


@dataclass(frozen=True)
class Axes:
    """The values of each axis of the matrix. An empty one is left to the defaults."""

    projects: tuple[str, ...] = ()
    envs: tuple[str, ...] = ()
    gpu_targets: tuple[Targets, ...] = ()
    variants: tuple[str, ...] = ()
    rocm_versions: tuple[str, ...] = ()

    def over(self, other: Axes) -> Axes:
        return Axes(*(getattr(self, axis) or getattr(other, axis) for axis in AXES))


@dataclass(frozen=True)
class ProjectConfig:
    axes: Axes = Axes()
    source: Source = field(default_factory=Source)
    defines: Mapping[str, str] = field(default_factory=dict)
    smoke: tuple[str, ...] = ()
    host_only: bool = False


@dataclass(frozen=True)
class Config:
    path: Path | None = None
    axes: Axes = Axes()
    include: tuple[Rule, ...] = ()
    exclude: tuple[Rule, ...] = ()
    source: Source = field(default_factory=Source)
    run: Mapping[str, Any] = field(default_factory=dict)
    """Defaults for the fields of `RunOptions`."""
    defines: Mapping[str, str] = field(default_factory=dict)
    projects: Mapping[str, ProjectConfig] = field(default_factory=dict)
    variants: Mapping[str, Variant] = field(default_factory=shipped_variants)
    steps: Mapping[str, step_tables.Step] = field(default_factory=dict)
    environment_tables: Table | None = None
    raw: Mapping[str, Any] = field(default_factory=dict)
    """The whole file, as TOML gives it."""

    @cached_property
    def environments(self) -> Mapping[str, Environment]:
        return environments(self.environment_tables, self.path.parent if self.path else None)

    def project(self, name: str) -> ProjectConfig:
        return self.projects.get(name, ProjectConfig())

    def read_axis(self, axis: str, typed: Iterable[str]) -> tuple[Any, ...]:
        """Canonical values from lists as people type them."""
        if axis == "gpu_targets":
            return tuple(dict.fromkeys(t for text in typed for t in values.cell_targets(text)))
        names = split_list(re.sub(r"\s*\+\s*", "+", ",".join(typed)))
        if axis == "rocm_versions":
            return tuple(dict.fromkeys(map(values.rocm_version, names)))
        kind, known = {
            "projects": ("project", recipes()),
            "envs": ("environment", self.environments),
            "variants": ("variant", self.variants),
        }[axis]
        for name in names:
            for part in name.split("+") if axis == "variants" else (name,):
                if part not in known:
                    raise unknown(kind, part, known)
        return tuple(names)


def load_config(path: Path | None = None, source: Path | None = None) -> Config:
    """Read `path`, or else the rocm-ci.toml of the current folder, or else that of `source`."""
    found = find_config(path, source)
    return config_from(open_config(found), found) if found else Config()


def config_from(top: Table, path: Path) -> Config:
    _refuse_misplaced(top)
    top.only("version", "matrix", "run", "defines", "project", "variant", "step", "env")
    variants = {**shipped_variants(), **_own_variants(top.table("variant"))}
    names = Config(path, variants=variants, environment_tables=top.table("env"))
    matrix = top.table("matrix").only(*AXES, "include", "exclude")
    run = top.table("run").only(*_RUN_KEYS)
    return Config(
        path,
        axes=_axes(matrix, names),
        include=tuple(_rule(rule, names) for rule in matrix.tables("include")),
        exclude=tuple(_rule(rule, names) for rule in matrix.tables("exclude")),
        source=_source(run, path.parent),
        run={n: _option(run, o, path.parent) for n, o in FILE_OPTIONS.items() if n in run},
        defines=_defines(top),
        projects=_projects(top.table("project"), names, path.parent),
        variants=variants,
        steps=_steps(top.table("step"), names),
        environment_tables=names.environment_tables,
        raw=top.raw,
    )


def _refuse_misplaced(top: Table) -> None:
    homes = {"matrix": (*AXES, "include", "exclude"), "run": _RUN_KEYS}
    for home, keys in homes.items():
        for key in keys:
            if key in top and not isinstance(top.raw.get(key), dict):
                raise UsageError(f"{top.where}: {key} belongs under [{home}]")


def _at(table: Table, key: str, read: Callable[..., T], *arguments: object) -> T:
    """Call `read`, and add the file's name and the key to its error."""
    try:
        return read(*arguments)
    except UsageError as error:
        if str(error).startswith(table.where.partition(": ")[0]):
            raise
        raise UsageError(f"{table.where}: {key}: {error}") from None


def _axes(table: Table, names: Config) -> Axes:
    axes = Axes(*(_at(table, axis, names.read_axis, axis, table.strings(axis)) for axis in AXES))
    for axis in AXES[:3]:
        if axis in table and not getattr(axes, axis):
            raise UsageError(f"{table.where}: {axis} is empty. Leave it out to get the defaults.")
    return axes


def _defines(table: Table) -> dict[str, str]:
    return _at(table, "defines", values.defines, table.mapping("defines"))


def _patterns(table: Table, names: Config) -> Rule:
    def patterns(axis: str) -> tuple[str, ...]:
        typed = table.strings(axis)
        wild = split_list(",".join(text for text in typed if "*" in text))
        exact = _at(table, axis, names.read_axis, axis, (t for t in typed if "*" not in t))
        return (*wild, *(map(values.target_label, exact) if axis == "gpu_targets" else exact))

    return {axis: patterns(axis) for axis in AXES}


def _steps(tables: Table, names: Config) -> dict[str, step_tables.Step]:
    each = {name: tables.table(name).only(*step_tables.KEYS, *AXES) for name in tables.raw}
    return {
        n: step_tables.read_step(n, table, _patterns(table, names)) for n, table in each.items()
    }


def _rule(table: Table, names: Config) -> Rule:
    rule = _patterns(table.only(*AXES), names)
    if not any(rule.values()):
        raise UsageError(f"{table.where}: an empty rule fits every cell. Give {', '.join(AXES)}.")
    return rule


def _own_variants(tables: Table) -> dict[str, Variant]:
    variants = read_variants(tables)
    for name, variant in variants.items():
        _at(tables, name, values.defines, variant.defines)
        for project in set(variant.projects) - recipes().keys():
            raise unknown("project", project, recipes(), where=f"{tables.where}: {name}")
        if not re.fullmatch(r"[^\s/+,;]+", name):
            raise UsageError(f"{tables.where}: {name!r} must hold no space and none of / + , ;")
    return variants


def _source(table: Table, folder: Path) -> Source:
    return values.source(table.optional("source", str), table.optional("ref", str), folder)


def _option(table: Table, option: Option, folder: Path) -> object:
    if option.kind is SWITCH:
        return table.require(option.name, bool)
    typed = table.strings(option.name) if option.many else [_number_or_text(table, option.name)]
    return _at(table, option.name, option.read, typed, folder)


def _number_or_text(table: Table, key: str) -> str:
    try:
        return f"{table.require(key, float):.15g}"
    except UsageError:
        return table.require(key, str)


def _projects(tables: Table, names: Config, folder: Path) -> dict[str, ProjectConfig]:
    tables.only(*recipes())
    projects = {}
    for name in filter(tables.__contains__, recipes()):
        table = tables.table(name).only(*_PROJECT_KEYS)
        projects[name] = ProjectConfig(
            _axes(table, names),
            _source(table, folder),
            _defines(table),
            table.strings("smoke"),
            table.get("host_only", bool, False),
        )
    return projects
