"""Whether a build directory's CMakeCache.txt is from another source, compiler or GPU target."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from doctor.checkout import Checkout, checkout, read_checkout
from doctor.checkout.cmake_cache import CACHE, Entry, read_cache
from doctor.checkout.files import LISTS
from doctor.checkout.syntax import literal
from doctor.cmake.gpu_targets import asked, requested_targets, target_option
from doctor.cmake.small_projects import configure_probe, generator, printed_value
from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome, Skip
from doctor.core.model import Evidence, Finding, Fix, Severity
from doctor.toolchain import toolchain
from envs.support.errors import UsageError

Cache = Mapping[str, Entry]


class Stale(NamedTuple):
    entry: str
    summary: str
    severity: Severity = "error"


def check_settings(context: Context) -> Outcome | Finding:
    directory, cache = _open(context)
    faults = [
        *_other_location(context, directory, cache),
        *_other_tools(context, cache),
        *_other_targets(context, cache),
        *_vanished_files(context, cache),
    ]
    return _outcome(directory, cache, faults, "it suits this build")


def check_flag_probes(context: Context) -> Outcome | Finding:
    """CMake never repeats a flag test that has failed, even if a bad TMPDIR was the cause."""
    directory, cache = _open(context)
    tree = checkout(context) or _remembered_tree(cache)
    probes = {**(_flag_probes(tree) if tree else {}), **_target_probes(cache)}
    failed = [name for name in probes if name in cache and not cache[name].value]
    if failed and not _same_compiler(context, cache):
        raise Skip("the build directory has another compiler: name that one with --cxx")
    tests = (
        f"check_cxx_compiler_flag({literal(probes[name])} works_{index})\n"
        f'message(STATUS "works_{index}=${{works_{index}}}")'
        for index, name in enumerate(failed)
    )
    body = "\n".join(("include(CheckCXXCompilerFlag)", *tests))
    output = configure_probe(context, "cached-flags", body).stdout if failed else ""
    faults = [
        Stale(name, f"The flag {probes[name].strip()} is cached as unsupported, but works now.")
        for index, name in enumerate(failed)
        if printed_value(output, f"works_{index}")
    ]
    return _outcome(directory, cache, faults, "no flag is wrongly cached as refused")


def _flag_probes(tree: Checkout) -> dict[str, str]:
    """The result variable and the flag of each check_cxx_compiler_flag() with a literal flag."""
    name = "check_cxx_compiler_flag"
    calls = (command.arguments for command in tree.commands_with(name) if command.name == name)
    return {words[1]: words[0] for words in calls if words[1:] and "$" not in words[0]}


def _target_probes(cache: Cache) -> dict[str, str]:
    """The same for rocm-cmake's tests of GPU targets. CK drops a target whose test has failed."""
    matches = (re.fullmatch(r"COMPILER_HAS_TARGET_ID_(gfx[0-9a-f]+)", name) for name in cache)
    return {found[0]: f"-xhip --offload-arch={found[1]}" for found in matches if found}


def _open(context: Context) -> tuple[Path, Cache]:
    if (directory := context.request.build_dir) is None:
        raise Skip("no --build-dir")
    if not (cache := read_cache(directory)):
        raise Skip("the build directory is not configured yet")
    return directory.resolve(), cache


def _value(cache: Cache, name: str) -> str:
    return cache[name].value if name in cache else ""


def _remembered_tree(cache: Cache) -> Checkout | None:
    home = _value(cache, "CMAKE_HOME_DIRECTORY")
    try:
        return read_checkout(Path(home)) if home else None
    except UsageError:
        return None


def _outcome(directory: Path, cache: Cache, faults: list[Stale], ok: str) -> Outcome | Finding:
    if not faults:
        return Outcome(ok)
    faults.sort(key=lambda fault: fault.severity != "error")
    remove = shlex.join(["rm", "-rf", str(directory / CACHE), str(directory / "CMakeFiles")])
    # Where only the doctor's own choices differ, the directory still builds as it is.
    verdict = "is stale" if faults[0].severity == "error" else "differs from the advised command"
    quoted = dict.fromkeys(fault.entry for fault in faults)
    return finding(
        "cmake.stale-cache",
        " ".join([f"The build directory {verdict}.", *(fault.summary for fault in faults)]),
        severity=faults[0].severity,
        subject=faults[0].entry,
        evidence=[
            Evidence(f"{name}={cache[name].value}", str(directory / CACHE), cache[name].line)
            for name in quoted
        ],
        # Manual, since the cache holds options that the user may have written down nowhere else.
        fix=Fix(
            "Use a new build directory, or delete this one's CMake cache.",
            (remove,),
            manual=True,
        ),
    )


def _other_location(context: Context, directory: Path, cache: Cache) -> Iterator[Stale]:
    home, tree = _value(cache, "CMAKE_HOME_DIRECTORY"), checkout(context)
    if home and tree and os.path.realpath(home) != str(tree.root):
        yield Stale("CMAKE_HOME_DIRECTORY", f"It belongs to the source in {home}.")
    elif home and not os.path.exists(f"{home}/{LISTS}"):
        yield Stale("CMAKE_HOME_DIRECTORY", f"Its source, {home}, is gone.")
    made_in = _value(cache, "CMAKE_CACHEFILE_DIR")
    if made_in and os.path.realpath(made_in) != str(directory):
        yield Stale("CMAKE_CACHEFILE_DIR", f"It was made in {made_in} and has moved.")


def _same_compiler(context: Context, cache: Cache) -> bool:
    tools, cached = toolchain(context), _value(cache, "CMAKE_CXX_COMPILER")
    if tools is None or not cached:
        return False
    path = cached if "/" in cached else context.runner.which(cached) or cached
    return context.runner.realpath(path) == context.runner.realpath(tools.cxx)


def _other_tools(context: Context, cache: Cache) -> Iterator[Stale]:
    tools, cached = toolchain(context), _value(cache, "CMAKE_CXX_COMPILER")
    if tools and cached and not _same_compiler(context, cache):
        # CMake ignores CXX in a configured directory, and drops every option if -D changes it.
        severity: Severity = "error" if tools.origin else "info"
        yield Stale("CMAKE_CXX_COMPILER", f"It compiles with {cached}, not {tools.cxx}.", severity)
    used = _value(cache, "CMAKE_GENERATOR")
    defines, environ = context.request.defines, context.runner.environ
    named = defines.get("CMAKE_GENERATOR") or environ.get("CMAKE_GENERATOR")
    wanted = named or generator(context)
    if used and wanted and used != wanted:
        summary = f"It is for {used}, so CMake refuses -G {shlex.quote(wanted)}."
        yield Stale("CMAKE_GENERATOR", summary, "error" if named else "info")


def _other_targets(context: Context, cache: Cache) -> Iterator[Stale]:
    """HIP copies the targets into GPU_BUILD_TARGETS once, and compiles for that copy."""
    built, archs = _value(cache, "GPU_BUILD_TARGETS"), _value(cache, "GPU_ARCHS")
    if asked(context).origin and target_option(context) == "GPU_ARCHS":
        if built and not archs:
            yield Stale("GPU_BUILD_TARGETS", f"It still compiles everything for {built}.")
        return
    # This machine's own GPUs do not count, since the directory may well build for others.
    named = requested_targets(context) if asked(context).origin else ()
    listed = ";".join(named) or _value(cache, "GPU_TARGETS")
    if listed and built and not _same_targets(built, listed):
        yield Stale("GPU_BUILD_TARGETS", f"It still compiles for {built}, not {listed}.")
    elif listed and archs and not _same_targets(archs, listed):
        yield Stale("GPU_ARCHS", f"Its GPU_ARCHS={archs} overrules GPU_TARGETS={listed}.")


def _same_targets(one: str, other: str) -> bool:
    def parts(text: str) -> set[frozenset[str]]:
        return {frozenset(target.split(":")) for target in text.split(";") if target}

    return parts(one) == parts(other)


def _vanished_files(context: Context, cache: Cache) -> Iterator[Stale]:
    """CMake looks for a package again when it is gone, but not for a library or a tool."""
    kept = re.compile(r"CMAKE_(\w+_COMPILER|MAKE_PROGRAM)|\w+_LIBRAR(Y|IES)(_RELEASE)?")
    names = [
        name for name, entry in cache.items() if kept.fullmatch(name) and entry.value[:1] == "/"
    ]
    for name in names[:40]:
        path = cache[name].value.partition(";")[0]
        if not context.runner.exists(path):
            yield Stale(name, f"It uses {path}, which is gone.")


CHECKS = (
    Check("cmake.build-dir", check_settings),
    Check("cmake.cached-probes", check_flag_probes, after=("cxx.compiler", "cmake.version")),
)
