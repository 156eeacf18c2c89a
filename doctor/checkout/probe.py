"""Putting a tree's lookups to the real CMake, all in one configure."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from doctor.checkout.language import values
from doctor.checkout.language.trace import Lookup
from doctor.cmake.small_projects import lookup_probe
from doctor.core.check import Context

_MAX_RESTARTS = 6
_PROBE_NUMBERS = itertools.count()
_OF_CMAKE = (
    "CMAKE_VERSION",
    "CMAKE_CXX_COMPILER",
    "CMAKE_CXX_COMPILER_ID",
    "CMAKE_CXX_COMPILER_VERSION",
    "CMAKE_GENERATOR",
)
_OF_A_PACKAGE = ("VERSION", "VERSION_MAJOR", "VERSION_MINOR", "VERSION_PATCH")

# Each lookup runs in a function, so that one's variables do not steer the next.
_ASK = """\
function(doctor_ask_{index})
  message("@ask {index}")
  set(doctor_name {name})
  {prepare}
  {command}({arguments})
  {report}
  message("@done")
endfunction()
doctor_ask_{index}()
"""
_REPORT_PACKAGE = """\
string(TOUPPER "${doctor_name}" doctor_upper)
  if(${doctor_name}_FOUND OR ${doctor_upper}_FOUND)
    message("@found=1")
  endif()
  message("@MODULES=${CMAKE_MODULE_PATH}")
  foreach(doctor_part DIR CONSIDERED_VERSIONS VERSION VERSION_MAJOR VERSION_MINOR VERSION_PATCH)
    message("@${doctor_part}=${${doctor_name}_${doctor_part}}")
  endforeach()"""
_REPORT_ITEM = """\
if(${doctor_name})
    message("@found=1\\n@DIR=${${doctor_name}}")
  endif()"""


@dataclass(frozen=True)
class Answer:
    found: bool
    path: str = ""
    """The package's CMake folder, or what a find_path or its kin gave."""
    refused_versions: tuple[str, ...] = ()
    complaint: str = ""
    """What CMake said against a package that is there, but does not load."""
    module_folders: tuple[str, ...] = ()


@dataclass
class Answers:
    by_lookup: dict[Lookup, Answer] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    """Versions and the like, for the tree's conditions."""


def ask_cmake(
    context: Context,
    lookups: Sequence[Lookup],
    answers: Answers,
    *,
    languages: Sequence[str] = ("CXX",),
    prefixes: Sequence[str] = (),
) -> None:
    """Add to `answers`. A package that aborts CMake fails alone: the rest are asked again."""
    remaining = list(lookups)
    for _ in range(_MAX_RESTARTS):
        body = "".join(_script(remaining, prefixes))
        done = lookup_probe(context, f"lookups-{next(_PROBE_NUMBERS)}", body, languages)
        opening, *parts = re.split(r"(?m)^@ask \d+\n", done.stderr)
        answers.variables |= _printed(opening)
        for lookup, said in zip(remaining, parts, strict=False):
            answers.by_lookup[lookup] = _answer(lookup, said, done.stdout)
            answers.variables |= _versions(lookup, said)
        remaining = remaining[len(parts) :]
        if not remaining or not parts:
            break


def literal(text: str) -> str:
    """A CMake argument that stays text, whatever it holds."""
    fence = "=" * (1 + max(map(len, re.findall("=+", text)), default=0))
    return f"[{fence}[{text}]{fence}]"


def _script(lookups: Sequence[Lookup], prefixes: Sequence[str]) -> Iterator[str]:
    yield from (f'message("@{name}=${{{name}}}")\n' for name in _OF_CMAKE)
    yield f"list(APPEND CMAKE_PREFIX_PATH {_arguments(prefixes)})\n"
    for index, lookup in enumerate(lookups):
        is_package = lookup.command in ("find_package", "pkg_check_modules")
        yield _ASK.format(
            index=index,
            name=literal(lookup.arguments[0]),
            prepare="\n  ".join(_preparation(lookup)),
            command=lookup.command,
            arguments=_arguments(lookup.arguments),
            report=_REPORT_PACKAGE if is_package else _REPORT_ITEM,
        )


def _preparation(lookup: Lookup) -> Iterator[str]:
    if lookup.command == "pkg_check_modules":
        yield "find_package(PkgConfig QUIET)"
    elif lookup.command != "find_package":
        yield f"unset({literal(lookup.variable)} CACHE)"
    for name, value in lookup.settings:
        verb = "list(APPEND " if name.startswith("CMAKE_") else "set("
        yield f"{verb}{literal(name)} {_arguments(values.split(value))})"


def _arguments(words: Sequence[str]) -> str:
    return " ".join(literal(word) for word in words if word and values.known(word))


def _printed(said: str) -> dict[str, str]:
    return dict(re.findall(r"(?m)^@(\w+)=(.+)$", said))


def _versions(lookup: Lookup, said: str) -> dict[str, str]:
    printed = _printed(said)
    return {f"{lookup.name}_{part}": printed[part] for part in _OF_A_PACKAGE if part in printed}


def _answer(lookup: Lookup, said: str, status_lines: str) -> Answer:
    printed = _printed(said)
    path = printed.get("DIR", "")
    path = path if values.truth(path) else ""
    if error := re.search(r"(?m)^CMake Error(?: at (.*?):\d+)?.*\n((?:(?:  .*)?\n)*)", said):
        return Answer(False, path or (error[1] or "").rpartition("/")[0], (), _one_line(error[2]))
    if "found" in printed:
        return Answer(True, path, module_folders=(*values.split(printed.get("MODULES", "")),))
    if path:
        reason = re.split(r"Reason given by package:|^CMake Warning.*", said, flags=re.MULTILINE)[
            -1
        ]
        return Answer(False, path, (), _one_line(re.split(r"(?m)^(?:@|Call Stack)", reason)[0]))
    name = re.escape(lookup.name)
    unsuitable = re.findall(
        rf'Could NOT find {name}: Found unsuitable version "(\d[^"]*)', status_lines
    )
    unsuitable += re.findall(rf"Requested '{name} .*' but version of .* is (\S+)", status_lines)
    considered = values.split(printed.get("CONSIDERED_VERSIONS", ""))
    return Answer(False, refused_versions=tuple(dict.fromkeys(considered + unsuitable)))


def _one_line(text: str) -> str:
    return " ".join(text.split())[:400]
