"""Building, importing and pulling the images that podman and Docker run."""

import shlex
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from envs.build import apt_settings, disk_cache
from envs.build.containerfile import containerfile, secret_id
from envs.build.credentials import secret_files, staged_secrets
from envs.build.logged_commands import Build
from envs.build.setup_steps import Recipe, Step
from envs.runners.container_engines import Engine
from envs.runners.passthrough import configured_proxies, host_proxies
from envs.support.errors import InfrastructureError

REPOSITORY = "localhost/rocm-build-doctor"


def image_name(key: str) -> str:
    return f"{REPOSITORY}:{key}"


def has_image(engine: Engine, name: str) -> bool:
    return engine.query("image", "inspect", "--format={{.Id}}", name).ok


def built_keys(engine: Engine) -> list[str]:
    names = engine.query("images", "--format={{.Repository}}:{{.Tag}}").stdout.split()
    ours = (name.removeprefix(image_name("")) for name in names if name.startswith(image_name("")))
    return sorted(set(ours) - {"<none>"})


def qualified(ref: str) -> str:
    """Expand a short name as Docker does. podman would prompt for the registry."""
    first, slash, _ = ref.partition("/")
    has_registry = slash and (first == "localhost" or "." in first or ":" in first)
    return ref if has_registry else f"docker.io/{'' if slash else 'library/'}{ref}"


def fetch(engine: Engine, ref: str, build: Build, proxies: Mapping[str, str]) -> str:
    """Pull the image if need be, and return the engine's name for it."""
    if has_image(engine, ref):
        return ref
    build.say(f"Pulling {ref}.")
    build.run([*engine.command, "pull", qualified(ref)], proxies, action=f"pull {ref}")
    return qualified(ref)


def obtain(engine: Engine, recipe: Recipe, build: Build, root: Callable[[], Path] | None) -> str:
    """Build the image, or import it from `root`. It is tagged only once it is complete."""
    name = image_name(recipe.key)
    if not has_image(engine, name):
        source = root() if root else None
        with disk_cache.exclusively(f"{recipe.key}.{engine.name}", build):
            if has_image(engine, name):
                return name
            if source:
                _import(engine, source, recipe.key, build)
            else:
                _build(engine, recipe, build)
    return name


def _import(engine: Engine, root: Path, key: str, build: Build) -> None:
    build.say(f"Importing {build.name} into {engine.name}.")
    # A file is used, since a truncated archive would still be imported from a pipe.
    with disk_cache.partial_folder(f"{key}.{engine.name}") as folder:
        archive, owner = folder / "root.tar", ["--numeric-owner", "--owner=0", "--group=0"]
        build.run(["tar", "-cf", archive, *owner, "--exclude=./dev/*", "-C", root, "."])
        build.run(
            [*engine.command, "import", '--change=CMD ["/bin/bash"]', archive, image_name(key)]
        )


def _build(engine: Engine, recipe: Recipe, build: Build) -> None:
    # podman mounts the host's subscription by itself.
    secrets = secret_files(recipe.environment, from_host=engine.name != "podman")
    if secrets and engine.name == "docker" and not engine.query("buildx", "version").ok:
        raise InfrastructureError(
            "Docker takes build secrets only through buildx. Install docker-buildx, or use podman."
        )
    proxies = build_proxies(recipe)
    fetch(engine, recipe.start, build, proxies)
    build.say(recipe.announcement)
    with staged_secrets(secrets, build) as folder, tempfile.TemporaryDirectory() as context:
        file = Path(context, "Containerfile")
        file.write_text(containerfile(recipe, list(secrets), host_settings(recipe)))
        command = [*engine.command, "build", *engine.limits, "--network=host", "--force-rm"]
        command += [f"--file={file}", f"--tag={image_name(recipe.key)}"]
        command += [f"--secret=id={secret_id(i)},src={folder / s}" for i, s in enumerate(secrets)]
        # Neither engine records these arguments in the image, and podman passes them by itself.
        command += [f"--build-arg={name}" for name in proxies if engine.name == "docker"]
        build.run([*command, context], proxies, hint=recipe.environment.profile.get("hint"))


def build_proxies(recipe: Recipe) -> dict[str, str]:
    return host_proxies() | configured_proxies(recipe.environment.profile)


def host_settings(recipe: Recipe) -> Step:
    """A step that lets apt in an image reach its archive the way that the host's does."""
    is_apt = recipe.environment.profile["manager"] == "apt"
    if not is_apt or not (options := apt_settings.archive_options()):
        return ()
    return (f"printf '%s\\n' {shlex.join(options)} > /etc/apt/apt.conf.d/99host",)
