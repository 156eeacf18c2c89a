"""ccache or sccache, shared between cells and between checkouts.

An untrusted change can read the shared cache, but it writes only to a cache of its own.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ci.cache import store
from ci.cell.context.directories import Directories
from ci.cell.context.ending import Ended
from ci.cell.context.job import Job
from ci.matrix.run_options import RunOptions
from doctor.core.causes import finding
from doctor.core.model import Fix
from envs.runners.base import Mount, Variables
from envs.support.versions import version_of

_STATISTICS = "cache-statistics.txt"
_OWN_STATISTICS = "own-cache-statistics.txt"
# ccache has one local directory. On a miss in the shared one, it runs the compiler through this.
_THROUGH_OWN_CACHE = """\
unset CCACHE_PREFIX CCACHE_DISABLE CCACHE_READONLY
CCACHE_DIR=$ROCM_CI_OWN_CACHE CCACHE_STATSLOG=$ROCM_CI_OWN_STATSLOG exec ccache "$@"
"""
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
    directories: Directories
    toolchain: str
    program: str | None = None

    def variables(self, folder: Path) -> Variables:
        return {}

    def for_file_names(self, digest: str) -> Variables:
        """Variables that keep a result from being reused once a new header hides an older one."""
        return {}

    def around(self, argv: Sequence[str], folder: Path) -> Sequence[str]:
        return argv

    def take_counts(self, folder: Path) -> tuple[int, int]:
        """Hits and misses since the last call."""
        return self._counts(_take(folder / _STATISTICS))

    def _counts(self, text: str) -> tuple[int, int]:
        return 0, 0


class Ccache(CompilerCache):
    def variables(self, folder: Path) -> Variables:
        remote = _remote(self.options, self.directories)
        return {
            "CCACHE_MAXSIZE": None if "CCACHE_DIR" in os.environ else "50G",
            # ccache distrusts files that are brand new, as those of a fresh copy are.
            "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
            **_users(self.directories, "CCACHE_"),
            # ccache 4.7 renamed the setting.
            **{f"CCACHE_{name}_STORAGE": remote for name in ("REMOTE", "SECONDARY") if remote},
            "CCACHE_DIR": str(_storage("ccache")),
            "CCACHE_BASEDIR": str(folder.parent),
            "CCACHE_NOHASHDIR": "1",
            # hipcc is a wrapper that can stay the same while the clang behind it changes.
            "CCACHE_COMPILERCHECK": f"string:{self.toolchain}",
            "CCACHE_STATSLOG": str(folder / _STATISTICS),
        }

    def for_file_names(self, digest: str) -> Variables:
        # ccache's direct mode checks only the headers that were found last time. Its key includes
        # this variable, which affects no language but Objective-C++. So when the set of files
        # differs, ccache runs the preprocessor, and still finds the object if that agrees.
        return {"OBJCPLUS_INCLUDE_PATH": f"/nonexistent/{digest}"}

    def _counts(self, text: str) -> tuple[int, int]:
        lines = text.splitlines()
        hits = lines.count("direct_cache_hit") + lines.count("preprocessed_cache_hit")
        return hits, lines.count("cache_miss")


@dataclass(frozen=True, kw_only=True)
class LayeredCcache(Ccache):
    """The shared cache is asked first, read-only, and then the change's own."""

    script: Path

    def variables(self, folder: Path) -> Variables:
        return {
            **super().variables(folder),
            "CCACHE_READONLY": "1",
            "CCACHE_TEMPDIR": str(self.script.parent / "ccache"),
            "CCACHE_PREFIX": str(self.script),
            "ROCM_CI_OWN_CACHE": f"{self.directories.own_cache}/ccache",
            "ROCM_CI_OWN_STATSLOG": str(folder / _OWN_STATISTICS),
        }

    def take_counts(self, folder: Path) -> tuple[int, int]:
        shared_hits, _ = super().take_counts(folder)
        own_hits, misses = self._counts(_take(folder / _OWN_STATISTICS))
        return shared_hits + own_hits, misses


class Sccache(CompilerCache):
    def variables(self, folder: Path) -> Variables:
        remote = _remote(self.options, self.directories) or ""
        local = self.directories.own_cache or _storage("sccache")
        shard = f"_{self.options.shard.slug}" if self.options.shard else ""
        storage = "SCCACHE_REDIS" if remote.startswith("redis") else "SCCACHE_WEBDAV_ENDPOINT"
        return {
            "SCCACHE_IDLE_TIMEOUT": str(_IDLE_SECONDS),
            # This mode misses a new header that shadows an older one.
            "SCCACHE_DIRECT": "false",
            **_users(self.directories, "SCCACHE_", "AWS_"),
            **({storage: remote} if remote else {}),
            # Two servers on one directory fail each other's compiles. The build folder is locked,
            # so a directory with its name, and the shard's, has only one.
            "SCCACHE_DIR": str(local / f"{folder.name}{shard}"),
            "SCCACHE_C_CUSTOM_CACHE_BUSTER": self.toolchain,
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
            elif job.directories.own_cache:
                return _layered(job, toolchain, program)
            return _KINDS[name](job.options, job.directories, toolchain, program)
    if wanted in _KINDS:
        fix = Fix(f"Install {wanted} in {job.cell.env}, or pass --compiler-cache auto.")
        summary = f"{wanted} is not in {job.cell.env}"
        raise Ended("blocked", finding("dependency.missing", summary, subject=wanted, fix=fix))
    return CompilerCache(job.options, job.directories, toolchain)


def _layered(job: Job, toolchain: str, program: str) -> LayeredCcache:
    # ccache splits its prefix at spaces, and the path of the scratch folder has none.
    script = job.runner.scratch / "through-own-cache"
    script.write_text(f"#!/bin/sh\n{_THROUGH_OWN_CACHE}")
    script.chmod(0o755)
    return LayeredCcache(job.options, job.directories, toolchain, program, script=script)


def _note_old_sccache(job: Job, program: str) -> None:
    version = version_of(job.runner.run([program, "--version"]).stdout)
    if version < version_of(_FIRST_SCCACHE_FOR_HIP):
        job.note(f"sccache {version} caches no HIP source, which needs {_FIRST_SCCACHE_FOR_HIP}")


def mounts(options: RunOptions, own: Directories) -> list[Mount]:
    shared = [Mount(_storage(name), writable=not own.own_cache) for name in _candidates(options)]
    return [*shared, Mount(own.own_cache, writable=True)] if own.own_cache else shared


def is_remote(options: RunOptions, own: Directories) -> bool:
    by_variable = any(map(_REMOTE_VARIABLES.fullmatch, _users(own, "CCACHE_", "SCCACHE_")))
    return bool((_remote(options, own) or by_variable) and _candidates(options))


def _remote(options: RunOptions, own: Directories) -> str | None:
    """A build can do all that a URL permits, so an untrusted one is given a separate URL."""
    return options.untrusted_remote_cache if own.own_cache else options.remote_cache


def _take(path: Path) -> str:
    text = path.read_text(errors="replace") if path.exists() else ""
    path.unlink(missing_ok=True)
    return text


def _candidates(options: RunOptions) -> list[str]:
    return [name for name in _KINDS if options.compiler_cache in ("auto", name)]


def _storage(name: str) -> Path:
    if chosen := os.environ.get(f"{name.upper()}_DIR"):
        Path(chosen).mkdir(parents=True, exist_ok=True)
        return Path(chosen).resolve()
    return store.area(name)


def _users(own: Directories, *prefixes: str) -> dict[str, str]:
    """The user's settings of the cache. An untrusted change gets none that reach remote storage."""
    found = {name: value for name, value in os.environ.items() if name.startswith(prefixes)}
    if not own.own_cache:
        return found
    local = (n for n in found if n.startswith("CCACHE_") and not _REMOTE_VARIABLES.fullmatch(n))
    return {name: found[name] for name in local}
