"""Listing the environments built on this machine, and telling which are outdated."""

import contextlib
from dataclasses import dataclass

from envs.build import container_images, disk_cache
from envs.build.opening import environment_key
from envs.catalog.definition import Environment, project_extras
from envs.runners.container_engines import Engine, probe
from envs.support.errors import InfrastructureError, UsageError


@dataclass(frozen=True)
class Built:
    key: str
    """Ends in .partial-… for what an interrupted build left."""
    location: str
    """The name of its directory in the cache, or of its image."""
    engine: Engine | None = None

    @property
    def kind(self) -> str:
        if self.engine:
            return self.engine.name
        if ".partial-" in self.location:
            return "unfinished"
        return "apptainer" if ".sif" in self.location else "root filesystem"

    def remove(self) -> bool:
        """False if it is in use."""
        if self.engine:
            return self.engine.query("rmi", self.location, timeout=600).ok
        return disk_cache.discard(self.location)


def everything_built() -> list[Built]:
    found = [Built(name.removesuffix(".sif"), name) for name in disk_cache.stored_names()]
    engines: dict[str, Engine] = {}
    for name in ("podman", "docker"):
        with contextlib.suppress(InfrastructureError):
            engine = probe(name)
            engines.setdefault(engine.name, engine)
    for engine in engines.values():
        found += [
            Built(key, container_images.image_name(key), engine)
            for key in container_images.built_keys(engine)
        ]
    return found


def current_keys(environment: Environment) -> set[str]:
    """The keys of its present definition, for every project and ROCm version used so far."""
    profile = environment.profile
    projects = {*profile.get("project_needs", ()), *profile.get("project_options", ())}
    ways: list[tuple[str | None, tuple[str, ...]]] = [
        (None, ()),
        *((None, project_extras(environment, project)) for project in projects),
    ]
    origins = list(disk_cache.origins(environment.name))
    ways += [(origin.rocm_version, origin.extras) for origin in origins]
    keys = set()
    for version, extras in ways:
        with contextlib.suppress(UsageError):
            keys |= {
                environment_key(it, version, extras) for it in (environment, environment.runtime)
            }
    return keys | {origin.key for origin in origins if origin.base in keys}


def every_key(environment: Environment) -> set[str]:
    """Its current keys, and those of its earlier definitions."""
    return current_keys(environment) | {it.key for it in disk_cache.origins(environment.name)}
