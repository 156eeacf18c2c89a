"""Which rocm-ci.toml decides when a change is checked against a base. See docs/security.md.

The base's file decides everything but the keys that are listed here. So a key that is added to the
format later cannot be set by a change.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ci.cache import store
from ci.matrix.config import Config, config_from, load_config
from ci.matrix.recipes import recipes, shipped_variants
from ci.matrix.run_options import FOLDER, OPTIONS
from ci.matrix.settings import Settings
from ci.matrix.values import Source
from ci.source.base_files import BaseFiles
from ci.source.history import NoSuchBase, Repository, is_ci_job, merge_base, repository_of
from envs.support.configfile import CONFIG_FILE, open_config
from envs.support.datafile import read_toml
from envs.support.errors import UsageError
from envs.support.listing import some_of
from envs.support.table import Table

# With [defines], these are what a change may set for its own build. Its CMakeLists.txt could do
# the same.
_PROJECT_KEYS = ("defines",)
_VARIANT_KEYS = ("defines", "options")
_MOST_NAMED_KEYS = 100
# The planner reads these to tell which projects a checkout holds, and which GPUs they support.
_PLANNING_FILES = ("CMakeLists.txt", "CHANGELOG.md")


def base_of_checkout(source: Source, config_file: Path | None, ref: str) -> BaseFiles | None:
    """The base of the checkout that holds the change, if that checkout is a local folder."""
    if isinstance(source.location, Path):
        return _base_at(source.location, ref) if source.folder else _if_any(source.location, ref)
    if source.location:
        return None
    # Only rocm-ci.toml names the source, and the change may have edited that very key.
    path = config_file.absolute() if config_file else Path.cwd() / CONFIG_FILE
    if not (base := _if_any(path.parent, ref)):
        return None
    named = _config_at_base(base, _in_checkout(base, path) or path).source.location
    is_elsewhere = named and not (isinstance(named, Path) and base.holds(named))
    return None if is_elsewhere else base


def _base_at(folder: Path, ref: str) -> BaseFiles:
    repository = repository_of(folder)
    return BaseFiles(repository, merge_base(repository, ref))


def _if_any(folder: Path, ref: str) -> BaseFiles | None:
    try:
        return _base_at(folder, ref)
    except NoSuchBase:
        return None


def configs(base: BaseFiles, named: Path | None, source: Source, *, trusted: bool) -> Settings:
    """Settings that hold only the two configurations, and the warning about what was left out."""
    folders = [Path.cwd(), *([source.location] if isinstance(source.location, Path) else [])]
    for candidate in [named.absolute()] if named else [f / CONFIG_FILE for f in folders]:
        if not (path := _in_checkout(base, candidate)):
            if candidate.exists():
                return Settings(config=load_config(candidate))
            continue
        if not trusted:
            base.refuse_new_links(candidate)
        # A file that the change adds must not hide one further down the list.
        if base.copy_of(path) or (path.exists() and (trusted or candidate.parent == folders[-1])):
            return _both(base, path, trusted=trusted)
    found = load_config(named)
    return _both(base, found.path, trusted=trusted) if found.path else Settings()


def _in_checkout(base: BaseFiles, path: Path) -> Path | None:
    return next(filter(base.holds, (path.parent.resolve() / path.name, path.resolve())), None)


def _config_at_base(base: BaseFiles, path: Path) -> Config:
    if not (copy := base.copy_of(path)) or not read_toml(copy):
        return Config(path)
    return config_from(Table(open_config(copy).raw, f"{path} at the base"), path)


def _both(base: BaseFiles, path: Path, *, trusted: bool) -> Settings:
    new = load_config(path) if path.exists() else Config(path)
    try:
        old = _config_at_base(base, path)
    except UsageError:
        if not trusted:
            raise
        old = new  # the change repairs the file
    edits = _edited_keys(old, new)
    if trusted:
        return Settings(config=new, base_config=_with_options_of(old, new), shared_edits=edits)
    return Settings(
        config=_with_options_of(new, old),
        base_config=old,
        warnings=(_not_applied(path, edits),) if edits else (),
    )


def _with_options_of(giver: Config, config: Config) -> Config:
    """`config`, with the CMake options of `giver`."""

    def take(own: Any, other: Any, keys: tuple[str, ...]) -> Any:
        return replace(own, **{key: getattr(other, key) for key in keys})

    projects = {n: take(config.project(n), giver.project(n), _PROJECT_KEYS) for n in recipes()}
    variants = {
        name: take(config.variants[name], giver.variants[name], _VARIANT_KEYS)
        for name in _own_variants(giver) & _own_variants(config)
    }
    variants = {**config.variants, **variants}
    return replace(config, defines=giver.defines, projects=projects, variants=variants)


def _own_variants(config: Config) -> set[str]:
    return {n for n, variant in config.variants.items() if variant != shipped_variants().get(n)}


def _edited_keys(old: Config, new: Config) -> tuple[str, ...]:
    """Keys that differ, such as `run.depth`, apart from those that each side sets for itself."""
    variants = "|".join(map(re.escape, _own_variants(old) & _own_variants(new)))
    own = re.compile(
        rf"(version|defines|project\.[^.]+\.({'|'.join(_PROJECT_KEYS)})"
        rf"|variant\.({variants})\.({'|'.join(_VARIANT_KEYS)}))(\.|$)".replace("_", "[-_]")
    )
    before, after = dict(_leaves(old.raw)), dict(_leaves(new.raw))
    edited = (key for key in {**before, **after} if before.get(key) != after.get(key))
    return tuple(key for key in edited if not own.match(key.lower()))


def _leaves(table: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _not_applied(path: Path, keys: tuple[str, ...]) -> str:
    return (
        f"Changes to {path.name} were not applied: {some_of(keys, _MOST_NAMED_KEYS)}. "
        "The base's values were used. --trust-config applies them."
    )


def distrusting(settings: Settings, base: BaseFiles | None) -> Settings:
    """The settings for a change that is not trusted. Their paths must not be resolved yet."""
    source = settings.source
    if not base and source.folder and settings.base:
        base = _base_at(source.folder, settings.base)
    if base:
        for path in _named_paths(settings):
            base.refuse_new_links(path)
        if base.holds(out := settings.out.resolve()):
            for path in out.rglob("*"):
                base.refuse_new_links(path)
    if not base or not source.folder:  # each ref of a URL has a clone of its own
        return replace(settings, change_id="change")
    members = ("", *(f"{recipe.folders[0]}/" for recipe in recipes().values() if recipe.folders))
    for member in members:
        base.refuse_new_links(source.folder / member)
    names = dict.fromkeys(member + name for member in members for name in _PLANNING_FILES)
    folder = source.folder.resolve()
    outline = base.partial_copy(folder, names) if base.holds(folder) else None
    return replace(settings, change_id=_change_id(base.repository), base_outline=outline)


def _named_paths(settings: Settings) -> Iterator[Path]:
    for name, option in OPTIONS.items():
        if option.kind is FOLDER and (value := getattr(settings, name)):
            yield from value if option.many else [value]
    sources = (settings.source, *(own.source for own in settings.config.projects.values()))
    yield from (source.location for source in sources if isinstance(source.location, Path))
    for environment in settings.config.environments.values():
        files = (environment.image or "", *environment.profile.get("secrets", {}).values())
        yield from map(Path, filter(os.path.isabs, files))


def _change_id(repository: Repository) -> str:
    """A developer's branch keeps its build folders. In CI, two changes can have one branch name."""
    branch = None if is_ci_job() else repository.ask("symbolic-ref", "--quiet", "HEAD")
    return store.digest(branch or repository.commit("HEAD"))
