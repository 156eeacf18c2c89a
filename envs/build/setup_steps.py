"""The steps that turn a bare distro into an environment, whichever engine carries them out."""

import hashlib
import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from envs.catalog import amd
from envs.catalog.definition import Environment
from envs.catalog.packages import NEEDS, REPOSITORY_FILES, Installation, resolve
from envs.catalog.profiles import Profile, load_data
from envs.runners.passthrough import SYSTEM_PATH
from envs.support.errors import UsageError, unknown

Step = tuple[str, ...]
"""Shell commands that make one layer. The first to fail ends the build."""
PRELUDE = ("set -e", "export DEBIAN_FRONTEND=noninteractive")


@dataclass(frozen=True)
class Recipe:
    environment: Environment
    image: str
    """What it is built on: an image or, for a layer of added packages, the key of its base."""
    steps: tuple[Step, ...]
    variables: Mapping[str, str]
    """Set in the image itself."""
    unavailable: tuple[str, ...]
    """Needs that were asked for and that the distro has no package of."""
    built_base: str | None = None
    """For a layer: the engine's name for its base, or the path of an Apptainer image."""

    @property
    def start(self) -> str:
        return self.built_base or self.image

    @property
    def announcement(self) -> str:
        name = self.environment.name
        if added := self.environment.added_packages:
            return f"Adding {', '.join(added)} to {name}. The result is cached."
        text = f"Building {name}. This takes a few minutes, and the result is cached."
        if self.unavailable:
            text += f" It has no package of: {', '.join(self.unavailable)}."
        return text

    @property
    def key(self) -> str:
        """The cache key. Equal recipes share it, whatever their environments are called."""
        profile = self.environment.profile
        content = json.dumps([self.image, profile.get("mirror"), self.steps, self.variables])
        return (
            f"{profile.get('distro', 'image')}-{hashlib.sha256(content.encode()).hexdigest()[:12]}"
        )


def recipe_for(
    environment: Environment, rocm_version: str | None = None, extras: Sequence[str] = ()
) -> Recipe:
    profile = environment.profile
    if packages := environment.added_packages:
        below = recipe_for(environment.base, rocm_version, extras)
        step = tuple(_lean_install(profile["manager"], packages))
        return Recipe(environment, below.key, (step,), {}, ())
    if environment.is_ready_made:
        return Recipe(environment, redirect(profile, profile["image"]), (), {}, ())
    for need in extras:
        if need not in NEEDS:
            raise unknown("need", need, NEEDS)
    values = {"sudo": ""}
    variables = {}
    if environment.chooses_rocm:
        values["rocm"] = amd.parse_version(rocm_version or amd.default_version(profile))
        variables = _rocm_variables(environment, values["rocm"])
    needs = [need for need in profile["needs"] if need not in profile.get("without", ())]
    base = resolve(profile, needs, values)
    # Extras get a layer of their own, so that an engine can share the one below.
    more = resolve(profile, sorted(set(extras).difference(needs)), values)
    own = Installation(packages=tuple(profile.get("install", ())), then=profile.get("run", ()))
    if profile.get("is_runtime"):
        certificates = resolve(profile, ["certificates"], values).packages
        base = Installation(tuple(dict.fromkeys(base.setup + more.setup)), certificates)
        more = own = Installation()
    steps = (_step(profile, base), _step(profile, more, done=base.setup), _step(profile, own))
    return Recipe(
        environment,
        redirect(profile, profile["image"]),
        tuple(filter(None, steps)),
        variables,
        base.unavailable + more.unavailable,
    )


def _rocm_variables(environment: Environment, version: str) -> dict[str, str]:
    release = amd.release(environment.profile, version)
    if not release:
        raise UsageError(f"AMD has no repository of ROCm {version} for {environment.name}")
    return {"ROCM_PATH": release.root, "PATH": f"{release.root}/bin:{SYSTEM_PATH}"}


def _step(profile: Profile, plan: Installation, done: Sequence[str] = ()) -> Step:
    setup = [redirect(profile, command) for command in plan.setup if command not in done]
    install = _lean_install(profile["manager"], sorted(plan.packages)) if plan.packages else []
    # Redirect twice: the set-up commands use the image's repositories, and then add new ones.
    mirrors = _redirect_repositories(profile) if install else []
    then = [redirect(profile, command) for command in plan.then]
    return (*(mirrors if setup else ()), *setup, *mirrors, *install, *then)


def _redirect_repositories(profile: Profile) -> list[str]:
    """Point the image's repositories at the mirrors. dnf keeps `baseurl` in a comment."""
    commands = []
    for public, mirror in profile.get("mirrors", {}).items():
        old, new = re.sub(r"[][.*^$\\|]", r"\\\g<0>", public), re.sub(r"[&\\|]", r"\\\g<0>", mirror)
        edits = f"s|^# *baseurl=|baseurl=|; /^mirrorlist=/d; /^metalink=/d; s|{old}|{new}|g"
        commands.append(
            f'for file in {REPOSITORY_FILES}; do if grep -qsF {shlex.quote(public)} "$file"; '
            f'then sed -i {shlex.quote(edits)} "$file"; fi; done'
        )
    return commands


def _lean_install(manager: str, packages: Sequence[str]) -> list[str]:
    driver = load_data("managers")[manager]
    install = " ".join([driver["install"], driver["lean"], shlex.join(packages)])
    if codes := driver.get("tolerate"):
        install += f" || case $? in {'|'.join(map(str, codes))}) ;; *) exit 1 ;; esac"
    return [command for command in (driver.get("refresh"), install, driver["clean"]) if command]


def redirect(profile: Profile, text: str) -> str:
    """Point addresses at the user's mirrors."""
    for public, mirror in profile.get("mirrors", {}).items():
        text = text.replace(public, mirror)
    return text


def script(step: Step) -> str:
    return "\n".join((*PRELUDE, *step))
