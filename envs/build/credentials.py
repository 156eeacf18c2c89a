"""Subscription credentials: handed to a build as files, and kept out of layers and logs."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from envs.build.logged_commands import Build
from envs.catalog.definition import Environment
from envs.catalog.distro import host_distro
from envs.catalog.user_environments import SECRET_NAME, VARIABLE_PREFIX
from envs.support.errors import UsageError


def secret_files(environment: Environment, *, from_host: bool) -> dict[str, bytes]:
    """Contents by path below /run/secrets. `from_host` adds this machine's own subscription."""
    profile, distro = environment.profile, environment.distro
    files: dict[str, bytes] = {}
    if from_host and distro and distro.id == host_distro().id:
        for name, source in profile.get("subscription", {}).items():
            try:
                files |= _read(name, source)
            except OSError:  # not registered, or readable only by root
                continue
    for name, source in profile.get("secrets", {}).items():
        try:
            files |= _read(name, source)
        except OSError as error:
            problem = f"{error.filename}: {error.strerror}"
            raise UsageError(f"{environment.name}: secret {name}: {problem}") from None
    return files


def _read(name: str, source: str) -> dict[str, bytes]:
    if source.startswith(VARIABLE_PREFIX):
        variable = source.removeprefix(VARIABLE_PREFIX)
        if not os.environ.get(variable):
            raise UsageError(f"secret {name}: the variable {variable} is not set")
        return {name: os.fsencode(os.environ[variable])}
    path = Path(source)
    if not path.is_dir():
        return {name: path.read_bytes()}
    named = {f"{name}/{file.relative_to(path)}": file for file in sorted(path.rglob("*"))}
    return {n: f.read_bytes() for n, f in named.items() if f.is_file() and SECRET_NAME.fullmatch(n)}


@contextlib.contextmanager
def staged_secrets(secrets: Mapping[str, bytes], build: Build) -> Iterator[Path]:
    """A private directory that holds the secrets while the build runs."""
    build.mask(_values_to_mask(secrets))
    with tempfile.TemporaryDirectory() as folder:
        for name, content in secrets.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
        yield Path(folder)


def _values_to_mask(files: Mapping[str, bytes]) -> list[str]:
    """Each line of each secret, and the value of a `name=value` line. The longest come first."""
    texts = (content.decode(errors="replace") for content in files.values())
    lines = [line.strip() for text in texts for line in text.splitlines()]
    values = {*lines, *(line.partition("=")[2].strip() for line in lines)}
    return sorted((value for value in values if len(value) >= 6), key=len, reverse=True)
