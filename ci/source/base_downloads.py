"""What the base's CMake files download. A change must not choose what is fetched for its cell."""

import re
from collections.abc import Iterator, Mapping, Sequence

from ci.source.base_files import BaseFiles
from doctor.checkout.syntax import read_commands

_DECLARE = "fetchcontent_declare"
_SCRIPTS = ("*CMakeLists.txt", "*.cmake")


def is_declared(base: BaseFiles, address: str, tag: str) -> bool:
    """Whether a FetchContent_Declare of the base has this address and this GIT_TAG, if any."""
    wanted = {address, tag} - {""}
    return any(wanted <= arguments for arguments in _declarations(base))


def _declarations(base: BaseFiles) -> Iterator[set[str]]:
    """The arguments of each. A variable stands for any value that its own file gives it."""
    found = base.repository.ask("grep", "-ilz", _DECLARE, base.commit, "--", *_SCRIPTS) or ""
    for name in filter(None, found.split("\0")):
        path = base.repository.top / name.removeprefix(f"{base.commit}:")
        commands = list(read_commands(str(base.copy_of(path))))
        values: dict[str, list[str]] = {}
        for command in commands:
            if command.name == "set" and command.arguments[1:]:
                values.setdefault(command.arguments[0], []).append(command.arguments[1])
            elif command.name == _DECLARE:
                yield {text for word in command.arguments for text in _expanded(word, values)}


def _expanded(word: str, values: Mapping[str, Sequence[str]]) -> list[str]:
    if not (variable := re.search(r"\$\{(\w+)\}", word)):
        return [word]
    start, endings = word[: variable.start()], _expanded(word[variable.end() :], values)
    return [start + value + ending for value in values.get(variable[1], ()) for ending in endings]
