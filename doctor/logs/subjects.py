"""Which package a header, library, program or identifier belongs to, judging by its name."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from doctor.logs.patterns import Regex
from envs.support.datafile import read_bundled

_DATA = Path(__file__).parents[1] / "data" / "log-subjects.toml"
_LIBRARIES = _DATA.with_name("log-libraries.toml")


class Subject(NamedTuple):
    cause: str = "dependency.missing"
    needs: tuple[str, ...] = ()
    fix: str = ""
    version_cause: str = "dependency.version"


@cache
def _known() -> list[tuple[Regex, Subject]]:
    known = []
    for entry in read_bundled(_DATA)["subject"]:
        names = Regex(f"(?i)^(?:{entry.pop('names')})$")
        known.append((names, Subject(**{**entry, "needs": tuple(entry.get("needs", ()))})))
    return known


@cache
def recognise(name: str) -> Subject:
    """`name` is a header, CMake package or variable, library file, program or path."""
    path = name.replace("\\", "/")
    is_path = re.search(r"^(/|\.|\w:/)|(^|/)(bin|lib|lib64)/", path)
    file = re.sub(r"^.*?/include/|^.*/", "", path) if is_path else path
    stem = re.sub(r"^(-l)?(lib)?|\.(so\b.*|a|dll|lib|exe|bat|bin)$", "", file)
    known = (subject for names, subject in _known() if names.search(stem) or names.search(path))
    return next(known, Subject())


@cache
def _libraries() -> list[tuple[str, Regex, Regex]]:
    return [
        (
            name,
            Regex(rf"\b(?:{entry['names']})"),
            Regex(f"(?i)(?:^|/)(?:{entry.get('tree', name)})\\b"),
        )
        for name, entry in read_bundled(_LIBRARIES).items()
    ]


def library_named_in(message: str, file: str) -> str:
    """The library that a compiler's message is about, unless `file` is part of that library."""
    text = re.sub(r"(namespace|member of) '(\w+)'", r"\1 '\2::'", message)
    named = (
        name for name, names, tree in _libraries() if names.search(text) and not tree.search(file)
    )
    return next(named, "")
