"""What the user asked for, before rocm-ci.toml and the defaults fill in the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ci.matrix.cell import parse_cell
from ci.matrix.config import AXES, Axes, Config, load_config
from ci.matrix.plan import Plan, make_plan, plan_of
from ci.matrix.run_options import DEFAULT_OUT, OPTIONS
from ci.matrix.settings import Settings
from ci.matrix.values import Source
from envs.support.errors import UsageError

AXIS_FLAGS = dict(
    zip(AXES, ("--project", "--env", "--gpu-targets", "--variant", "--rocm-version"), strict=True)
)


@dataclass(frozen=True)
class RunRequest:
    typed_axes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Still text, since rocm-ci.toml can add the names of environments and variants."""
    cell_ids: Sequence[str] = ()
    config_file: Path | None = None
    source: Source = field(default_factory=Source)
    options: Mapping[str, Any] = field(default_factory=dict)
    """Those fields of `RunOptions` that were given."""

    def over(self, earlier: RunRequest) -> RunRequest:
        """Take from `earlier` whatever is not given here, except the choice of cells."""
        return replace(
            self,
            config_file=self.config_file or earlier.config_file,
            source=self.source.over(earlier.source),
            options={**earlier.options, **self.options},
        )

    def settings(self) -> Settings:
        named = self.source.location
        config = load_config(self.config_file, named if isinstance(named, Path) else None)
        chosen = {"out": Path.cwd() / DEFAULT_OUT, **config.run, **self.options}
        for name in self.options.keys() & config.run.keys():
            if OPTIONS[name].adds_to_file:
                chosen[name] = (*config.run[name], *self.options[name])
        settings = Settings(**chosen, source=self.source.over(config.source), config=config)
        for folder in (settings.source.location, *settings.mounts):
            if isinstance(folder, Path) and not folder.is_dir():
                raise UsageError(f"{folder}: no such folder")
        return settings

    def axes(self, config: Config) -> Axes:
        read = {axis: config.read_axis(axis, typed) for axis, typed in self.typed_axes.items()}
        for axis, found in read.items():
            if not found:
                raise UsageError(f"{AXIS_FLAGS[axis]} is empty")
        return Axes(**read)

    def plan(self, settings: Settings) -> Plan:
        if self.cell_ids:
            return plan_of((parse_cell(name, settings.config) for name in self.cell_ids), settings)
        return make_plan(self.axes(settings.config), settings)
