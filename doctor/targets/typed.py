"""Target lists as people type them: any separator or letter case, and product names."""

import re
from functools import cache
from typing import NamedTuple

from doctor.targets.gpu_table import processors
from doctor.targets.ids import FEATURES, Target, is_processor, parse_id, without_foreign_features
from envs.support.errors import UsageError, nearest

NATIVE = "native"
CMAKE_OPTIONS = ("GPU_ARCHS", "GPU_TARGETS", "AMDGPU_TARGETS", "CMAKE_HIP_ARCHITECTURES")
_MAX_CHARACTERS = 4096
_LONGEST_NAME_WORDS = 6
_BRAND_WORDS = {"amd", "instinct", "radeon", "pro", "ai", "rx", "graphics"}
# No new GPU will be named like these, so one that the table lacks is a typo.
_CLOSED_SERIES = r"gfx(?:[6-8].|9[0-4]|10.)."
_SEPARATORS = r"[,;|/\n]|(?:(?<=[0-9a-f])|(?<=[ck][+-]))[:+](?=gfx)"


class Mistake(NamedTuple):
    typed: str
    why: str
    nearest: str | None = None
    cause: str = "targets.malformed"
    target: Target | None = None
    """Set if the id is well formed, and is rejected only because of our table of GPUs."""

    def __str__(self) -> str:
        hint = f" Did you mean {self.nearest}?" if self.nearest else ""
        return f"{self.typed[:60]!r} is not a GPU target: {self.why}.{hint}"


class Reading(NamedTuple):
    targets: tuple[Target, ...] = ()
    mistakes: tuple[Mistake, ...] = ()
    native: bool = False
    """The list includes `native`, which stands for the GPUs of the machine."""


def named_targets(text: str) -> tuple[Target, ...]:
    """The targets in the order typed, each once. A GPU newer than our table passes."""
    reading = read_targets(text)
    if reading.mistakes:
        raise UsageError(str(reading.mistakes[0]))
    if reading.native:
        raise UsageError("'native' differs from machine to machine. Name the GPU, as in gfx90a.")
    return reading.targets


def read_targets(text: str) -> Reading:
    if not text:
        return Reading()
    if len(text) > _MAX_CHARACTERS:
        return Reading((), (Mistake(text, f"the list is over {_MAX_CHARACTERS} characters long"),))
    entries = dict.fromkeys(_entries(text))
    read = [_read_entry(entry) for entry in entries if entry != NATIVE]
    return Reading(
        tuple(dict.fromkeys(item for item in read if isinstance(item, Target))),
        tuple(item for item in read if isinstance(item, Mistake)),
        NATIVE in entries,
    )


def _entries(text: str) -> list[str]:
    plain = re.sub(r"""["'`\[\]{}\\\ufeff\u200b\u2018-\u201d\u00ae\u2122]""", " ", text.lower())
    plain = re.sub(r"[\u2010-\u2015\u2212]", "-", plain)
    plain = re.sub(r"--offload-arch=|amdgcn-amd-amdhsa--", " ", plain)
    plain = ":".join(part.strip(" \t") for part in plain.split(":"))
    plain = re.sub(r"\bgfx[ _-](?=[0-9])", "gfx", plain)
    return [entry for part in re.split(_SEPARATORS, plain) for entry in _join_names(part.split())]


def _join_names(words: list[str]) -> list[str]:
    """A space separates two targets, unless it lies within a name such as "RX 7900 XTX"."""
    entries = []
    while words:
        lengths = range(min(len(words), _LONGEST_NAME_WORDS), 0, -1)
        length = next((n for n in lengths if _is_name(words[:n])), 0)
        if not length:  # keep an unknown name whole, so that the suggestion fits all of it
            starts = (n for n in range(1, len(words)) if words[n].startswith(("gfx", NATIVE)))
            length = next(starts, len(words))
        entries.append(" ".join(words[:length]))
        words = words[length:]
    return entries


def _is_name(words: list[str]) -> bool:
    if words[0].startswith(("gfx", NATIVE)):
        return len(words) == 1
    name, _, features = " ".join(words).partition(":")
    return " " not in features and _processor_for(name) is not None


def _fold(name: str) -> str:
    words = re.findall(r"[^\s_-]+", name.lower())
    return "".join(word for word in words if word not in _BRAND_WORDS).removeprefix("rx")


@cache
def _products() -> dict[str, str]:
    return {_fold(name): entry.name for entry in processors().values() for name in entry.products}


def _processor_for(name: str) -> str | None:
    if is_processor(name := name.replace("_", "-")):
        return name
    if re.fullmatch(r"[0-9a-f]+", name) and f"gfx{name}" in processors():
        return f"gfx{name}"
    return _products().get(_fold(name))


def _read_entry(entry: str) -> Target | Mistake:
    name, *suffixes = entry.split(":")
    if not (found := _processor_for(name)):
        if re.match(r"(sm|compute)_[0-9]", name):
            return Mistake(entry, "it is NVIDIA's", cause="targets.unsupported")
        return Mistake(entry, "no GPU has that name", nearest_processor(name))
    try:
        target = parse_id(":".join([found, *suffixes]))
    except ValueError as error:
        return Mistake(entry, str(error), _nearest_features(found, suffixes))
    if found not in processors() and re.fullmatch(_CLOSED_SERIES, found):
        guess = nearest_processor(found)
        return Mistake(entry, "there is no such GPU", guess, "targets.unsupported", target)
    if (possible := without_foreign_features(target)) != target:
        foreign = " or ".join(name for name in target.stated if name not in possible.stated)
        return Mistake(entry, f"{found} has no {foreign} setting", str(possible), target=target)
    return target


def _nearest_features(name: str, suffixes: list[str]) -> str:
    modes = {nearest(suffix.strip("+-"), FEATURES): "-" not in suffix for suffix in suffixes}
    return str(without_foreign_features(Target(name, modes.get("sramecc"), modes.get("xnack"))))


def nearest_processor(typed: str) -> str | None:
    """The known processor that was most likely meant."""
    if match := re.fullmatch(r"(gfx[0-9a-f]+?)[_-]?(xnack|sramecc)([+-]?)", typed):
        return _nearest_features(match[1], [match[2] + match[3]])
    lookalike = typed.replace("o", "0").replace("l", "1")
    # Of equally near names, the likeliest is one that is sold under a product name.
    sold = [name for name, entry in processors().items() if entry.products]
    same_letters = [name for name in sold if sorted(name) == sorted(lookalike)]
    if lookalike in processors():
        return lookalike
    if name := nearest(lookalike, same_letters):
        return name
    candidates = {name: name for name in (processors() if "-" in typed else sold)} | _products()
    guess = nearest(typed if typed.startswith("g") else _fold(typed), candidates)
    return candidates[guess] if guess else None
