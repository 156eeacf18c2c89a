"""The matrix: which cells there are, and the settings that they run with."""

from __future__ import annotations

import hashlib
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Literal

from ci.matrix.config import AXES, SWITCHES, Axes, Config
from ci.matrix.recipes import DEFAULT_VARIANT, Recipe, Variant, recipes
from ci.matrix.values import TARGET_JOINT
from doctor import targets
from envs.catalog import definition
from envs.support.errors import UsageError

SCHEMA = 1
DEFAULT_OUT = Path("rocm-ci-out")
DEFAULT_PROJECTS = ("miopen", "ck", "canary")
_SMOKE_CORES = 4
_UNITS = dict.fromkeys(("engine", "fail_on", "base_cells", "retries", "compiler_cache", "jobs"), "")
_UNITS |= {"timeout": "s", "memory": "K"}


@dataclass(frozen=True)
class Cell:
    project: str
    env: str
    target: str
    """A target id, or several joined by `+`."""
    variant: str = DEFAULT_VARIANT
    """A variant's name, or several joined by `+`."""
    rocm_version: str | None = None

    @cached_property
    def id(self) -> str:
        """`project/env[@rocm_version]/target[/variant]`."""
        env = f"{self.env}@{self.rocm_version}" if self.rocm_version else self.env
        variant = "" if self.variant == DEFAULT_VARIANT else f"/{self.variant}"
        return f"{self.project}/{env}/{self.target}{variant}"

    @cached_property
    def slug(self) -> str:
        """The id in a form that is as unique, and safe as the name of a file, job or stash."""
        plain = re.sub(r"[^A-Za-z0-9./-]", "-", self.id)
        if plain != self.id or len(plain) > 120:
            plain = f"{plain[:120]}-{hashlib.sha256(self.id.encode()).hexdigest()[:6]}"
        return plain.replace("/", "_")

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(TARGET_JOINT.split(self.target))

    @property
    def recipe(self) -> Recipe:
        return recipes()[self.project]


@dataclass(frozen=True)
class Settings:
    """What all cells of a run share. docs/configuration.md describes each."""

    source: Path | None = None
    url: str | None = None
    """A git URL, in place of `source`."""
    ref: str | None = None
    cloned_from: tuple[str, str | None] | None = None
    """The URL and ref that were asked for, once `source` is their clone."""
    depth: str = "smoke"
    base: str | None = None
    base_cells: str = "failed"
    changes: tuple[str, ...] | None = None
    """Files changed since the base, relative to `source`, so they hold in the base's tree too."""
    defines: Mapping[str, str] = field(default_factory=dict)
    out: Path = DEFAULT_OUT
    engine: str = "auto"
    fail_on: Literal["any", "new"] = "any"
    retries: int = 1
    strict: bool = False
    require_gpu: bool = False
    network: bool = False
    fresh: bool = False
    jobs: int | None = None
    memory: int | None = None
    timeout: float | None = None
    compiler_cache: str = "auto"
    remote_cache: str | None = None
    mounts: tuple[Path, ...] = ()
    config: Config = field(default_factory=Config)

    def variants(self, cell: Cell) -> list[Variant]:
        return [self.config.variants[name] for name in cell.variant.split("+")]

    def is_chain(self, cell: Cell) -> bool:
        return any(variant.chain for variant in self.variants(cell))


@dataclass(frozen=True)
class Needs:
    """What a cell should be given by a cluster or an agent."""

    gpu: bool
    cores: int
    memory_mb: int


@dataclass(frozen=True)
class Plan:
    cells: tuple[Cell, ...]
    dropped: Mapping[Cell, str] = field(default_factory=dict)
    """Cells that cannot be built, each with the reason."""


def needs(cell: Cell, settings: Settings) -> Needs:
    chain = settings.is_chain(cell)
    recipe = recipes()["ck"] if chain else cell.recipe
    is_short = settings.depth in ("configure", "smoke") and not chain
    cores = settings.jobs or (min(recipe.cores, _SMOKE_CORES) if is_short else recipe.cores)
    memory_mb = settings.memory >> 20 if settings.memory else cores * recipe.job_megabytes + 500
    return Needs(settings.depth == "test", cores, memory_mb)


def make_plan(flags: Axes, settings: Settings) -> Plan:
    """Cross the axes. Each comes from the flags, or else from rocm-ci.toml or the recipe."""
    config = settings.config
    projects = flags.projects or config.axes.projects or _projects_in(settings)
    crossed = (cell for project in projects for cell in _cross(project, flags, config))
    wanted = [
        cell
        for cell in crossed
        if (not config.include or _fits(cell, config.include)) and not _fits(cell, config.exclude)
    ]
    if not wanted:
        raise UsageError(f"{config.path}: include and exclude leave no cell")
    return plan_of(wanted, settings)


def plan_of(cells: Iterable[Cell], settings: Settings) -> Plan:
    """Set aside the cells that cannot be built."""
    environments = settings.config.environments
    env_reason = cache(
        lambda env, version: definition.unsupported_reason(environments[env], version)
    )
    target_reason = cache(partial(_target_reason, settings))
    possible: dict[Cell, None] = {}
    dropped = {}
    for cell in cells:
        variants = settings.variants(cell)
        reason = (
            env_reason(cell.env, cell.rocm_version)
            or target_reason(cell.project, cell.target)
            or next(filter(None, (_variant_reason(cell, variant) for variant in variants)), None)
        )
        if reason:
            dropped[cell] = reason
        elif any(variant.xnack for variant in variants):
            possible[replace(cell, target="+".join(map(_with_xnack, cell.targets)))] = None
        else:
            possible[cell] = None
    return Plan(tuple(possible), dropped)


def parse_cell(cell_id: str, config: Config) -> Cell:
    def one(axis: str, typed: str) -> str:
        names = config.read_axis(axis, [typed])
        if len(names) != 1:
            raise malformed
        return names[0]

    malformed = UsageError(f"{cell_id!r} is not a cell id: project/env[@rocm]/target[/variant]")
    match = re.fullmatch(r"([^/]+)/([^/@]+)(?:@([^/]+))?/([^/]+)(?:/([^/]+))?", cell_id.strip())
    if not match:
        raise malformed
    project, env, version, target, variant = match.groups()
    return Cell(
        one("projects", project),
        one("envs", env),
        one("gpu_targets", target),
        one("variants", variant or DEFAULT_VARIANT),
        one("rocm_versions", version) if version else None,
    )


def _projects_in(settings: Settings) -> Sequence[str]:
    if not settings.source:
        return DEFAULT_PROJECTS[:2] if settings.url else DEFAULT_PROJECTS
    folders = {name: recipes()[name].folders[0] for name in DEFAULT_PROJECTS[:2]}
    if inside := [name for name, path in folders.items() if (settings.source / path).is_dir()]:
        return inside
    from doctor.checkout import locate

    return (locate(settings.source, None).project,)


def _cross(project: str, flags: Axes, config: Config) -> Iterator[Cell]:
    recipe = recipes()[project]
    defaults = Axes((), tuple(recipe.envs), tuple(recipe.gpu_targets), (DEFAULT_VARIANT,))
    axes = flags.over(config.project(project).axes).over(config.axes).over(defaults)
    versions: Sequence[str | None] = axes.rocm_versions or (None,)
    for env, version, target, variant in itertools.product(
        axes.envs, versions, axes.gpu_targets, axes.variants
    ):
        yield Cell(project, env, target, variant, version)


def _matches(value: str, patterns: Sequence[str]) -> bool:
    return not patterns or any(fnmatchcase(value, pattern) for pattern in patterns)


def _fits(cell: Cell, rules: Iterable[Axes]) -> bool:
    values = (cell.project, cell.env, cell.target, cell.variant, cell.rocm_version or "")
    return any(
        all(_matches(value, getattr(rule, axis)) for axis, value in zip(AXES, values, strict=True))
        for rule in rules
    )


def _target_reason(settings: Settings, project: str, cell_target: str) -> str | None:
    def reason(release: str | None) -> str | None:
        each = TARGET_JOINT.split(cell_target)
        return next(
            filter(None, (targets.unsupported_reason(project, t, release) for t in each)), None
        )

    if not reason(None) or settings.url or settings.ref or settings.config.project(project).source:
        return None  # of a tree that is still to be fetched, only the doctor can tell
    if not settings.source or recipes()[project].bundled:
        return reason(None)
    from doctor.checkout import read_checkout

    release = read_checkout(settings.source, project).rocm_release
    return reason(release) if release else None


def _variant_reason(cell: Cell, variant: Variant) -> str | None:
    if not _matches(cell.project, variant.projects):
        return f"the {variant.name} variant is only for {', '.join(variant.projects)}"
    if variant.gpu_targets and not any(_matches(t, variant.gpu_targets) for t in cell.targets):
        return f"the {variant.name} variant is only for {', '.join(variant.gpu_targets)}"
    for target in cell.targets if variant.xnack else ():
        if "xnack-" in target or targets.supports_xnack(target) is False:
            return f"the {variant.name} variant needs XNACK, which {target} does not have"
    return None


def _with_xnack(target: str) -> str:
    return target if "xnack" in target else f"{target}:xnack+"


def cell_argv(cell: Cell, settings: Settings) -> list[str]:
    """The command that runs exactly this cell. It leaves `--out` to the caller."""
    usual = replace(Settings(), **{k: v for k, v in settings.config.run.items() if k != "source"})
    flags: dict[str, object] = {"cell": cell.id, "depth": settings.depth}
    flags["config"] = settings.config.path
    if not cell.recipe.bundled:
        source, ref = settings.cloned_from or (settings.source or settings.url, settings.ref)
        flags.update(source=source, ref=ref, base=settings.base)
    for name, unit in _UNITS.items():
        if (value := getattr(settings, name)) != getattr(usual, name):
            flags[name] = f"{value >> 10 if name == 'memory' else value}{unit}"
    argv = ["rocm-ci", "run"]
    for name, value in flags.items():
        argv += [f"--{name.replace('_', '-')}", str(value)] if value else []
    argv += [f"--{s.replace('_', '-')}" for s in SWITCHES if getattr(settings, s)]
    argv += [f"--mount={mount}" for mount in settings.mounts if mount not in usual.mounts]
    return argv + [f"-D{name}={value}" for name, value in settings.defines.items()]


def cell_to_json(cell: Cell, settings: Settings) -> dict[str, Any]:
    axes = {"project": cell.project, "env": cell.env, "target": cell.target}
    more = {"variant": cell.variant, "rocm_version": cell.rocm_version, "slug": cell.slug}
    return {"id": cell.id, **axes, **more, **vars(needs(cell, settings))}


def plan_to_json(plan: Plan, settings: Settings) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "cells": [cell_to_json(cell, settings) for cell in plan.cells],
        "dropped": [{"id": cell.id, "reason": reason} for cell, reason in plan.dropped.items()],
    }
