"""The user's own environments: the [env.NAME] tables of rocm-ci.toml."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from envs.catalog import amd
from envs.catalog.packages import NEEDS
from envs.catalog.profiles import Profile, extend
from envs.support.errors import UsageError, unknown
from envs.support.table import Table

VARIABLE_PREFIX = "env:"
SECRET_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)
_ANY = ("extends", "about", "defines", "variables")
_IMAGES = ("image", "mirrors", "proxy", "no_proxy")
_BUILT = ("needs", "without", "install", "run", "mirror", "secrets", "rocm_version", "gpu_family")
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,63}")


def add_user_profiles(
    shipped: Mapping[str, Profile], tables: Table, base_dir: Path
) -> dict[str, Profile]:
    """A table with a shipped name and no `extends` adjusts that environment."""
    own = {name.lower(): Table(data, f"{tables.where}.{name}") for name, data in tables.raw.items()}

    def profile(name: str, children: tuple[str, ...] = ()) -> Profile:
        if name not in own:
            return shipped[name]
        table = own[name].only(*_ANY, *_IMAGES, *_BUILT)
        if not _NAME.fullmatch(name):
            raise UsageError(f"{table.where}: a name holds only letters, digits and . _ -")
        if name in children:
            raise UsageError(f"{table.where}: extends goes in a circle: {' > '.join(children)}")
        parent = table.get("extends", str, name).strip().lower()
        if parent not in own and parent not in shipped:
            raise unknown("environment", parent, {*shipped, *own} - {name}, where=table.where)
        if parent != name:
            return _apply(profile(parent, (*children, name)), table, base_dir)
        if name not in shipped and "image" not in table:
            raise UsageError(f"{table.where}: give `extends` or `image`")
        if name in shipped and "image" not in shipped[name]:  # the host
            table.only(*_ANY)
        return _apply(shipped.get(name, {}), table, base_dir)

    return {name: profile(name) for name in {**shipped, **own}}


def image_reference(typed: str, base_dir: Path) -> str:
    """An image's name, or the absolute path of an Apptainer image file."""
    ref = typed.strip().removeprefix("docker://")
    if ref.endswith(".sif"):
        return str(base_dir / os.path.expanduser(ref))
    if not re.fullmatch(r"[a-zA-Z0-9][\w.:/@+-]*", ref, re.ASCII):
        raise UsageError(
            f"{typed!r} is not an image name. One looks like rocm/dev-ubuntu-24.04:7.2"
        )
    return ref


def _apply(parent: Profile, table: Table, base_dir: Path) -> Profile:
    _refuse_what_has_no_effect(parent, table)
    changes: dict[str, Any] = {
        "defines": table.mapping("defines"),
        "variables": _variables(table),
        "mirrors": {old: _address(table, "mirrors", new) for old, new in _mirrors(table).items()},
        "secrets": _secrets(table, base_dir),
        "needs": _needs(table, "needs"),
        "without": _needs(table, "without"),
        "install": _packages(table),
        "run": list(map(_as_one_command, table.strings("run"))),
    }
    changes |= {
        key: table.require(key, str) for key in ("about", "proxy", "no_proxy") if key in table
    }
    try:
        if "image" in table:
            changes |= {
                "image": image_reference(table.require("image", str), base_dir),
                "suite": "",
            }
            changes.setdefault("about", changes["image"])
        if "rocm_version" in table:
            changes["rocm_version"] = amd.parse_version(table.require("rocm_version", str))
    except UsageError as error:
        raise UsageError(f"{table.where}: {str(error).removeprefix(table.where + ': ')}") from None
    if "gpu_family" in table:
        changes["gpu_family"] = _gpu_family(table)
    if "mirror" in table:
        changes = dict(extend(changes, _own_mirror(extend(parent, changes), table)))
    return extend(parent, changes)


def _refuse_what_has_no_effect(parent: Profile, table: Table) -> None:
    is_host = "image" not in parent and "image" not in table
    for key in (*(_IMAGES if is_host else ()), *_BUILT) if "distro" not in parent else ():
        if key in table:
            raise UsageError(
                f"{table.where}: {key} applies to an environment that is built. "
                "Name the distro with `extends`."
            )
    if "secrets" in table and parent.get("suite") and "image" not in table:
        raise UsageError(f"{table.where}: secrets need a container build, so give an `image` too")


def _own_mirror(profile: Profile, table: Table) -> Profile:
    mirror = _address(table, "mirror", table.require("mirror", str)).rstrip("/")
    if "://" not in mirror:
        raise UsageError(f"{table.where}: mirror must be a URL, not {mirror!r}")
    if profile.get("suite"):
        return {"mirror": mirror}
    if "archive" not in profile:
        raise UsageError(
            f"{table.where}: this distro has several addresses. Map them in `mirrors`."
        )
    return {"mirrors": {profile["archive"]: mirror}}


def _gpu_family(table: Table) -> str:
    family = table.require("gpu_family", str).strip().lower()
    if not amd.GPU_FAMILY.fullmatch(family):
        raise UsageError(f"{table.where}: gpu_family looks like gfx94x or gfx950, not {family!r}")
    return family


def _mirrors(table: Table) -> dict[str, str]:
    return {_address(table, "mirrors", old): new for old, new in table.mapping("mirrors").items()}


def _address(table: Table, key: str, text: str) -> str:
    """Check an address, since it goes into shell commands and stays in the image."""
    if "@" in text:
        raise UsageError(
            f"{table.where}: {key}: a password would stay in the image. Use `secrets`."
        )
    if not re.fullmatch(r"\w[\w.:/%+=~-]*", text, re.ASCII):
        raise UsageError(f"{table.where}: {key}: {text!r} is not a plain address")
    return text


def _variables(table: Table) -> dict[str, str]:
    variables = table.mapping("variables")
    for name, value in variables.items():
        if not (name.isascii() and name.isidentifier()) or "\0" in value:
            raise UsageError(f"{table.where}: variables: {name!r} cannot be set")
    return variables


def _needs(table: Table, key: str) -> list[str]:
    return [
        Table({"need": need}, f"{table.where}: {key}").choice("need", NEEDS)
        for need in table.strings(key)
    ]


def _packages(table: Table) -> list[str]:
    names = [name for text in table.strings("install") for name in text.split()]
    for name in names:
        if name.startswith("-"):
            raise UsageError(f"{table.where}: install: {name!r} is not a package")
    return names


def _as_one_command(script: str) -> str:
    """Put it on one line and in its own shell, so that it cannot affect the next command."""
    lines = script.strip("\n").splitlines()
    if len(lines) < 2:
        return f"sh -ec {shlex.quote(script.strip())}"
    return f"""sh -ec "$(printf '%s\\n' {shlex.join(lines)})\""""


def _secrets(table: Table, base_dir: Path) -> dict[str, str]:
    secrets = {}
    for name, source in table.mapping("secrets").items():
        if not SECRET_NAME.fullmatch(name):
            raise UsageError(f"{table.where}: secrets: {name!r} is not a plain file name")
        is_variable = source.startswith(VARIABLE_PREFIX)
        secrets[name] = source if is_variable else str(base_dir / os.path.expanduser(source))
    return secrets
