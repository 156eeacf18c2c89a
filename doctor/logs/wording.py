"""Wording a fix for the user's own project, GPU, distro and kind of ROCm installation."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from doctor.core.causes import find_cause
from doctor.core.model import Fix
from doctor.logs.hits import Hit
from doctor.logs.log_setting import LogSetting
from doctor.logs.rules import BLANK
from doctor.logs.subjects import recognise
from envs.support.datafile import read_bundled
from envs.support.redaction import safe

_DATA = Path(__file__).parents[1] / "data" / "log-advice.toml"
_MAX_VALUE = 300
_SENTENCE_END = r"(?<=[^.\s]\.) (?=[A-Z`{-])"
_ROCM_PART = r"(?i)(?:^|/)(?:lib)?(?:amd|hip|hsa|roc|miopen|rccl|composable)"
_NO_DISTRO = "Pass --distro NAME to get the install commands for your distro."
# The GPU whose code a Radeon can run, as HSA_OVERRIDE_GFX_VERSION spells it.
_RELATIVES = {r"gfx103[1-6]": "10.3.0", r"gfx110[1-3]|gfx115\d": "11.0.0", r"gfx90[29c]": "9.0.0"}


class Advice(NamedTuple):
    """data/log-advice.toml describes the fields."""

    fixes: Sequence[str] = ()
    changes_release: bool = False
    confused_with: Sequence[str] = ()
    decide: str = ""
    is_deduced: bool = False


@cache
def _advice() -> dict[str, Advice]:
    return {cause: Advice(**entry) for cause, entry in read_bundled(_DATA).items()}


def advice_for(cause: str) -> Advice:
    return _advice().get(cause, Advice())


def fix_for(hit: Hit, setting: LogSetting) -> Fix:
    template, needs = _template(hit, setting)
    if hit.recovered:
        needs = ()
    installs = _install_commands(needs, hit, setting) if needs else ()
    commands = installs + hit.rule.commands
    if hit.rule.is_users and hit.rule.fix:
        sentences = [fill(template, hit, setting)]
    else:
        template = f"{template} {_for_installation(hit, needs, setting)}".strip()
        sentences = list(_sentences(template, hit, setting))
    if needs and not (setting.distro or setting.installer) and _uses_system_packages(setting):
        sentences.append(_NO_DISTRO)
    return Fix(" ".join(sentences), commands)


def _template(hit: Hit, setting: LogSetting) -> tuple[str, tuple[str, ...]]:
    """The most exact text there is, and what to install."""
    rule, known = hit.rule, find_cause(hit.cause)
    text, needs = rule.fix, rule.needs
    if rule.cause == "dependency.missing" and not rule.fix:
        subject = recognise(hit.subject)
        text, needs = subject.fix, subject.needs or None
    if not known:
        return text, needs or ()
    values = _values(hit, setting)
    fitting = (fix for fix in advice_for(hit.cause).fixes if _can_fill(_split(fix)[0], values))
    return text or next(fitting, known.fix), known.needs if needs is None else needs


def _split(template: str) -> list[str]:
    return re.split(_SENTENCE_END, " ".join(template.split()))


def _sentences(template: str, hit: Hit, setting: LogSetting) -> Iterator[str]:
    """Leave out each sentence that needs an unknown value or is about another project."""
    values, sentences = _values(hit, setting), _split(template)
    complete = [sentence for sentence in sentences if _can_fill(sentence, values)] or sentences
    # A fault of MIOpen's caches, say, is about MIOpen even if the log does not name it.
    known = find_cause(hit.cause)
    about = f"{known.title if known else ''} {hit.rule.summary} {hit.subject}"
    foreign = [words for words in setting.foreign_words if not re.search(words, about)]
    relevant = [each for each in complete if not any(re.search(words, each) for words in foreign)]
    return (fill(sentence, hit, setting) for sentence in relevant or complete)


def _for_installation(hit: Hit, needs: Sequence[str], setting: LogSetting) -> str:
    installation = setting.installation
    if advice_for(hit.cause).changes_release:
        return installation.release
    is_missing = hit.cause.endswith(("missing", "not-found", "device-libs"))
    if hit.recovered or not (needs or is_missing):
        return ""
    is_rocm = hit.cause.startswith("rocm.") or re.search(_ROCM_PART, hit.subject)
    return installation.rocm if is_rocm else installation.package


def _uses_system_packages(setting: LogSetting) -> bool:
    return setting.installation.system_packages or not setting.installation.kind


def _install_commands(needs: Sequence[str], hit: Hit, setting: LogSetting) -> tuple[str, ...]:
    # Text from a log gets into a command only as a number.
    values = {name: text for name, text in hit.values.items() if re.fullmatch("[0-9]{1,3}", text)}
    if setting.installer:
        return setting.installer(needs, values)
    if not setting.distro or not _uses_system_packages(setting):
        return ()
    from envs.catalog import amd
    from envs.catalog.packages import DISTRO_ROCM, install_commands

    kind = setting.installation.kind
    if kind == "distro":
        values["rocm"] = DISTRO_ROCM
    elif kind or setting.rocm:
        # Without a known release of AMD's packages, AMD's repository is not used at all.
        values["rocm"] = (kind in ("amd", "") and amd.read_version(setting.rocm)) or "other"
    if kind in ("pip", "therock", "wheel"):
        needs = [need for need in needs if need not in amd.release_bound_needs()]
    return install_commands(setting.distro, needs, values, sudo=True)


def _values(hit: Hit, setting: LogSetting) -> dict[str, str]:
    gpu = hit.subject if hit.subject.startswith("gfx") else setting.gpu
    clang = setting.installation.clang.replace("{prefix}", setting.prefix or "$ROCM_PATH")
    values = {
        "place": hit.place,
        "location": f"{hit.place}:{hit.place_line}" if hit.place_line else hit.place,
        "gpu": gpu,
        "target": gpu or (setting.targets[0] if len(setting.targets) == 1 else ""),
        "override": next((to for gpus, to in _RELATIVES.items() if re.fullmatch(gpus, gpu)), ""),
        "rocm": setting.rocm,
        "prefix": setting.prefix,
        "compiler": setting.compiler,
        "clang": setting.hip_compiler or clang or "/opt/rocm/llvm/bin/clang++",
    }
    return values | {name: text for name, text in hit.values.items() if text or name not in values}


def _can_fill(template: str, values: dict[str, str]) -> bool:
    return all(values.get(name) for name in re.findall(BLANK, template))


def fill(template: str, hit: Hit, setting: LogSetting) -> str:
    values = _values(hit, setting)
    return re.sub(BLANK, lambda name: shown(values.get(name[1], name[0])), template)


def shown(text: str) -> str:
    """Text from a log, made safe and short enough to go into a finding."""
    text = safe(text)
    return text if len(text) <= _MAX_VALUE else f"{text[:_MAX_VALUE]}..."
