"""What the user asked for, before rocm-ci.toml and the defaults fill in the rest."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ci.matrix.cell import parse_cell
from ci.matrix.config import AXES, Axes, Config, load_config
from ci.matrix.depths import settled
from ci.matrix.plan import Plan, make_plan, plan_of
from ci.matrix.run_options import DEFAULT_OUT, FOLDER, OPTIONS
from ci.matrix.settings import Settings
from ci.matrix.values import Source
from ci.run import trust
from envs.support.errors import UsageError
from envs.support.redaction import note_secrets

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
        defines = {**earlier.options.get("defines", {}), **self.options.get("defines", {})}
        return replace(
            self,
            config_file=self.config_file or earlier.config_file,
            source=self.source.over(earlier.source),
            options={**earlier.options, **self.options, "defines": defines},
        )

    def settings(self) -> Settings:
        _require_folders(self.source.location)
        ref, trusted = self.options.get("base"), self.options.get("trust_config", False)
        base = None if ref is None else trust.base_of_checkout(self.source, self.config_file, ref)
        if base:
            settings = trust.configs(base, self.config_file, self.source, trusted=trusted)
        else:
            folder = self.source.location if isinstance(self.source.location, Path) else None
            settings = Settings(config=load_config(self.config_file, folder))
        source = self.source.over(settings.config.source)
        settings = replace(settings, source=source, **self._options_over(settings.config))
        _require_folders(source.location, *settings.mounts)
        if ref is not None and not trusted:
            settings = trust.distrusting(settings, base)
        # For an untrusted change, `raw` is the base's file. Its own could blank out errors.
        note_secrets([source.location, settings.defines, settings.config.raw, _url_variables()])
        return _with_real_paths(settings)

    def _options_over(self, config: Config) -> dict[str, Any]:
        chosen = {"out": Path.cwd() / DEFAULT_OUT, **config.run, **self.options}
        for name in self.options.keys() & config.run.keys():
            if OPTIONS[name].adds_to_file:
                chosen[name] = (*config.run[name], *self.options[name])
        return {**chosen, **settled(self.options, config)}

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


def _url_variables() -> dict[str, str]:
    """The variables that builds are given and that can hold a URL with a password."""
    return {n: v for n, v in os.environ.items() if "CCACHE_" in n or n.lower().endswith("_proxy")}


def _require_folders(*locations: Path | str | None) -> None:
    for folder in locations:
        if isinstance(folder, Path) and not folder.is_dir():
            raise UsageError(f"{_real(folder)}: no such folder")


def _with_real_paths(settings: Settings) -> Settings:
    real: dict[str, Any] = {
        name: tuple(map(_real, value)) if option.many else _real(value)
        for name, option in OPTIONS.items()
        if option.kind is FOLDER and (value := getattr(settings, name))
    }
    if isinstance(location := settings.source.location, Path):
        real["source"] = replace(settings.source, location=_real(location))
    return replace(settings, **real)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
