"""The ROCm release in which a name of HIP, comgr or a ROCm library came or went."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from doctor.logs.patterns import Regex
from envs.support.datafile import read_bundled

_DATA = Path(__file__).parents[1] / "data" / "rocm-history.toml"


class Change(NamedTuple):
    names: str
    added: str = ""
    removed: str = ""
    instead: str = ""
    namespace: str = ""
    """For a name that other libraries have too: what the error must also mention."""


@cache
def _changes() -> list[tuple[Regex, Change]]:
    changes = (Change(**entry) for entry in read_bundled(_DATA)["change"])
    return [(Regex(f"^(?:{change.names})$"), change) for change in changes]


def change_of(name: str, message: str = "") -> Change | None:
    known = (change for names, change in _changes() if names.search(name))
    return next((change for change in known if change.namespace in message), None)
