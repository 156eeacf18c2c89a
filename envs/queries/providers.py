"""Asking a distro's package manager which package has a file.

The indexes are downloaded into our own cache, so this needs no root and does not change the system.
"""

import contextlib
import hashlib
import os
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from envs.catalog.packages import PACKAGE_NAME, REPOSITORY_FILES
from envs.catalog.profiles import DATA
from envs.runners.base import Runner
from envs.support.errors import InfrastructureError, ProductError
from envs.support.locks import locked
from envs.support.paths import cache_dir

OFFLINE_VARIABLE = "ROCM_DOCTOR_OFFLINE"
Kind = Literal["cmake", "pkg-config", "header", "library", "program"]

_PLAIN_NAME = re.compile(r"\w[\w.+-]*(/\w[\w.+-]*)*", re.ASCII)
_RETRY_SECONDS = 600


@dataclass(frozen=True)
class Wanted:
    kind: Kind
    name: str
    """As written in the CMake lookup: rocfft, half/half.hpp, or z for libz.so."""

    @property
    def file_names(self) -> tuple[str, ...]:
        name = self.name
        return {
            "cmake": (f"{name}Config.cmake", f"{name.lower()}-config.cmake"),
            "pkg-config": (f"pkgconfig/{name}.pc",),
            "header": (f"include/{name}",),
            "library": (name,)
            if re.search(r"\.(so|a)$", name)
            else (f"lib{name}.so", f"lib{name}.a"),
            "program": (f"bin/{name}",),
        }[self.kind]

    @property
    def capabilities(self) -> tuple[str, ...]:
        """What an RPM with that file declares that it provides."""
        name = self.name
        return {
            "cmake": (f"cmake({name})", f"cmake({name.lower()})", f"{name.lower()}-devel"),
            "pkg-config": (f"pkgconfig({name})",),
            "header": (f"/usr/include/{name}",),
            "library": (f"pkgconfig({name})", f"pkgconfig(lib{name})", f"lib{name}-devel"),
            "program": (f"/usr/bin/{name}",),
        }[self.kind]


@dataclass(frozen=True)
class Provider:
    package: str
    origin: str
    """The file's path, or the repository's name: whichever the package manager tells."""

    @property
    def is_from_amd(self) -> bool:
        is_path = self.origin.startswith("/")
        return self.origin.startswith("/opt/rocm") if is_path else "rocm" in self.origin.lower()


def providers(
    runner: Runner, manager: str, wanted: Wanted, timeout: float
) -> list[Provider] | None:
    """The packages that have it, the shortest name first. None if the distro cannot be asked."""
    search = _SEARCHES.get(manager)
    if not search or os.environ.get(OFFLINE_VARIABLE) or not _PLAIN_NAME.fullmatch(wanted.name):
        return None
    try:
        found = _ask(runner, search, wanted, time.monotonic() + timeout)
    except (OSError, ProductError):  # the cache cannot be written, or the search or engine fails
        return None
    named = {it for it in found if re.fullmatch(PACKAGE_NAME, it.package, re.ASCII)}
    return sorted(named, key=lambda it: (len(it.package), it.package, it.origin))


class _Index:
    """The directory for one machine's package indexes, in which searches are run."""

    def __init__(self, runner: Runner, folder: Path, deadline: float) -> None:
        self.folder, self._runner, self._deadline = folder, runner, deadline

    def run(self, *argv: str, ok: tuple[int, ...] = (0,)) -> str:
        seconds = max(self._deadline - time.monotonic(), 1)
        done = self._runner.run(argv, variables={"LC_ALL": "C"}, timeout=seconds)
        if done.timed_out:
            raise TimeoutError
        if done.returncode not in ok:
            # After a failure, such as no network, we do not ask again for ten minutes.
            (self.folder / "failed").touch()
            raise InfrastructureError("the search failed")
        return done.stdout


_Search = Callable[[_Index, Wanted], list[Provider]]


def _ask(runner: Runner, search: _Search, wanted: Wanted, deadline: float) -> list[Provider]:
    described = runner.shell(f"uname -m; cat /etc/os-release {REPOSITORY_FILES}")
    sources = described.stdout.encode(errors="replace")
    folder = cache_dir() / "package-indexes" / hashlib.sha256(sources).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)

    def wait() -> None:
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.2)

    with locked(folder.with_suffix(".lock"), wait):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - (folder / "failed").stat().st_mtime < _RETRY_SECONDS:
                raise InfrastructureError("the search failed a few minutes ago")
        with runner.online(folder) as online:
            return search(_Index(online, folder, deadline), wanted)


def _ask_apt(index: _Index, wanted: Wanted) -> list[Provider]:
    """Search the Contents files that apt-file searches, whether or not it is installed."""
    names = "|".join(map(_literal, wanted.file_names))
    multiarch = r"([a-z0-9_]+-linux-gnu/)?"
    root = r"(usr/|opt/rocm[^/]*/(core[^/]*/)?)"
    pattern = {
        "cmake": rf"{root}(lib|lib64|share)/(.*/)?({names})",
        "pkg-config": rf"{root}(lib|share)/{multiarch}({names})",
        "header": root + names.replace("include/", f"include/{multiarch}", 1),
        "library": rf"{root}?lib/{multiarch}({names})",
        "program": rf"{root}?s?({names})",
    }[wanted.kind]
    stem = _literal(re.split(r"/|\.[a-z]+$", wanted.name)[0])
    likely = stem if wanted.kind == "program" else f"(lib)?{stem}[0-9.]*-dev"
    arguments = (str(index.folder), f"^{pattern}[[:space:]]", likely)
    listed = index.run("/bin/sh", "-c", (DATA / "search-apt.sh").read_text(), "sh", *arguments)
    # Each line is like: usr/include/zlib.h   libdevel/zlib1g-dev,libdevel/other-dev
    rows = (line.rsplit(maxsplit=1) for line in listed.splitlines())
    return [
        Provider(package.rpartition("/")[2], f"/{path}")
        for path, packages in rows
        for package in packages.split(",")
    ]


def _literal(name: str) -> str:
    """For grep -E, which warns of the needless backslashes that re.escape adds."""
    return name.replace(".", r"\.").replace("+", r"\+")


def _ask_dnf(index: _Index, wanted: Wanted) -> list[Provider]:
    own = [f"--setopt={name}={index.folder}" for name in ("cachedir", "logdir", "persistdir")]
    own.append("--setopt=optional_metadata_types=filelists")
    prefix = {"cmake": "/*/", "library": "/*/lib*/", "pkg-config": "/*/"}.get(wanted.kind)
    prefixes = [prefix] if prefix else ["/usr/", "/opt/rocm*/"]
    files = ",".join(start + name for start in prefixes for name in wanted.file_names)
    query = ["repoquery", "--queryformat=%{name} %{repoid}\\n", f"--whatprovides={files}"]
    listed = index.run("dnf", "--quiet", "--assumeno", *own, *query)
    return [Provider(*pair) for pair in re.findall(r"(?m)^(\S+) (\S+)$", listed)]


def _ask_zypper(index: _Index, wanted: Wanted) -> list[Provider]:
    """zypper loads no file lists, so this goes by what packages declare that they provide."""
    zypper = ["env", f"ZYPP_LOGFILE={index.folder}/log", f"ZYPP_LOCKFILE_ROOT={index.folder}"]
    zypper += [f"ZYPPTMPDIR={index.folder}"]
    zypper += ["zypper", "--non-interactive", "--xmlout", f"--cache-dir={index.folder}"]
    search = ["search", "--details", "--provides", "--match-exact", "--case-sensitive"]
    # 104: nothing matches. 106: one of the repositories could not be reached.
    listed = index.run(*zypper, *search, *wanted.capabilities, ok=(0, 104, 106))
    rows = re.findall(r'<solvable [^>]*?name="([^"]+)"[^>]*?repository="([^"]*)"', listed)
    return [Provider(*row) for row in rows]


_SEARCHES: Mapping[str, _Search] = {"apt": _ask_apt, "dnf": _ask_dnf, "zypper": _ask_zypper}
