"""From an environment's definition to a runner inside it, building what is not cached."""

import contextlib
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from envs.build import apptainer_images, container_images, disk_cache, layers, mmdebstrap
from envs.build.logged_commands import Build, OnOutput
from envs.build.setup_steps import Recipe, recipe_for
from envs.catalog.definition import HOST, Environment, require_supported
from envs.runners.apptainer import ApptainerRunner
from envs.runners.base import Mount, Runner, Variables
from envs.runners.bubblewrap import RootfsRunner, bubblewrap
from envs.runners.container import ContainerRunner
from envs.runners.container_engines import ENGINES, Engine, first_working, probe
from envs.runners.host import HostRunner
from envs.runners.passthrough import configured_proxies
from envs.support.errors import InfrastructureError, UsageError, unknown


@dataclass(frozen=True)
class Prepared:
    """An environment that is ready to start."""

    engine: Engine | None
    """None for bubblewrap."""
    image: Path | str
    """A root filesystem or an image file, or the name of an image that the engine has."""


def environment_key(
    environment: Environment, rocm_version: str | None = None, extras: Sequence[str] = ()
) -> str:
    """A name, fit for a directory, that changes whenever what is installed there would."""
    return HOST if environment.is_host else recipe_for(environment, rocm_version, extras).key


def open_environment(
    environment: Environment,
    *,
    mounts: Iterable[Mount] = (),
    variables: Variables | None = None,
    engine: str = "auto",
    rocm_version: str | None = None,
    extras: Sequence[str] = (),
    gpu: bool = False,
    network: bool = False,
    on_output: OnOutput | None = None,
) -> Runner:
    """Build it on first use. Mounts have to exist by now, or they are left out."""
    variables = {**environment.variables, **(variables or {})}
    if environment.is_host:
        require_supported(environment, rocm_version)
        return HostRunner(variables)
    if network:
        variables = {**configured_proxies(environment.profile), **variables}
    ready = prepare(
        environment, engine=engine, rocm_version=rocm_version, extras=extras, on_output=on_output
    )
    with contextlib.ExitStack() as held:
        if isinstance(ready.image, Path) and disk_cache.holds(ready.image):
            held.enter_context(disk_cache.in_use(ready.image.parent))
        runner = _runner_factory(ready)(
            label=environment.name, mounts=mounts, variables=variables, gpu=gpu, network=network
        )
        runner.held.push(held.pop_all())
    runner.proxies = configured_proxies(environment.profile)
    return runner


def _runner_factory(ready: Prepared) -> Callable[..., Runner]:
    if ready.engine is None:
        return partial(RootfsRunner, Path(ready.image))
    if isinstance(ready.image, Path):
        return partial(ApptainerRunner, ready.engine, ready.image)
    return partial(ContainerRunner, ready.engine, ready.image)


def prepare(
    environment: Environment,
    *,
    engine: str = "auto",
    rocm_version: str | None = None,
    extras: Sequence[str] = (),
    on_output: OnOutput | None = None,
) -> Prepared:
    """Choose the engine, and build or pull what it needs."""
    if engine not in ENGINES:
        raise unknown("engine", engine, ENGINES)
    require_supported(environment, rocm_version)
    if environment.chooses_rocm and (machine := os.uname().machine) != "x86_64":
        raise UsageError(f"{environment.name}: AMD packages ROCm for x86_64, and this is {machine}")
    build = Build(environment.name, on_output)
    recipe = recipe_for(environment, rocm_version, extras)
    if environment.added_packages:
        base = prepare(
            environment.base,
            engine=engine,
            rocm_version=rocm_version,
            extras=extras,
            on_output=on_output,
        )
        disk_cache.remember(recipe.key, environment.name, rocm_version, extras, base=recipe.image)
        return _with_layer(base, recipe, build)
    if environment.is_ready_made:
        return _ready_made(recipe, _container_engine(environment, engine), build)
    chosen = _choose(recipe, engine)
    disk_cache.remember(recipe.key, environment.name, rocm_version, extras)
    if chosen is None:
        return Prepared(None, _root(recipe, build))
    root = partial(_root, recipe, build) if _comes_from_root(recipe) else None
    if chosen.name == "apptainer":
        image = root() if root else apptainer_images.build_image(chosen, recipe, build)
        return Prepared(chosen, image)
    return Prepared(chosen, container_images.obtain(chosen, recipe, build, root))


def _with_layer(base: Prepared, recipe: Recipe, build: Build) -> Prepared:
    recipe = replace(recipe, built_base=str(base.image))
    is_own_root = isinstance(base.image, Path) and base.image.parent.name == recipe.image
    if base.engine is None or is_own_root:
        return Prepared(base.engine, layers.root_with_layer(Path(base.image), recipe, build))
    if base.engine.name == "apptainer":
        return Prepared(base.engine, apptainer_images.build_image(base.engine, recipe, build))
    return Prepared(base.engine, container_images.obtain(base.engine, recipe, build, None))


def _root(recipe: Recipe, build: Build) -> Path:
    def make(folder: Path) -> None:
        mmdebstrap.require_tools()
        build.say(recipe.announcement)
        mmdebstrap.Bootstrap(recipe, build).create(folder / "root")

    return disk_cache.obtain(recipe.key, build, make) / "root"


def _comes_from_root(recipe: Recipe) -> bool:
    """Whether to import our root filesystem into the engine, which needs no registry."""
    environment = recipe.environment
    is_wanted = disk_cache.find(recipe.key) or "mirror" in environment.profile
    return environment.is_embedded and bool(is_wanted or mmdebstrap.is_ready())


def _container_engine(environment: Environment, name: str) -> Engine:
    if (environment.image or "").endswith(".sif"):
        if name not in ("auto", "apptainer"):
            raise UsageError(f"{environment.image} is an image file, which only apptainer runs")
        return probe("apptainer")
    if name == "bubblewrap":
        raise UsageError(
            f"bubblewrap runs only the Debian environments. {environment.name} needs "
            "--engine podman, docker or apptainer."
        )
    return first_working(environment.name) if name == "auto" else probe(name)


def _choose(recipe: Recipe, name: str) -> Engine | None:
    """The engine to use. None means bubblewrap, which is preferred where it works."""
    environment = recipe.environment
    if not environment.is_embedded or name not in ("auto", "bubblewrap"):
        return _container_engine(environment, name)
    try:
        bubblewrap()
        if not disk_cache.find(recipe.key):
            mmdebstrap.require_tools()
    except InfrastructureError as error:
        if name == "bubblewrap":
            raise
        return first_working(environment.name, str(error))
    return None


def _ready_made(recipe: Recipe, engine: Engine, build: Build) -> Prepared:
    ref, proxies = recipe.image, configured_proxies(recipe.environment.profile)
    if engine.name != "apptainer":
        return Prepared(engine, container_images.fetch(engine, ref, build, proxies))
    if not ref.endswith(".sif"):
        return Prepared(
            engine, apptainer_images.fetch_image(engine, ref, recipe.key, build, proxies)
        )
    if not Path(ref).is_file():
        raise UsageError(f"{ref}: no such image file")
    return Prepared(engine, Path(ref))
