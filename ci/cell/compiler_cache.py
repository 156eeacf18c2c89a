"""ccache or sccache, shared between cells and between checkouts."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ci.cache import store
from ci.cell.job import Ended, Job
from ci.matrix.run_options import RunOptions
from doctor.core.causes import finding
from doctor.core.model import Fix
from envs.runners.base import Variables
from envs.support.versions import version_of

_STATISTICS = "cache-statistics.txt"
_REMOTE_VARIABLES = re.compile(
    r"CCACHE_(REMOTE|SECONDARY)_STORAGE|SCCACHE_(REDIS|MEMCACHED|WEBDAV|BUCKET|GCS|AZURE|GHA).*"
)
# The server must not outlive the build, whose sandbox it runs in. Stopping it prints its counts.
_WITH_SERVER = '"$@"; status=$?; sccache --stop-server > "$0" 2>&1; exit $status'
# sccache's server exits after this long without a new request, even in the middle of a compile.
# Its default is ten minutes. There is still a limit, so that a killed build leaves no server.
_IDLE_SECONDS = 24 * 3600
_FIRST_SCCACHE_FOR_HIP = "0.8"


@dataclass(frozen=True)
class CompilerCache:
    """No cache. Subclasses are the real ones."""

    options: RunOptions
    toolchain: str
    program: str | None = None

    @property
    def defines(self) -> dict[str, str]:
        languages = ("C", "CXX", "HIP") if self.program else ()
        return {f"CMAKE_{name}_COMPILER_LAUNCHER": str(self.program) for name in languages}

    def variables(self, folder: Path) -> Variables:
        return {}

    def around(self, argv: Sequence[str], folder: Path) -> Sequence[str]:
        return argv

    def take_counts(self, folder: Path) -> tuple[int, int]:
        """Hits and misses since the last call."""
        path = folder / _STATISTICS
        text = path.read_text(errors="replace") if path.exists() else ""
        path.unlink(missing_ok=True)
        return self._counts(text)

    def _counts(self, text: str) -> tuple[int, int]:
        return 0, 0


class Ccache(CompilerCache):
    def variables(self, folder: Path) -> Variables:
        remote = self.options.remote_cache
        return {
            "CCACHE_MAXSIZE": None if "CCACHE_DIR" in os.environ else "50G",
            # A new hard link or a file server moves that time, and nothing would be cached.
            "CCACHE_SLOPPINESS": "include_file_ctime",
            **_users("CCACHE_"),
            # ccache 4.7 renamed the setting.
            **{f"CCACHE_{name}_STORAGE": remote for name in ("REMOTE", "SECONDARY") if remote},
            "CCACHE_DIR": str(_storage("ccache")),
            "CCACHE_BASEDIR": str(folder.parent),
            "CCACHE_NOHASHDIR": "1",
            # hipcc is a wrapper that can stay the same while the clang behind it changes.
            "CCACHE_COMPILERCHECK": f"string:{self.toolchain}",
            "CCACHE_STATSLOG": str(folder / _STATISTICS),
        }

    def _counts(self, text: str) -> tuple[int, int]:
        lines = text.splitlines()
        hits = lines.count("direct_cache_hit") + lines.count("preprocessed_cache_hit")
        return hits, lines.count("cache_miss")


class Sccache(CompilerCache):
    def variables(self, folder: Path) -> Variables:
        remote = self.options.remote_cache or ""
        storage = "SCCACHE_REDIS" if remote.startswith("redis") else "SCCACHE_WEBDAV_ENDPOINT"
        return {
            "SCCACHE_IDLE_TIMEOUT": str(_IDLE_SECONDS),
            # This mode misses a new header that shadows an older one.
            "SCCACHE_DIRECT": "false",
            **_users("SCCACHE_", "AWS_"),
            **({storage: remote} if remote else {}),
            # Two servers on one directory fail each other's compiles. The build folder is locked,
            # so a directory with its name has only one.
            "SCCACHE_DIR": str(_storage("sccache") / folder.name),
            "SCCACHE_BASEDIRS": str(folder),
            # A server of its own, since it starts the compilers and must be in their environment.
            "SCCACHE_SERVER_PORT": str(10000 + int(store.digest(folder), 16) % 20000),
        }

    def around(self, argv: Sequence[str], folder: Path) -> Sequence[str]:
        return ["/bin/sh", "-c", _WITH_SERVER, str(folder / _STATISTICS), *argv]

    def _counts(self, text: str) -> tuple[int, int]:
        counts = dict(re.findall(r"^Cache (hits|misses) +(\d+)$", text, re.MULTILINE))
        return int(counts.get("hits", 0)), int(counts.get("misses", 0))


_KINDS = {"ccache": Ccache, "sccache": Sccache}


def choose_cache(job: Job, toolchain: str) -> CompilerCache:
    wanted = job.options.compiler_cache
    for name in _candidates(job.options):
        if program := job.runner.which(name):
            if name == "sccache":
                _note_old_sccache(job, program)
            return _KINDS[name](job.options, toolchain, program)
    if wanted in _KINDS:
        fix = Fix(f"Install {wanted} in {job.cell.env}, or pass --compiler-cache auto.")
        summary = f"{wanted} is not in {job.cell.env}"
        raise Ended("blocked", finding("dependency.missing", summary, subject=wanted, fix=fix))
    return CompilerCache(job.options, toolchain)


def _note_old_sccache(job: Job, program: str) -> None:
    version = version_of(job.runner.run([program, "--version"]).stdout)
    if version < version_of(_FIRST_SCCACHE_FOR_HIP):
        job.note(f"sccache {version} caches no HIP source, which needs {_FIRST_SCCACHE_FOR_HIP}")


def folders(options: RunOptions) -> list[Path]:
    return [_storage(name) for name in _candidates(options)]


def is_remote(options: RunOptions) -> bool:
    configured = options.remote_cache or any(map(_REMOTE_VARIABLES.fullmatch, os.environ))
    return bool(configured and _candidates(options))


def _candidates(options: RunOptions) -> list[str]:
    return [name for name in _KINDS if options.compiler_cache in ("auto", name)]


def _storage(name: str) -> Path:
    if chosen := os.environ.get(f"{name.upper()}_DIR"):
        Path(chosen).mkdir(parents=True, exist_ok=True)
        return Path(chosen).resolve()
    return store.area(name)


def _users(*prefixes: str) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(prefixes)}
