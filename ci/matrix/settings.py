"""What all cells of a run share, and the flags that would ask for the same again."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ci.matrix.cell import Cell
from ci.matrix.config import Config
from ci.matrix.depths import reaches
from ci.matrix.recipes import Variant
from ci.matrix.run_options import OPTIONS, SWITCH, THIS_TIME, RunOptions
from ci.matrix.step_tables import Step
from ci.matrix.values import Source

if TYPE_CHECKING:
    from ci.results import CellResult

_ON_THE_HOST = "Runs on the host, with no sandbox."


@dataclass(frozen=True)
class Settings(RunOptions):
    """For planning and starting a run. The stages of a cell see only the `RunOptions`."""

    source: Source = field(default_factory=Source)
    config: Config = field(default_factory=Config)
    changes: tuple[str, ...] | None = None
    """Files changed since the base, relative to the source, so they hold in the base's tree too."""
    base_commit: str | None = None
    """The merge base that `changes` are counted from."""
    only_sources: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By cell id. Such a cell configures, compiles these sources, and does nothing more."""
    change_id: str | None = None
    """Set for a change that is not trusted. It keeps that change's folders apart from others'."""
    base_config: Config | None = None
    """What the base is built with, if rocm-ci.toml is in the checkout."""
    base_outline: Path | None = None
    """The base's version of the few files that planning reads."""
    shared_edits: tuple[str, ...] = ()
    """Keys of rocm-ci.toml that the change edits and that the base is built with too."""
    warnings: tuple[str, ...] = ()
    """For every cell's result."""

    def of_the_base(self) -> Settings:
        """For building the base, or an earlier commit. Those are trusted."""
        config = self.base_config or self.config
        own = replace(self, config=config, base=None, base_commit=None)
        return replace(own, change_id=None, warnings=())

    def variants(self, cell: Cell) -> list[Variant]:
        return [self.config.variants[name] for name in cell.variant.split("+")]

    def steps(self, cell: Cell) -> list[Step]:
        """Those that the cell runs. Of its shards, only the last job or else the first one does."""
        named = (s for s in self.config.steps.values() if not self.step or s.name in self.step)
        due = [
            step for step in named if cell.fits([step.cells]) and reaches(self.depth, step.depth)
        ]
        is_first_or_whole = not self.shard or (self.shard.number == 1 and not self.needs_link(cell))
        return due if is_first_or_whole else []

    def alters_cmake_options(self, cell: Cell) -> bool:
        """Whether the change's rocm-ci.toml gives the cell other options than the base's does."""
        old, new = (
            (config.defines, config.project(cell.project).defines, config.variants)
            for config in (self.base_config or self.config, self.config)
        )
        return old != new

    def is_chain(self, cell: Cell) -> bool:
        return any(variant.chain for variant in self.variants(cell))

    def shard_count(self, cell: Cell) -> int:
        """Into how many parts a cluster should split the cell. A smoke sample is not worth it."""
        has_work = self.needs_link(cell) or self.depth != "smoke" or bool(self.base)
        return self.shards if has_work and self.depth != "configure" and not self.shard else 1

    def needs_link(self, cell: Cell) -> bool:
        """Whether the cell's shards only fill the compiler cache, for a last job that links."""
        return self.depth in ("full", "test") or self.is_chain(cell)

    def slug(self, cell: Cell) -> str:
        """Names the log and the folders of the cell, or of this shard of it."""
        return f"{cell.slug}_{self.shard.slug}" if self.shard else cell.slug

    def flags(self) -> tuple[str, ...]:
        """These settings as flags of `rocm-ci run`. `--out` is left to the caller."""
        named: dict[str, object] = {"--depth": self.depth, "--config": self.config.path}
        named |= {"--source": self.source.location, "--ref": self.source.ref}
        words = [word for flag, value in named.items() if value for word in (flag, str(value))]
        defines = (f"-D{name}={value}" for name, value in self.defines.items())
        return (*words, *self._unusual_options(), *defines)

    def _unusual_options(self) -> Iterator[str]:
        usual = RunOptions(**self.config.run)
        for name, option in OPTIONS.items():
            value, default = getattr(self, name), getattr(usual, name)
            if value == default or name in ("depth", "out") or option.group == THIS_TIME:
                continue
            if option.adds_to_file:
                value = [item for item in value if item not in map(Path.resolve, default)]
            for flag in option.spellings[-1:]:
                if option.kind is SWITCH:
                    yield flag
                    continue
                for text in map(option.kind.write, value if option.many else [value]):
                    yield from [f"{flag}={text}"] if text.startswith("-") else [flag, text]

    def command_for(self, cell: Cell) -> list[str]:
        """The command that runs exactly this cell."""
        # Our own projects need no source, unless its base decides the configuration.
        needs_source = not cell.recipe.bundled or self.base_config
        own = self if needs_source else replace(self, source=Source(), base=None)
        return ["rocm-ci", "run", "--cell", cell.id, *own.flags()]

    def unfinished(self, cell: Cell, reason: str) -> CellResult:
        """The result of a cell that has not come to its end. Every other result starts from it."""
        from ci.results import CellResult, ShardResult

        shard = ShardResult(*self.shard, self.needs_link(cell)) if self.shard else None
        is_host = self.config.environments[cell.env].is_host
        return CellResult(
            cell.id,
            cell.project,
            cell.env,
            cell.target,
            "interrupted",
            reason=reason,
            variant=cell.variant,
            depth=self.depth,
            rocm_version=cell.rocm_version,
            reproduce=shlex.join(self.command_for(cell)),
            request=self.flags(),
            base_commit=self.base_commit,
            warnings=(
                *self.warnings,
                *([_ON_THE_HOST] if is_host else []),
                *([shard.warning] if shard else []),
            ),
            shard=shard,
        )
