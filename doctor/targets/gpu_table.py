"""What is known about each GPU processor. `data/gpus.toml` explains the fields."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from envs.support.datafile import read_bundled

TABLE = Path(__file__).parents[1] / "data" / "gpus.toml"


class Processor(NamedTuple):
    name: str
    family: str
    ck_group: str
    elf: int
    features: Sequence[str] = ()
    xnack: str = "never"
    generic: str = ""
    clang: int = 0
    retired: bool = False
    ck_from: str = ""
    ck_until: str = ""
    pci: Sequence[int] = ()
    products: Sequence[str] = ()


@cache
def processors() -> dict[str, Processor]:
    known = {}
    for family, entries in read_bundled(TABLE).items():
        shared = {key: value for key, value in entries.items() if not key.startswith("gfx")}
        for name, own in entries.items():
            if name not in shared:
                known[name] = Processor(name, family, **{**shared, **own})
    return known


def processor(target: str) -> Processor | None:
    """The entry for a target id, ignoring its features. None if the table lacks the GPU."""
    return processors().get(target.partition(":")[0])


def processor_name(major: int, minor: int, step: int) -> str:
    """9.0.10 is gfx90a: the last two numbers are written in hex."""
    return f"gfx{major}{minor:x}{step:x}"


def supports_xnack(target: str) -> bool | None:
    """Whether this GPU can ever run with XNACK on. None if the table does not say."""
    entry = processor(target)
    if entry is None or entry.xnack == "unknown":
        return None
    return entry.xnack not in ("never", "no-mode")


def takes_xnack_setting(target: str) -> bool:
    """Whether a target id may say xnack+ or xnack-. For an unknown GPU, the compiler decides."""
    entry = processor(target)
    return entry is None or "xnack" in entry.features
