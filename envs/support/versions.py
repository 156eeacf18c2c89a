"""Comparing versions as tools, distros and directory names write them."""

import re
from collections.abc import Iterable

from packaging.version import Version

_NUMBER = re.compile(r"\d{1,18}(?:\.\d{1,18})*", re.ASCII)
NO_VERSION = Version("0")


def version_of(text: str | None) -> Version:
    """The first version in `text`, such as 3.28.1 in "cmake version 3.28.1-rc2".

    7.0 equals 7.0.0. Text without a number, such as "sid", gives NO_VERSION, the lowest.
    """
    found = _NUMBER.search(text or "")
    return Version(found[0]) if found else NO_VERSION


def series_of(text: str | None) -> Version:
    """Only the major and minor version: 7.2 for "7.2.3"."""
    version = version_of(text)
    return Version(f"{version.major}.{version.minor}")


def newest_first(names: Iterable[str]) -> list[str]:
    """Sort names or paths by the versions in them: /opt/rocm-7.10 comes before /opt/rocm-7.2."""
    return sorted(names, key=lambda name: list(map(Version, _NUMBER.findall(name))), reverse=True)
