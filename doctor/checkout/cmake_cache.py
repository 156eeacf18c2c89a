"""Reading the CMakeCache.txt of a build directory."""

import re
from pathlib import Path
from typing import NamedTuple

from doctor.checkout.files import read_text

CACHE = "CMakeCache.txt"
_ENTRY = re.compile(r'"?([^#/:"][^:"]*)"?:([A-Z]+)=(.*)')


class Entry(NamedTuple):
    kind: str
    value: str
    line: int


def read_cache(build_dir: Path) -> dict[str, Entry]:
    lines = enumerate(read_text(build_dir / CACHE).split("\n"), 1)
    matches = ((_ENTRY.match(text), number) for number, text in lines)
    return {found[1]: Entry(found[2], found[3], number) for found, number in matches if found}


def remembered_options(build_dir: Path, root: Path) -> dict[str, str]:
    """The cached options that CMake would reuse if it configured `root` in this directory."""
    cache = read_cache(build_dir)
    home = cache.get("CMAKE_HOME_DIRECTORY")
    if home is None or Path(home.value).resolve() != root:
        return {}
    downloaded = {
        f"FETCHCONTENT_SOURCE_DIR_{path.name.removesuffix('-src').upper()}": str(path)
        for path in build_dir.glob("_deps/*-src")
        if any(path.glob("*"))
    }
    return downloaded | {
        name: entry.value
        for name, entry in cache.items()
        if entry.kind in ("BOOL", "UNINITIALIZED")
        or name in ("CMAKE_PREFIX_PATH", "CMAKE_INSTALL_PREFIX")
        or (entry.kind == "PATH" and name.endswith("_DIR") and "NOTFOUND" not in entry.value)
    }
