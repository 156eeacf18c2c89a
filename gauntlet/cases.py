"""The faults and the odd but healthy set-ups, read from their data files."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from envs.support.datafile import read_toml

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Case:
    name: str
    causes: Sequence[str] = ()
    """What the doctor must foresee. `log` must put one of them first. Empty: healthy."""
    subject: str = ""
    """The dependency that is the fault, if a stand-in could be built without it."""
    env: str = "debian-13"
    project: str = "canary"
    """`canary`, or the kind of a stand-in, with any folder inside it."""
    inject: str = ""
    conda: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    defines: Mapping[str, str] = field(default_factory=dict)
    """An empty value takes one of the usual options away."""
    targets: str = "gfx90a"
    folder: str = "work"
    """The name of the folder that holds the source and the build."""
    temp_volume: str = ""
    """Mount options of a tmpfs to use as TMPDIR. It needs root."""
    then: str = ""
    """A command that must pass after the build."""
    needs_gpu: bool = False
    part: str = ""
    """Faults in different parts are independent, and so can be combined."""


def load(kind: str) -> dict[str, Case]:
    return {name: Case(name, **table) for name, table in read_toml(HERE / f"{kind}.toml").items()}


def combine(cases: Sequence[Case]) -> Case:
    return replace(
        cases[0],
        name=" + ".join(case.name for case in cases),
        causes=[cause for case in cases for cause in case.causes],
        inject="\n".join(case.inject for case in cases),
        conda=[name for case in cases for name in case.conda],
        variables={name: value for case in cases for name, value in case.variables.items()},
        defines={name: value for case in cases for name, value in case.defines.items()},
    )


def combinations(faults: Sequence[Case], count: int, seed: int) -> list[Case]:
    chance = random.Random(seed)
    parts: dict[str, list[Case]] = {}
    for fault in faults:
        if fault.part:
            parts.setdefault(fault.part, []).append(fault)
    picks = (chance.sample(sorted(parts), chance.randint(2, 4)) for _ in range(count))
    return [combine([chance.choice(parts[part]) for part in pick]) for pick in picks]
