"""Finding the sources that use a name which some versions of a dependency do not have."""

import re
from dataclasses import dataclass
from functools import cache

from doctor.checkout import cpp_search
from doctor.checkout.knowledge import DATA
from doctor.checkout.stated_facts import Checkout
from envs.support.datafile import read_bundled


@dataclass(frozen=True)
class RemovedName:
    """The fields are described in removed-names.toml."""

    name: str
    package: str
    header: str
    cause: str = "rocm.too-new"
    advice: str = ""

    @property
    def word(self) -> str:
        return self.name.rpartition(":")[2]

    @property
    def spelling(self) -> str:
        """The shortest form that a source can use: b::c for a::b::c, after `using namespace a`."""
        return "::".join(self.name.split("::")[-2:])


@cache
def _removed_names() -> list[RemovedName]:
    tables = read_bundled(DATA / "removed-names.toml")
    return [RemovedName(name, **table) for name, table in tables.items()]


def users_of_removed_names(tree: Checkout) -> dict[RemovedName, set[str]]:
    spellings = (removed.spelling.encode() for removed in _removed_names())
    users: dict[RemovedName, set[str]] = {}
    for path, text in cpp_search.holding(tree.files.paths, *spellings):
        code = cpp_search.blank_out(text)
        for removed in _removed_names():
            if re.search(rf"\b{re.escape(removed.spelling)}\b", code):
                users.setdefault(removed, set()).add(path)
    return users
