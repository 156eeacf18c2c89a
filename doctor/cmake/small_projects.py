"""Asking the real CMake, in tiny projects that get the build's compiler and options."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from doctor.core.check import Context, Skip, once
from doctor.core.probe import ask, probe
from doctor.toolchain import required_toolchain
from envs.support.process import Completed

# These would send a probe's files elsewhere, or run the user's hooks for another project.
_NOT_FOR_PROBES = re.compile(r"CMAKE_(\w+_OUTPUT_DIRECTORY|\w+_LAUNCHER|PROJECT_\w+|GENERATOR)$")
_NO_LINK = {"CMAKE_TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY"}


@dataclass(frozen=True)
class CMake:
    path: str
    version: str


def cmake_at(context: Context, path: str) -> CMake | None:
    match = re.search(r"version (\d+\.\d+(?:\.\d+)?)", ask(context, [path, "--version"]).stdout)
    return CMake(path, match[1]) if match else None


@once
def find_cmake(context: Context) -> CMake | None:
    paths = filter(None, map(context.runner.which, ("cmake", "cmake3")))
    return next(filter(None, (cmake_at(context, path) for path in paths)), None)


@once
def generator(context: Context) -> str | None:
    if context.runner.which("ninja") or context.runner.which("ninja-build"):
        return "Ninja"
    return "Unix Makefiles" if context.runner.which("make") else None


def toolchain_defines(context: Context, languages: Sequence[str]) -> dict[str, str]:
    """The user's options, plus the compilers and prefixes that the user did not set."""
    tools = required_toolchain(context)
    defines = {"CMAKE_CXX_COMPILER": tools.cxx}
    if "C" in languages and tools.cc and not context.runner.environ.get("CC"):
        defines["CMAKE_C_COMPILER"] = tools.cc
    if "HIP" in languages and tools.hip_compiler and not context.runner.environ.get("HIPCXX"):
        defines["CMAKE_HIP_COMPILER"] = tools.hip_compiler
    if "HIP" in languages and tools.hip and tools.hip.hip_root not in (None, tools.rocm_root):
        # CMake asks clang where ROCm is, and clang may wrongly answer /usr/local.
        defines["CMAKE_HIP_COMPILER_ROCM_ROOT"] = tools.rocm_root or ""
    defines |= {**context.request.defines, "CMAKE_CXX_COMPILER": tools.cxx}
    if tools.prefixes:
        defines["CMAKE_PREFIX_PATH"] = ";".join(tools.prefixes)
    return defines


def probe_folder(context: Context, name: str) -> Path:
    folder = context.runner.scratch / f"cmake-{name}"
    folder.mkdir(exist_ok=True)
    return folder


def configure_probe(
    context: Context, name: str, body: str, defines: Mapping[str, str] | None = None
) -> Completed:
    """Configure a project made of `body`. Skips the check if CMake cannot use the compiler."""
    if not empty_project(context).ok:
        raise Skip("CMake cannot use the compiler")
    _share_detection(context, "empty", name)
    return _configure(context, name, body, defines or {})


def lookup_probe(
    context: Context, name: str, body: str, defines: Mapping[str, str] | None = None
) -> Completed:
    """Like `configure_probe`, for lookups only. It works even if the compiler cannot link."""
    if empty_project(context).ok or not _unlinked_project(context).ok:
        return configure_probe(context, name, body, defines)
    _share_detection(context, "unlinked", name)
    return _configure(context, name, body, {**without_linking(context), **(defines or {})})


def without_linking(context: Context) -> dict[str, str]:
    """Options with which CMake's tests only compile, for a compiler that cannot link."""
    # CMake would read the name of Debian's library directory from the linker's command line.
    multiarch = context.runner.glob("/usr/lib/*-linux-gnu/cmake")
    architecture = {"CMAKE_LIBRARY_ARCHITECTURE": multiarch[0].split("/")[3]} if multiarch else {}
    return _NO_LINK | architecture


def build_probe(context: Context, name: str) -> Completed:
    return probe(context, [_cmake(context), "--build", probe_folder(context, name) / "build"])


def printed_value(output: str, name: str) -> str:
    """The value that a probe printed with `message(STATUS "name=...")`."""
    match = re.search(rf"^-- {re.escape(name)}=(.*)$", output, re.MULTILINE)
    return match[1].strip() if match else ""


def cmake_error(output: str) -> str:
    """The text of CMake's first error, on one line."""
    match = re.search(r"^CMake Error.*\n((?:(?:  .*)?\n)+)", output, re.MULTILINE)
    lines = match[1] if match and match[1].strip() else output[-400:]
    return " ".join(lines.split())[:400]


@once
def empty_project(context: Context) -> Completed:
    return _configure(context, "empty", "", {})


@once
def _unlinked_project(context: Context) -> Completed:
    """Many packages need Threads. If that is not found, their lookups would fail misleadingly."""
    return _configure(context, "unlinked", "find_package(Threads REQUIRED)", _NO_LINK)


def _share_detection(context: Context, detected: str, name: str) -> None:
    """Detecting the compiler is most of CMake's time, so probes share one detection."""
    build = probe_folder(context, name) / "build"
    for folder in probe_folder(context, detected).glob("build/CMakeFiles/[0-9]*"):
        target = build / "CMakeFiles" / folder.name
        shutil.copytree(folder, target, ignore=shutil.ignore_patterns("Comp*"), dirs_exist_ok=True)
    (build / "CMakeCache.txt").write_text("CMAKE_PLATFORM_INFO_INITIALIZED:INTERNAL=1\n")


def _cmake(context: Context) -> str:
    if cmake := find_cmake(context):
        return cmake.path
    raise Skip("no CMake")


def _configure(context: Context, name: str, body: str, extra: Mapping[str, str]) -> Completed:
    chosen = generator(context)
    if chosen is None:
        raise Skip("no Ninja or make")
    folder = probe_folder(context, name)
    heading = "cmake_minimum_required(VERSION 3.10...3.21)\nproject(probe CXX)"
    (folder / "CMakeLists.txt").write_text(f"{heading}\n{body}\n", errors="surrogateescape")
    defines = {**toolchain_defines(context, ["CXX"]), **extra}
    options = [
        f"-D{key}={value}" for key, value in defines.items() if not _NOT_FOR_PROBES.match(key)
    ]
    argv = [_cmake(context), "-Wno-dev", "--no-warn-unused-cli", "-G", chosen, *options]
    return probe(context, [*argv, "-S", str(folder), "-B", str(folder / "build")])
