"""Values as people type them, the same on the command line and in rocm-ci.toml."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from envs.catalog.amd import parse_version
from envs.support.commandline import parse_defines
from envs.support.errors import UsageError

MAX_RETRIES = 5
# The plus that joins the targets of one cell, as opposed to that of `xnack+`.
TARGET_JOINT = re.compile(r"(?<!xnack)(?<!sramecc)\+", re.IGNORECASE)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def cell_targets(text: str) -> list[str]:
    """One entry for each cell. `gfx908+gfx1030` is one cell that is built for both."""
    from doctor.targets import parse_targets

    entries: list[str] = []
    for piece in filter(str.strip, re.split(r"[,;\n]", text)):
        parts = TARGET_JOINT.split(piece)
        targets = parse_targets(",".join(parts))
        entries += ["+".join(targets)] if len(parts) > 1 else targets
    return entries


def defines(typed: Mapping[str, str]) -> dict[str, str]:
    from doctor.targets.typed import CMAKE_OPTIONS

    options = parse_defines([f"{name}={value}" for name, value in typed.items()])
    for name in options.keys() & CMAKE_OPTIONS:
        raise UsageError(f"{name} would overrule every cell's target. Use --gpu-targets.")
    return options


def rocm_version(text: str) -> str:
    """The number as it was typed, so that a cell's id keeps the `.0` of 7.2.0."""
    parse_version(text)
    return re.sub(r"[^\d.]", "", text)


def positive(text: str) -> int:
    if re.fullmatch(r"\s*0*[1-9]\d{0,5}\s*", text, re.ASCII):
        return int(text)
    raise UsageError(f"{text!r} is not a whole number above 0")


def retries(text: str) -> int:
    if text.strip() in map(str, range(MAX_RETRIES + 1)):
        return int(text)
    raise UsageError(f"{text!r} is not a whole number from 0 to {MAX_RETRIES}")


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


def path(text: str, folder: Path) -> Path:
    if "\0" in text:
        raise UsageError(f"{text!r} is not a path")
    return Path(os.path.realpath(folder / os.path.expanduser(text.strip())))


def source(text: str, folder: Path) -> Path | str:
    """A folder, or the text of a git URL."""
    is_url = re.match(r"\w[\w+.-]*://|\w[\w.-]*@[\w.-]+:", text.strip())
    return text.strip() if is_url else path(text, folder)
