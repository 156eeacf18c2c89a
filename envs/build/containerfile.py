"""Writing a recipe as a Containerfile, or as an Apptainer definition."""

import json
import shlex
from collections.abc import Sequence

from envs.build.setup_steps import PRELUDE, Recipe, Step

SECRETS_FOLDER = "/run/secrets"
_IMAGE_ROOT = "${APPTAINER_ROOTFS:-$SINGULARITY_ROOTFS}"


def containerfile(recipe: Recipe, secrets: Sequence[str] = (), prepare: Step = ()) -> str:
    """`secrets` are paths below /run/secrets that exist only while a step runs."""
    mounts = "".join(
        f"--mount=type=secret,id={secret_id(index)},target={SECRETS_FOLDER}/{name} "
        for index, name in enumerate(secrets)
    )
    lines = [f"# {recipe.key}", *(f"# No package of {need}" for need in recipe.unavailable)]
    lines += [f"FROM {recipe.start}", "USER root"]
    lines += [f"ENV {name}={json.dumps(value)}" for name, value in recipe.variables.items()]
    lines += [f"RUN {mounts}{_command(step)}" for step in (prepare, *recipe.steps) if step]
    return "\n".join(lines) + "\n"


def secret_id(index: int) -> str:
    return f"secret{index}"


def _command(step: Step) -> str:
    return "; \\\n    ".join((*PRELUDE, *step))


def apptainer_definition(recipe: Recipe, secrets: Sequence[str] = (), prepare: Step = ()) -> str:
    exports = [f"export {name}={shlex.quote(value)}" for name, value in recipe.variables.items()]
    steps = [*PRELUDE, *prepare, *(command for step in recipe.steps for command in step)]
    # The mount point has to be there before the secrets can be bound to it.
    setup = [f'mkdir -p "{_IMAGE_ROOT}{SECRETS_FOLDER}"'] if secrets else []
    sections = {"setup": setup, "environment": exports, "post": [*exports, *steps]}
    lines = [
        f"Bootstrap: {'localimage' if recipe.built_base else 'docker'}",
        f"From: {recipe.start}",
    ]
    for name, commands in sections.items():
        lines += [f"\n%{name}", *(f"    {command}" for command in commands)] if commands else []
    return "\n".join(lines) + "\n"
