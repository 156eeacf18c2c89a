"""The C++ library, tried with the build's own compiler and flags."""

import posixpath
import re
import shlex
import uuid
from collections.abc import Sequence
from dataclasses import replace

from doctor.checkout import checkout, projects
from doctor.checks.unforeseen import explain_output
from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome, Skip, once
from doctor.core.model import Finding, Fix, Severity
from doctor.core.probe import error_line, probe, probe_source
from doctor.fixes.advice import install, options
from doctor.fixes.newer_gcc import has_selector, install_newer, library_in_use, select_installed
from doctor.toolchain import Toolchain, required_toolchain, words
from envs.support.process import Completed
from envs.support.versions import version_of

_C_LIBRARY_MISSING = r"\b(features\.h|S?crt[1in]\.o)"
_CXX17 = ("FOR_EACH_N", "FILESYSTEM")
_LIBCXX = "-stdlib=libc++"
_HEADERS_MISSING = (
    r"file not found|error: .*No such file|(cannot find|unable to find library) (-l|\S*crt)"
)


def _build(
    context: Context,
    features: Sequence[str],
    flags: Sequence[str] | None = None,
    libraries: Sequence[str] = (),
) -> Completed:
    """Compile the features and link them, allowing no undefined symbol."""
    tools = required_toolchain(context)
    source = probe_source(context, "stdlib.cpp", uuid.uuid4().hex[:8])
    standard = "-std=c++2a" if "CXX20" in features else "-std=c++17"
    defines = context.request.defines
    link = [*words(context.runner.environ.get("LDFLAGS", "")), *libraries]
    link += words(defines.get("CMAKE_CXX_STANDARD_LIBRARIES", ""))
    flags = tools.flags if flags is None else flags
    # A sanitizer's symbols come from the final program, so they would count as undefined here.
    flags = [flag for flag in flags if not flag.startswith(("-fsanitize", "-Werror"))]
    argv = [tools.cxx, *flags, standard, *(f"-D{feature}" for feature in features), "-w", "-O0"]
    argv += ["-x", "c++", "-fPIC", "-shared", "-Wl,--no-undefined", source.name]
    done = probe(context, [*argv, "-o", f"{source.stem}.so", *link])
    return replace(done, stderr=done.stderr.replace(source.name, "stdlib.cpp"))


def _wants_cxx20(context: Context) -> bool:
    tree = checkout(context)
    return tree.needs_cxx20 if tree else projects(context) != ("cmake",)


@once
def _has_cxx17(context: Context) -> bool:
    """One compile answers three checks. As C++20, <filesystem> would take twice as long."""
    return _build(context, _CXX17).ok


def _failure(context: Context, *features: str) -> str | None:
    if "CXX20" not in features and _has_cxx17(context):
        return None
    done = _build(context, features)
    return None if done.ok else done.output


@once
def _installed_fix(context: Context) -> Fix | None:
    tools = required_toolchain(context)
    features = [*_CXX17, *(["CXX20"] if _wants_cxx20(context) else [])]
    return select_installed(context, tools, lambda flags: _build(context, features, flags).ok)


def _better_library(context: Context) -> Fix:
    return _installed_fix(context) or install_newer(context, required_toolchain(context))


def check_headers(context: Context) -> Outcome | Finding:
    tools = required_toolchain(context)
    output = _failure(context)
    if output is None:
        return Outcome(f"{library_in_use(tools)} compiles and links C++")
    evidence = [error_line(context, output, _HEADERS_MISSING)]
    if not re.search(_HEADERS_MISSING, output):
        summary = f"{shlex.join([tools.cxx, *tools.flags])} cannot build a trivial C++ library."
        unexplained = finding("unknown", summary, evidence=evidence)
        return explain_output(context, output) or unexplained
    if re.search(_C_LIBRARY_MISSING, evidence[0]):
        summary = "The C library's headers and start files are not installed."
        fix = Fix("Install g++, which depends on them.", install(context, "cxx"))
        return finding("dependency.missing", summary, subject="libc", evidence=evidence, fix=fix)
    summary, fix = _why_no_library(context, tools)
    if other := _installed_fix(context):
        own_choice = has_selector(tools.flags) or not fix.commands
        fix = other if own_choice else replace(fix, text=f"{fix.text} Or: {other.text}")
    return finding("cxx.stdlib-missing", summary, evidence=evidence, fix=fix)


def _why_no_library(context: Context, tools: Toolchain) -> tuple[str, Fix]:
    if _LIBCXX in tools.flags:
        defines = {"CMAKE_CXX_FLAGS": shlex.join(flag for flag in tools.flags if flag != _LIBCXX)}
        text = f"ROCm's libraries use libstdc++, so drop the flag: {options(defines)}."
        return f"The flags ask for {_LIBCXX}, which is not installed.", Fix(text, defines=defines)
    if not (selected := tools.compiler.selected_gcc):
        fix = Fix("Install g++, whose C++ library clang uses.", install(context, "cxx"))
        return f"{tools.cxx} finds no C++ headers or library.", fix
    major = str(version_of(posixpath.basename(selected)).major)
    summary = (
        f"{library_in_use(tools)} has no C++ headers or library. "
        "clang takes the highest-numbered GCC, even one installed for C alone."
    )
    commands = install(context, "libstdcxx", gcc=major) if selected.startswith("/usr/") else ()
    return summary, Fix(f"Install the libstdc++ development package of GCC {major}.", commands)


def _weigh(used: bool | None, unknown_use: str) -> tuple[Severity, str]:
    if used is None:
        return "warning", f"{unknown_use} Pass --source to find out."
    if used:
        return "error", "This source uses it."
    return "info", "This source does not need it."


def check_for_each_n(context: Context) -> Outcome | Finding:
    output = _failure(context, "FOR_EACH_N")
    if output is None:
        return Outcome("std::for_each_n compiles")
    tree = checkout(context)
    used = bool(tree.library_use.for_each_n) if tree else None
    severity, weight = _weigh(used, "Some MIOpen revisions use it.")
    lack = f"{library_in_use(required_toolchain(context))} has no std::for_each_n."
    return _lacking(context, "cxx.for-each-n", f"{lack} {weight}", severity, output)


def check_filesystem(context: Context) -> Outcome | Finding:
    output = _failure(context, "FILESYSTEM")
    if output is None:
        return Outcome("<filesystem> compiles and links")
    tree = checkout(context)
    library = library_in_use(required_toolchain(context))
    used = bool(tree.library_use.filesystem) if tree else None
    separate = _build(context, ["FILESYSTEM"], libraries=["-lstdc++fs"]).ok
    if tree and used and tree.library_use.filesystem_fallback:
        fallback = ["EXPERIMENTAL_FILESYSTEM"]
        used = not (separate or _build(context, fallback, libraries=["-lstdc++fs"]).ok)
    severity, weight = _weigh(used, "Most releases use it, and only some have a fallback.")
    if not separate:
        summary = f"{library} has no <filesystem>. {weight}"
        return _lacking(context, "cxx.filesystem", summary, severity, output)
    defines = {"CMAKE_CXX_STANDARD_LIBRARIES": "-lstdc++fs"}
    fix = Fix(f"Configure with {options(defines)}, or use GCC 9 or newer.", defines=defines)
    summary = f"{library} keeps <filesystem> in a separate library. {weight}"
    return _lacking(context, "cxx.filesystem", summary, severity, output, fix)


def check_standard(context: Context) -> Outcome | Finding:
    if not _wants_cxx20(context):
        raise Skip("the source does not ask for C++20")
    output = _failure(context, "CXX20")
    if output is None:
        return Outcome("C++20's concepts, span and ranges compile")
    tree = checkout(context)
    if tree is None and _failure(context, "FOR_EACH_N"):
        raise Skip("the library lacks parts of C++17 already")
    who = "This source is" if tree else "MIOpen and CK since July 2025 are"
    library = library_in_use(required_toolchain(context))
    summary = f"{library} lacks C++20's library. {who} written in C++20."
    return _lacking(context, "cxx.stdlib-too-old", summary, "error" if tree else "warning", output)


def _lacking(
    context: Context,
    cause_id: str,
    summary: str,
    severity: Severity,
    output: str,
    fix: Fix | None = None,
) -> Finding:
    harmless = Fix("Nothing to do for this source.") if severity == "info" else None
    fix = harmless or fix or _better_library(context)
    evidence = [error_line(context, output)]
    return finding(cause_id, summary, severity=severity, evidence=evidence, fix=fix)


CHECKS = (
    Check("cxx.headers", check_headers),
    Check("cxx.for-each-n", check_for_each_n, after=("cxx.headers",)),
    Check("cxx.filesystem", check_filesystem, after=("cxx.headers",)),
    Check("cxx.standard", check_standard, after=("cxx.headers",)),
)
