"""Configuring the user's tree for real, in a private copy, with record.cmake loaded."""

import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from doctor.checkout import required_checkout
from doctor.checkout.cmake_cache import CACHE, Entry, read_cache
from doctor.checkout.files import read_text
from doctor.checkout.private_copy import Original
from doctor.checkout.syntax import literal
from doctor.cmake.command import first_command
from doctor.cmake.small_projects import find_cmake, generator, lookup_probe, without_linking
from doctor.cmake.transcript import RECORDER, Lookup, Transcript, read_transcript
from doctor.core.check import CONFIGURE_FACTOR, Context, Skip, once
from doctor.core.probe import ask, probe_source
from envs.support.paths import remove_tree, write_atomically
from envs.support.process import Completed

WITHOUT_TIDY = "without-tidy.cmake"
_PROJECT_INCLUDE = "CMAKE_PROJECT_INCLUDE"
# Cached results of CMake's compiler tests. They are slow to get, and options do not change them.
_COMPILER_FACTS = re.compile(
    r"^(?://(?:Test|Have|Result of TRY_COMPILE)\b.*\n.+|CMAKE_PLATFORM_INFO_INITIALIZED:.+"
    r"|CMAKE_\w+:FILEPATH=.+|CMAKE_(?:EXECUTABLE_FORMAT|UNAME):.+)\n",
    re.MULTILINE,
)
_TOOLCHAIN_OPTION = re.compile(r"CMAKE_(\w+_(COMPILER|FLAGS|LIBRARIES)|TRY_COMPILE_TARGET_TYPE)$")
_TOOLCHAIN_STAMP = "doctor-toolchain"
_UNKNOWN_COMMAND = "Unknown CMake command"


@dataclass(frozen=True, eq=False)
class Trial:
    defines: Mapping[str, str]
    variables: Mapping[str, str | None]
    done: Completed
    transcript: Transcript
    cache: Mapping[str, Entry]
    build_dir: Path
    """The next trial in the same copy reuses it."""
    real_path: Callable[[str], str]
    """Turns a path of the private copy into that of the checkout."""

    @property
    def reached_the_end(self) -> bool:
        """Whether CMake got as far as generation, where it checks the links between targets."""
        return "-- Configuring done" in self.done.stdout


@once
def first_trial(context: Context) -> Trial:
    if not context.request.configure:
        raise Skip("--no-configure was given")
    command = first_command(context)
    if not find_cmake(context) or not generator(context):
        raise Skip("no CMake, or no Ninja or make")
    copy = usual_copy(context)
    return run_trial(context, copy, command.defines, command.variables, stop_at_fatal=False)


def run_trial(
    context: Context,
    copy: Path,
    defines: Mapping[str, str],
    variables: Mapping[str, str | None],
    *,
    stop_at_fatal: bool,
) -> Trial:
    """With `stop_at_fatal`, CMake stops at the first FATAL_ERROR, so a bad guess fails fast."""
    request, tree = context.request, required_checkout(context)
    by_default = probe_source(context, WITHOUT_TIDY) if tree.facts.has_costly_tidy else ""
    settings = {
        _PROJECT_INCLUDE: str(_recorder(context)),
        "ROCM_DOCTOR_PROJECT_INCLUDE": defines.get(_PROJECT_INCLUDE, str(by_default)),
        "ROCM_DOCTOR_STOP_AT_FATAL": str(stop_at_fatal),
        "ROCM_DOCTOR_MAY_DOWNLOAD": str(request.network),
        # Watching an option reads it, and CMake would then no longer list it as unused.
        "ROCM_DOCTOR_WATCHED": ";".join(filter(tree.has, request.typed_options)),
    }
    done = configure(context, copy, {**defines, **settings}, variables)
    if "is not able to compile a simple test program" in done.stderr:
        # Without a C++ library nothing links, but the lookups can still be tried.
        settings |= without_linking(context)
        done = replace(configure(context, copy, {**defines, **settings}, variables), returncode=1)
    if _UNKNOWN_COMMAND in done.stderr and "found=\n" in done.stderr:
        # The commands of a missing package, such as rocm-cmake's rocm_install(), are undefined.
        # Define them as empty, so that CMake goes on to the other lookups.
        scripts = "\n".join(tree.files.scripts.values()).lower()
        own = set(re.findall(r"(?:function|macro)\s*\(\s*(\w+)", scripts))
        called = set(re.findall(r"(?m)^[ \t]*(\w+)[ \t]*\(", scripts))
        settings["ROCM_DOCTOR_EMPTY_COMMANDS"] = ";".join(sorted(called - own))
        again = configure(context, copy, {**defines, **settings}, variables)
        errors = re.search(rf"CMake Error.*\n +{_UNKNOWN_COMMAND}.*\n(?:.+\n)*", done.stderr)
        done = Completed(1, again.stdout, f"{again.stderr}\n{errors[0] if errors else ''}")
    build, real_path = _build_dir(copy), partial(_real_path, context, copy)
    transcript = read_transcript(done.stderr, real_path)
    return Trial(defines, variables, done, transcript, read_cache(build), build, real_path)


def configure(
    context: Context, copy: Path, defines: Mapping[str, str], variables: Mapping[str, str | None]
) -> Completed:
    """Configure as in a new build directory, but keep what is known about the compiler."""
    tree, command, build = required_checkout(context), first_command(context), _build_dir(copy)
    toolchain = _toolchain_in(defines, variables)
    if read_text(build / _TOOLCHAIN_STAMP) != toolchain:
        remove_tree(build)
        build.mkdir()
        (build / _TOOLCHAIN_STAMP).write_text(toolchain)
    if (cache := build / CACHE).exists():
        kept = _COMPILER_FACTS.findall(cache.read_text(errors="surrogateescape"))
        # `second_copy` may be reading it in another thread.
        write_atomically(cache, os.fsencode("".join(kept)))
    every = {**tree.defines, **defines, "CMAKE_EXPORT_COMPILE_COMMANDS": "ON"}
    source = copy / tree.root.relative_to(tree.top)
    argv = [command.cmake, "-S", str(source), "-B", str(build), "-G", command.generator]
    argv += [f"-D{name}={value}" for name, value in every.items()]
    return run_confined(context, argv, variables, build.parent)


def _toolchain_in(defines: Mapping[str, str], variables: Mapping[str, str | None]) -> str:
    """All that CMake's tests of the compiler depend on. Turning a warning off changes none."""
    options = {name: value for name, value in defines.items() if _TOOLCHAIN_OPTION.match(name)}
    options = {name: re.sub(r" *-Wno-\S+", "", value) for name, value in options.items()}
    return json.dumps([{n: v for n, v in options.items() if v}, dict(variables)], sort_keys=True)


def run_confined(
    context: Context, argv: Sequence[str], variables: Mapping[str, str | None], cwd: Path
) -> Completed:
    settings = {"TMPDIR": str(context.runner.scratch), "LC_ALL": "C", "CCACHE_DISABLE": "1"}
    settings |= {"PYTHONDONTWRITEBYTECODE": "1", "GIT_TERMINAL_PROMPT": "0"}
    settings |= {} if context.request.network else {"GIT_ALLOW_PROTOCOL": "file"}
    seconds = context.request.deadline * CONFIGURE_FACTOR
    done = context.runner.run(
        [*_confinement(context), *argv],
        variables={**context.request.variables, **variables, **settings},
        cwd=cwd,
        timeout=seconds,
    )
    if done.timed_out:
        raise TimeoutError(f"{argv[0]} did not finish within {seconds:g} s (see --deadline)")
    return done


def _real_path(context: Context, copy: Path, path: str) -> str:
    tree = required_checkout(context)
    path = path.replace(str(copy), str(tree.top), 1)
    return os.path.normpath(tree.root / path)


def look_up(context: Context, lookups: Sequence[str]) -> list[Lookup]:
    """Run some lookups, such as `find_package(BZip2)`, in a small project of their own."""
    if not lookups:
        return []
    recorder, name = literal(str(_recorder(context))), f"lookups-{uuid.uuid4().hex[:8]}"
    lines = (f"include({recorder})", "list(APPEND CMAKE_PREFIX_PATH /opt/rocm)", *lookups)
    return read_transcript(lookup_probe(context, name, "\n".join(lines)).stderr).lookups


@once
def _recorder(context: Context) -> Path:
    return probe_source(context, RECORDER)


def _build_dir(copy: Path) -> Path:
    return copy.with_name("build")


@once
def usual_copy(context: Context) -> Path:
    return _private_copy(context)


def second_copy(context: Context) -> Path:
    """Its build directory starts with what the first trial has learnt about the compiler."""
    copy, first = _private_copy(context), first_trial(context).build_dir
    build = _build_dir(copy)
    for learnt in first.glob("CMakeFiles/[0-9]*"):
        shutil.copytree(learnt, build / learnt.relative_to(first))
        for name in (CACHE, _TOOLCHAIN_STAMP):
            shutil.copy(first / name, build)
    return copy


def _private_copy(context: Context) -> Path:
    tree = required_checkout(context)
    copy = Path(tempfile.mkdtemp(prefix="trial-", dir=context.runner.scratch), "source")
    try:
        Original(tree.top, [tree.root], without=[context.runner.scratch]).copy_to(copy)
    except OSError as error:
        remove_tree(copy.parent)  # Half a copy would take the room that other checks need.
        raise Skip(f"it could not be copied to {copy.parent}: {error.strerror}") from None
    return copy


@once
def _confinement(context: Context) -> Sequence[str]:
    """On the host, a command prefix that blocks the network and protects the checkout."""
    if not context.runner.is_host:
        return ()
    top, offline = str(required_checkout(context).top), not context.request.network
    scratch = str(context.runner.scratch)
    bwrap = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", top, top, "--bind", scratch, scratch]
    unshare = ["unshare", "--user", "--map-current-user", "--net"]
    ways = [[*bwrap, "--unshare-net"], unshare] if offline else [bwrap]
    return next((way for way in ways if ask(context, [*way, "true"]).ok), ())
