"""Values as people type them, the same on the command line and in rocm-ci.toml."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from doctor.targets.ids import Target
from doctor.targets.typed import CMAKE_OPTIONS, named_targets
from envs.catalog.amd import parse_version
from envs.support.commandline import parse_defines
from envs.support.errors import UsageError

# The plus that joins the targets of one cell, as opposed to that of `xnack+`.
_TARGET_JOINT = re.compile(r"(?<!xnack)(?<!sramecc)\+", re.IGNORECASE)
_NOT_IN_CTEST = re.compile(r"\\[A-Za-z\d]|\(\?|[*+?][?+]|\{[\d,]+\}|\[:\w+:\]")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}

Targets = tuple[Target, ...]
"""The GPU targets that one cell is built for."""


def cell_targets(text: str) -> list[Targets]:
    """One entry for each cell. `gfx908+gfx1030` is one cell that is built for both."""
    entries: list[Targets] = []
    for piece in filter(str.strip, re.split(r"[,;\n]", text)):
        joined = _TARGET_JOINT.split(piece)
        targets = named_targets(",".join(joined))
        entries += [targets] if len(joined) > 1 else [(target,) for target in targets]
    return list(filter(None, entries))


def target_label(targets: Targets) -> str:
    return "+".join(map(str, targets))


def defines(typed: Mapping[str, str]) -> dict[str, str]:
    options = parse_defines([f"{name}={value}" for name, value in typed.items()])
    for name in options.keys() & CMAKE_OPTIONS:
        more = ", with --variant library for CK's library alone" if name == "GPU_ARCHS" else ""
        raise UsageError(f"{name} would overrule every cell's target. Use --gpu-targets{more}.")
    return options


def rocm_version(text: str) -> str:
    """The number as it was typed, so that a cell's id keeps the `.0` of 7.2.0."""
    parse_version(text)
    return re.sub(r"[^\d.]", "", text)


def positive(text: str) -> int:
    if re.fullmatch(r"\s*0*[1-9]\d{0,5}\s*", text, re.ASCII):
        return int(text)
    raise UsageError(f"{text!r} is not a whole number above 0")


def whole_number(text: str, least: int, most: int) -> int:
    if text.strip() in map(str, range(least, most + 1)):
        return int(text)
    raise UsageError(f"{text!r} is not a whole number from {least} to {most}")


def size(text: str) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *([kmgt])(?:i?b)?", text.strip().lower())
    if match and float(match[1]):
        return int(float(match[1]) * (1 << 10 * ("kmgt".index(match[2]) + 1)))
    raise UsageError(f"{text!r} is not a size with a unit, such as 512M or 64G")


def duration(text: str) -> float:
    part = r"(\d{1,9}(?:\.\d+)?) *(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?) *"
    typed = text.strip().lower()
    seconds = sum(float(number) * _SECONDS[unit[0]] for number, unit in re.findall(part, typed))
    if seconds and re.fullmatch(f"(?:{part})+", typed):
        return seconds
    raise UsageError(f"{text!r} is not a time with a unit, such as 90s, 45m or 1h30m")


def matches(value: str, patterns: Sequence[str]) -> bool:
    """No patterns at all match everything."""
    return not patterns or any(fnmatchcase(value, pattern) for pattern in patterns)


def names(text: str) -> list[str]:
    if listed := re.findall(r"[^\s,;]+", text):
        return listed
    raise UsageError("the list is empty")


def build_targets(text: str) -> list[str]:
    if flags := [name for name in names(text) if name.startswith("-")]:
        raise UsageError(f"{flags[0]!r} is not the name of a target")
    return names(text)


def ctest_pattern(text: str) -> str:
    """CTest takes a pattern that it cannot read without an error, and selects the wrong tests."""
    if not (pattern := text.strip()):
        raise UsageError("the pattern is empty")
    if foreign := _NOT_IN_CTEST.search(re.sub(r"\\\W", "_", pattern)):
        raise UsageError(f"CTest does not know {foreign[0]}, only ^ $ . [] * + ? | ()")
    try:
        re.compile(pattern)
    except re.error as error:
        hint = ": write .* for any text" if "*" in pattern else ""
        raise UsageError(f"{pattern!r} is not a regular expression ({error.msg}){hint}") from None
    return pattern


def path(text: str, folder: Path) -> Path:
    """Symbolic links are not resolved yet, since an untrusted change may have made them."""
    if "\0" in text:
        raise UsageError(f"{text!r} is not a path")
    return folder / os.path.expanduser(text.strip())


@dataclass(frozen=True)
class Source:
    """Where the code comes from. With no location, each project's upstream."""

    location: Path | str | None = None
    """A folder, or a git URL."""
    ref: str | None = None
    """The branch, tag or commit to clone. With one, even a folder is cloned."""
    clone: Path | None = None
    """Set once it has been cloned for the whole run."""

    @property
    def needs_clone(self) -> bool:
        return not self.clone and (bool(self.ref) or isinstance(self.location, str))

    @property
    def folder(self) -> Path | None:
        """The local folder that holds the code. None if it has yet to be cloned."""
        return self.location if isinstance(self.location, Path) and not self.ref else self.clone

    def over(self, other: Source) -> Source:
        """With defaults from `other`. Its ref is taken only together with its location."""
        return self if self.location else Source(other.location, self.ref or other.ref)


def source(text: str | None, ref: str | None, folder: Path) -> Source:
    text, ref = (text or "").strip(), (ref or "").strip() or None
    is_url = re.match(r"\w[\w+.-]*://|\w[\w.-]*@[\w.-]+:", text)
    return Source((text if is_url else path(text, folder)) if text else None, ref)
