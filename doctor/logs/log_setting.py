"""The setting of a log: what was built, by which compiler, for which GPUs, with which ROCm.

The same error has different causes in different settings, and needs a different fix.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from doctor.logs.compilation import Compilation
from doctor.logs.distro_signs import distro_in
from doctor.logs.hits import Hit
from doctor.logs.lines import same_quotes
from doctor.logs.patterns import Regex
from doctor.logs.scan import Scan
from envs.support.datafile import read_bundled

if TYPE_CHECKING:
    from envs.catalog.distro import Distro

_DATA = Path(__file__).parents[1] / "data" / "log-setting.toml"
_BUILD_TYPES = {"debug": "-O0", "release": "-O3", "relwithdebinfo": "-O2", "minsizerel": "-Os"}
_MAX_VALUE = 300
Installer = Callable[[Sequence[str], Mapping[str, str]], tuple[str, ...]]
"""From needs such as "boost", and values such as the GCC version, to install commands."""


class Installation(NamedTuple):
    """One way in which ROCm can be installed. data/log-setting.toml describes the fields."""

    kind: str = ""
    name: str = ""
    shown_by: str = ""
    system_packages: bool = False
    clang: str = ""
    rocm: str = ""
    package: str = ""
    release: str = ""


@dataclass(frozen=True)
class LogSetting:
    """Whatever the log does not show is empty."""

    project: str = ""
    compiler: str = ""
    """The compiler of the failed command, or else the one that CMake chose for C++."""
    cxx: str = ""
    """CMake's C++ compiler, with its version: "/usr/bin/c++ (GNU 11.4.0)"."""
    hip_compiler: str = ""
    targets: tuple[str, ...] = ()
    gpu: str = ""
    optimization: str = ""
    rocm: str = ""
    prefix: str = ""
    installation: Installation = Installation()  # noqa: RUF009 (it is immutable)
    distro: Distro | None = None
    installer: Installer | None = None
    """Given by a caller that knows the machine better than the log does."""
    foreign_words: tuple[str, ...] = ()
    """Patterns for the names of projects and tools that the log does not show."""

    def as_fact(self) -> dict[str, Any]:
        rocm = {"version": self.rocm, "prefix": self.prefix, "installation": self.installation.kind}
        fact = {
            "project": self.project,
            "compiler": self.compiler,
            "targets": list(self.targets),
            "gpu": self.gpu,
            "optimization": self.optimization,
            "rocm": {name: value for name, value in rocm.items() if value},
            "summary": self._summary(),
        }
        return {name: value for name, value in fact.items() if value}

    def _summary(self) -> str:
        rocm = [self.rocm, self.prefix and f"in {self.prefix}"]
        rocm.append(self.installation.name and f"from {self.installation.name}")
        parts = (
            self.project,
            f"{self.compiler} {self.optimization}".strip(),
            self.targets and f"for {' '.join(self.targets)}",
            self.gpu and f"on {self.gpu}",
            any(rocm) and " ".join(filter(None, ("ROCm", *rocm))),
            self.distro and self.distro.name,
        )
        return ", ".join(str(part) for part in parts if part)


@cache
def _data() -> dict[str, Any]:
    return read_bundled(_DATA)


@cache
def _regex(source: str) -> Regex:
    return Regex(source)


def read_setting(scan: Scan, root: Hit | None, given: Distro | None) -> LogSetting:
    """A log may hold many builds, so what is nearest to the first error, `root`, counts most."""
    compilation = root.compilation if root else Compilation()
    text = _text(scan, root, compilation)
    shown = {name: _first(patterns, text) for name, patterns in _data()["facts"].items()}
    distro = distro_in(text, given)
    installation, prefix = _installation(text, distro)
    project, foreign_words = _projects(text)
    cxx = _described(shown["cxx_path"], shown["cxx_name"])
    return LogSetting(
        project=shown["package"] or project,
        compiler=cxx
        if compilation.compiler in ("", shown["cxx_path"]) and cxx
        else compilation.compiler,
        cxx=cxx,
        hip_compiler=shown["hip_path"],
        targets=compilation.targets or tuple(re.findall(r"gfx[\w:+-]+", shown["targets"])),
        gpu=shown["gpu"],
        optimization=compilation.optimization or _BUILD_TYPES.get(shown["build_type"].lower(), ""),
        rocm=shown["rocm_version"],
        prefix=prefix,
        installation=installation,
        distro=distro,
        foreign_words=foreign_words,
    )


def _text(scan: Scan, root: Hit | None, compilation: Compilation) -> str:
    """The parts of the log that state its setting. A pattern's first match in them is used."""
    if len(scan.head) == scan.size:
        samples = [scan.head]
    else:
        samples = [root.scene.buffer if root and root.scene else b"", scan.head, scan.tail]
    nearest = (compilation.command, root.evidence[0].text if root else "")
    decoded = (sample.decode(errors="replace") for sample in samples)
    return same_quotes("\n".join((*nearest, *reversed(scan.announcements), *decoded, "")))


def _first(patterns: Sequence[str], text: str) -> str:
    return _value(next(filter(None, (_regex(each).search(text) for each in patterns)), None))


def _value(found: re.Match[str] | None) -> str:
    return next(filter(None, found.groups()), "")[:_MAX_VALUE] if found else ""


def _described(path: str, name: str) -> str:
    return f"{path} ({name})" if path and name else path or name


def _installation(text: str, distro: Distro | None) -> tuple[Installation, str]:
    """How ROCm was installed, and its prefix."""
    known = {entry["kind"]: Installation(**entry) for entry in _data()["installation"]}
    for installation in known.values():
        if found := _regex(installation.shown_by).search(text):
            # Arch Linux is the one distro that puts its own ROCm in /opt/rocm.
            is_archs = installation.kind == "amd" and distro is not None and distro.id == "arch"
            return known["distro"] if is_archs else installation, _value(found)
    return Installation(), ""


def _projects(text: str) -> tuple[str, tuple[str, ...]]:
    """The project in question, and the words of the projects and topics that are not shown."""

    def shows(entry: Mapping[str, str], key: str) -> bool:
        return key in entry and _regex(entry[key]).search(text) is not None

    projects, topics = _data()["project"], _data()["topic"]
    shown = [entry for entry in projects if shows(entry, "shown_by")]
    relevant = shown or [entry for entry in projects if shows(entry, "suggested_by")]
    relevant = relevant + [entry for entry in topics if shows(entry, "shown_by")]
    others = (entry for entry in (*projects, *topics) if entry not in relevant)
    return shown[0]["name"] if shown else "", tuple(filter(None, (e.get("words") for e in others)))
