"""Which distro a log comes from."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from doctor.logs.patterns import Regex
from envs.support.datafile import read_bundled
from envs.support.errors import UsageError

if TYPE_CHECKING:
    from envs.catalog.distro import Distro

_DATA = Path(__file__).parents[1] / "data" / "log-distros.toml"


def distro_in(text: str, given: Distro | None) -> Distro | None:
    """The distro that the log shows. `given` wins if the log shows none, or only its family."""
    signs = read_bundled(_DATA)["sign"]
    if not Regex("|".join(sign["match"] for sign in signs)).search(text):
        return given
    for sign in signs:
        if found := Regex(sign["match"]).search(text):
            version = next(filter(None, found.groups()), "").replace(" SP", ".")
            shown = _named(sign["distro"], version)
            is_vague = not version and "-" not in sign["distro"]
            return given if given and is_vague and given.manager == shown.manager else shown
    return given


def _named(name: str, version: str) -> Distro:
    from envs.catalog.distro import named

    try:
        return named(f"{name}-{version}" if version else name)
    except UsageError:
        return named(name)
