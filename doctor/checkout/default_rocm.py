"""Which of AMD's ROCm releases an environment gets for a source, when the user names none."""

import contextlib
from pathlib import Path

from doctor.checkout.knowledge import PROJECT_NAMES
from doctor.checkout.stated_facts import read_checkout
from envs.catalog import amd
from envs.catalog.definition import Environment
from envs.support.errors import UsageError


def default_rocm(environment: Environment, source: Path | None, project: str | None) -> str | None:
    """The release closest to the one that MIOpen or CK was written for. None: no preference."""
    is_open = environment.chooses_rocm and "rocm_version" not in environment.profile
    if source and is_open and project in (None, *PROJECT_NAMES):
        with contextlib.suppress(UsageError):  # the build reports a bad source later
            tree = read_checkout(source, project)
            if tree.project in PROJECT_NAMES and tree.rocm_release:
                return amd.closest_version(environment.profile, tree.rocm_release)
    return None
