"""CMake, a build tool and Python."""

import glob
import posixpath
import re

from doctor.checkout import Checkout, checkout, projects
from doctor.cmake.small_projects import CMake, cmake_at, find_cmake, generator
from doctor.cmake.transcript import Lookup
from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome, Skip
from doctor.core.model import Finding, Fix, Severity
from doctor.core.probe import ask
from doctor.fixes.advice import configure_with, install, set_variables
from doctor.toolchain.installs import path_list
from envs.support.versions import version_of

# Without a tree: what the oldest supported release needs, and what the newest does.
_CMAKE_RANGE = {"miopen": ("3.11", "3.15"), "ck": ("3.14", "3.21"), "cmake": ("3.10", "3.10")}
_CK_PYTHON = "3.8"
_PYTHON_OPTIONS = ("CK_USE_ALTERNATIVE_PYTHON", "Python3_EXECUTABLE")


def check_cmake(context: Context) -> Outcome | Finding:
    cmake = find_cmake(context)
    if cmake is None:
        fix = Fix("Install CMake.", install(context, "cmake"))
        summary = "No working cmake is on PATH."
        return finding("dependency.missing", summary, subject="cmake", fix=fix)
    facts = {"cmake": {"path": cmake.path, "version": cmake.version}}
    required, wanted, who = _cmake_needed(context)
    if version_of(cmake.version) >= version_of(wanted):
        return Outcome(f"CMake {cmake.version}", facts=facts)
    severity: Severity = "error" if version_of(cmake.version) < version_of(required) else "warning"
    summary = f"{cmake.path} is CMake {cmake.version}, and {who} {wanted}."
    fix = newer_cmake(context, cmake, wanted)
    found = finding("cmake.too-old", summary, severity=severity, subject="cmake", fix=fix)
    return Outcome(findings=[found], facts=facts)


def _cmake_needed(context: Context) -> tuple[str, str, str]:
    if tree := checkout(context):
        minimum = tree.cmake_minimum or "0"
        return minimum, minimum, "this source needs"
    required, wanted = zip(*(_CMAKE_RANGE[name] for name in projects(context)), strict=True)
    return max(required, key=version_of), max(wanted, key=version_of), "current releases need"


def newer_cmake(context: Context, current: CMake, wanted: str) -> Fix:
    for folder in path_list(context.runner.environ.get("PATH")):
        path = posixpath.join(folder, "cmake")
        other = path != current.path and context.runner.exists(path) and cmake_at(context, path)
        if other and version_of(other.version) >= version_of(wanted):
            text = f"Put CMake {other.version}, which comes later on PATH, first."
            return set_variables(text, {"PATH": f"{folder}:{context.runner.environ['PATH']}"})
    home = '"$HOME/.local/opt/cmake"'
    commands = (
        *install(context, "python-venv"),
        f"python3 -m venv {home}",
        f"{home}/bin/pip install 'cmake>={wanted},<4'",
        f'export PATH={home}/bin:"$PATH"',
    )
    return Fix(
        f"Install CMake {wanted} or newer. With pip, that needs no root.",
        commands,
        manual=True,
    )


def check_build_tool(context: Context) -> Outcome | Finding:
    chosen = generator(context)
    if chosen == "Ninja":
        return Outcome("Ninja")
    fix = Fix("Install Ninja.", install(context, "ninja"))
    if chosen is None:
        summary = "Neither ninja nor make is on PATH, so CMake has nothing to build with."
        return finding("dependency.missing", summary, subject="ninja", fix=fix)
    summary = (
        "ninja is not on PATH. make works, but -G Ninja fails and CK's job limits are ignored."
    )
    return finding("dependency.missing", summary, severity="warning", subject="ninja", fix=fix)


def check_python(context: Context) -> Outcome | Finding:
    tree = checkout(context)
    minimum = _python_minimum(tree) if tree else _CK_PYTHON if "ck" in projects(context) else None
    if minimum is None:
        raise Skip("this build runs no Python")
    defines = context.request.defines
    option = next((name for name in _PYTHON_OPTIONS if defines.get(name)), None)
    path = defines[option] if option else context.runner.which("python3")
    version = _python_version(context, path) if path else None
    if version and version_of(version) >= version_of(minimum):
        return Outcome(f"Python {version}", facts={"python": {"path": path, "version": version}})
    state = f"{path} is Python {version}" if version else f"{path or 'python3'} does not run"
    summary = f"The build runs Python {minimum} or newer, and {state}."
    if newer := _other_python(context, minimum):
        own, general = _PYTHON_OPTIONS
        name = option or (own if tree and tree.has(own) else general)
        fix = configure_with({name: newer}, f"Use {newer}")
    else:
        need = "newer-python" if version else "python"
        fix = Fix(f"Install Python {minimum} or newer.", install(context, need))
    # CMake's own search also tries versioned names, so it may find the newer one unaided.
    severity: Severity = "warning" if newer and not option else "error"
    return finding("python.environment", summary, severity=severity, subject="python3", fix=fix)


def _python_minimum(tree: Checkout) -> str | None:
    """The highest version that the top level requires. The trial configure checks other files."""
    lookups = [*tree.stated("find_package", "Python3"), *tree.stated("find_package", "Python")]
    asked = [
        Lookup(command.name, command.arguments, ()).version or "3"
        for command in lookups
        if "REQUIRED" in command.arguments and (tree.project == "ck" or tree.is_reached(command))
    ]
    return max((text.partition("...")[0] for text in asked), key=version_of, default=None)


def _python_version(context: Context, path: str) -> str | None:
    match = re.search(r"^Python (\d+\.\d+)", ask(context, [path, "--version"]).output)
    return match[1] if match else None


def _other_python(context: Context, minimum: str) -> str | None:
    folders = path_list(context.runner.environ.get("PATH"))
    for path in context.runner.glob(*(f"{glob.escape(folder)}/python3*" for folder in folders)):
        if re.fullmatch(r"python3(\.\d+)?", posixpath.basename(path)):
            version = _python_version(context, path)
            if version and version_of(version) >= version_of(minimum):
                return path
    return None


CHECKS = (
    Check("cmake.version", check_cmake),
    Check("dependency.build-tool", check_build_tool),
    Check("python.version", check_python),
)
