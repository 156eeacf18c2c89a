"""Finding ROCm wherever it is: /opt, a distro's packages, AMD's wheels or an unpacked tarball."""

import glob
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass

from doctor.core.check import Context, once
from envs.support.versions import newest_first, version_of

_CLANGS = ("llvm/bin/clang++", "lib/llvm/bin/clang++", "lib64/rocm/llvm/bin/clang++")
_HEADER = "include/hip/hip_version.h"
_RUNTIMES = ("lib*/libamdhip64.so*", "lib/*-linux-gnu/libamdhip64.so*")
_MARKS = (*_CLANGS, "bin/hipcc", _HEADER, *_RUNTIMES)
_PYTHON_PACKAGES = ("lib*/python3*/*-packages", "local/lib*/python3*/*-packages")
_USUAL = ("/opt/rocm", "/opt/rocm/core-*", "/opt/rocm-*", "/opt/therock*", "/usr/local", "/usr")


@dataclass(frozen=True)
class Install:
    root: str
    version: str | None
    """HIP's version, as major.minor."""
    clang: str | None
    hipcc: str | None
    has_headers: bool
    runtime: str | None
    release: str | None
    """ROCm's version. From 10.0 on it differs from HIP's: ROCm 10.1 has HIP 7.16."""

    @property
    def library_dir(self) -> str | None:
        return posixpath.dirname(self.runtime) if self.runtime else None


def path_list(value: str | None, separator: str = ":") -> list[str]:
    return [entry for entry in (value or "").split(separator) if entry]


def prefix_path(context: Context) -> list[str]:
    defined = path_list(context.request.defines.get("CMAKE_PREFIX_PATH"), ";")
    return defined + path_list(context.runner.environ.get("CMAKE_PREFIX_PATH"))


def root_above(context: Context, program: str) -> str:
    """The root of the ROCm that holds `program`, if one does."""
    real = context.runner.realpath(program)
    prefix = posixpath.dirname(posixpath.dirname(real))
    return re.sub(r"(/lib|/lib64/rocm)?/llvm(-?\d+)?$", "", prefix)


def prefix_of(package_dir: str) -> str:
    """For example, /opt/rocm for a CMake package in /opt/rocm/lib/cmake/hip."""
    return package_dir.rpartition("/cmake/")[0].rpartition("/lib")[0]


def installs_at(context: Context, patterns: Iterable[str]) -> list[Install]:
    """The ROCm installations in the directories that match, newest name first for each pattern."""
    roots: list[str] = []
    for pattern in dict.fromkeys(patterns):
        folders = newest_first(context.runner.glob(pattern))
        roots += map(context.runner.realpath, folders)
    return [found for root in dict.fromkeys(roots) if (found := _examine(context, root))]


def install_in(context: Context, *roots: str) -> Install | None:
    """The ROCm in the first of these directories that holds one."""
    return next(iter(installs_at(context, map(glob.escape, roots))), None)


def _examine(context: Context, root: str) -> Install | None:
    present = context.runner.glob(*(f"{glob.escape(root)}/{mark}" for mark in _MARKS))
    if not present:
        return None

    def first(*marks: str) -> str | None:
        return next((f"{root}/{mark}" for mark in marks if f"{root}/{mark}" in present), None)

    runtime = max((path for path in present if "/libamdhip64.so" in path), key=len, default=None)
    header = first(_HEADER)
    text = (header and context.runner.read_text(header)) or ""
    parts = re.findall(r"define HIP_VERSION_M(?:AJOR|INOR) +(\d+)", text)
    parts = parts or (runtime or "").partition(".so.")[2].split(".")
    version = ".".join(parts[:2]) if len(parts) >= 2 else None
    in_name = "".join(re.findall(r"/(?:rocm|core)-([\d.]+)$", root))
    stated = context.runner.read_text(f"{root}/.info/version") or in_name
    release = str(version_of(stated)) if version_of(stated).major else version
    clang, hipcc = first(*_CLANGS), first("bin/hipcc")
    return Install(root, version, clang, hipcc, bool(header), runtime, release)


@once
def installs(context: Context) -> list[Install]:
    """Every ROCm here: those that the user points to first, then the usual directories."""
    environ, runner = context.runner.environ, context.runner
    named = [context.request.defines.get("ROCM_PATH"), *map(environ.get, ("ROCM_PATH", "HIP_PATH"))]
    on_path = filter(None, map(runner.which, ("amdclang++", "hipcc")))
    tools = [root for tool in on_path if (root := root_above(context, tool)) != "/usr"]
    pointed = [*filter(None, named), *prefix_path(context), *tools]
    conda = [glob.escape(prefix) for prefix in path_list(environ.get("CONDA_PREFIX"))]
    return installs_at(context, [*map(glob.escape, pointed), *_wheels(context), *conda, *_USUAL])


def _wheels(context: Context) -> list[str]:
    """Patterns for the directories of AMD's pip packages, the development package first.

    `rocm-sdk path --root` knows too, but it unpacks gigabytes when it is first called.
    """
    environ = context.runner.environ
    prefixes = [environ.get("VIRTUAL_ENV"), environ.get("CONDA_PREFIX")]
    if sdk := context.runner.which("rocm-sdk"):
        prefixes.append(posixpath.dirname(posixpath.dirname(context.runner.realpath(sdk))))
    folders = [glob.escape(folder) for folder in path_list(environ.get("PYTHONPATH"))]
    for prefix in filter(None, prefixes):
        folders += [f"{glob.escape(prefix)}/{packages}" for packages in _PYTHON_PACKAGES]
    return [f"{folder}/_rocm_sdk_{wheel}" for wheel in ("devel", "core") for folder in folders]
