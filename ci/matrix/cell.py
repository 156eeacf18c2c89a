"""A cell: one project, built in one environment for one set of GPU targets."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ci.matrix.config import AXES, Config, Rule
from ci.matrix.recipes import DEFAULT_VARIANT, Recipe, recipes
from ci.matrix.values import Targets, matches, target_label
from envs.support.errors import UsageError


@dataclass(frozen=True)
class Cell:
    project: str
    env: str
    targets: Targets
    variant: str = DEFAULT_VARIANT
    """A variant's name, or several joined by `+`."""
    rocm_version: str | None = None

    @cached_property
    def target(self) -> str:
        """The targets as ids and reports show them, such as `gfx908+gfx1030`."""
        return target_label(self.targets)

    @cached_property
    def id(self) -> str:
        """`project/env[@rocm_version]/target[/variant]`."""
        env = f"{self.env}@{self.rocm_version}" if self.rocm_version else self.env
        variant = "" if self.variant == DEFAULT_VARIANT else f"/{self.variant}"
        return f"{self.project}/{env}/{self.target}{variant}"

    @cached_property
    def slug(self) -> str:
        """A unique form of the id that is safe as the name of a file, a job or a Jenkins stash."""
        plain = re.sub(r"[^A-Za-z0-9./-]", "-", self.id)
        if plain != self.id or len(plain) > 120:
            plain = f"{plain[:120]}-{hashlib.sha256(self.id.encode()).hexdigest()[:6]}"
        return plain.replace("/", "_")

    @property
    def recipe(self) -> Recipe:
        return recipes()[self.project]

    def fits(self, rules: Iterable[Rule]) -> bool:
        """Whether it matches any of the rules."""
        names = (self.project, self.env, self.target, self.variant, self.rocm_version or "")
        return any(
            all(matches(name, rule[axis]) for axis, name in zip(AXES, names, strict=True))
            for rule in rules
        )


def parse_cell(cell_id: str, config: Config) -> Cell:
    def one(axis: str, typed: str) -> Any:
        found = config.read_axis(axis, [typed])
        if len(found) != 1:
            raise malformed
        return found[0]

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
