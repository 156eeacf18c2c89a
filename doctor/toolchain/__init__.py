"""The toolchain that the build will use, chosen as CMake would choose it."""

import glob
import posixpath
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from doctor.core.check import Context, Skip, once
from doctor.toolchain.identity import Compiler, interrogate
from doctor.toolchain.installs import Install, installs, installs_at, prefix_path, root_above
from envs.support.versions import newest_first

_LAUNCHERS = ("ccache", "sccache", "distcc")


@dataclass(frozen=True)
class Toolchain:
    compiler: Compiler
    """The C++ compiler: the user's, else ROCm's, else the system's."""
    origin: str | None
    """The flag or variable that named it. None: the doctor chose."""
    hip: Compiler | None
    """The HIP compiler. It is the same as `compiler` if that one can compile HIP."""
    flags: tuple[str, ...]
    cc: str | None
    """The C compiler that goes with it, for a build that names none."""
    install: Install | None
    prefixes: tuple[str, ...]

    @property
    def cxx(self) -> str:
        return self.compiler.path

    @property
    def hip_compiler(self) -> str | None:
        return self.hip.clang if self.hip else None

    @property
    def rocm_root(self) -> str | None:
        return self.install.root if self.install else None

    @property
    def hip_version(self) -> str | None:
        seen_by_clang = self.hip.hip_version if self.hip else None
        return seen_by_clang or (self.install.version if self.install else None)

    @property
    def rocm_release(self) -> str | None:
        return self.install.release if self.install else self.hip_version

    @property
    def clang_major(self) -> int | None:
        return self.hip.major if self.hip else None

    @property
    def hip_command(self) -> tuple[str, ...]:
        return (self.hip.path, *self.flags, "-x", "hip") if self.hip else ()


def words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return text.split()


def given_flags(context: Context, language: str) -> str:
    """For C, CXX or HIP. -DCMAKE_CXX_FLAGS replaces CXXFLAGS; it does not add to it."""
    from_environment = context.runner.environ.get(f"{language}FLAGS", "")
    return context.request.defines.get(f"CMAKE_{language}_FLAGS", from_environment)


def with_flags(context: Context, added: str, *languages: str) -> dict[str, str]:
    """The options that add flags to those that the build already has for these languages."""
    return {f"CMAKE_{it}_FLAGS": f"{given_flags(context, it)} {added}".strip() for it in languages}


def named_command(context: Context, option: str, variable: str) -> tuple[str, list[str]]:
    """The option or variable that names the compiler, and its command, which may be empty."""
    if defined := context.request.defines.get(option):
        return option, defined.split(";")
    value = context.runner.environ.get(variable, "").strip()
    return variable, [value] if value and context.runner.exists(value) else words(value)


def _named_compiler(context: Context) -> tuple[str | None, list[str]]:
    """What named the compiler, and its command. CXX may also hold a launcher and flags."""
    if context.request.cxx:
        return "--cxx", [context.request.cxx]
    origin, command = named_command(context, "CMAKE_CXX_COMPILER", "CXX")
    if origin == "CXX" and len(command) > 1 and posixpath.basename(command[0]) in _LAUNCHERS:
        del command[0]
    return (origin if command else None), command


def _candidates(context: Context, flags: tuple[str, ...]) -> Iterator[Compiler]:
    """HIP compilers, best first. CMake's HIP language refuses hipcc, so clang++ is first."""
    for install in installs(context):
        if install.clang:
            yield interrogate(context, install.clang, flags)
        if install.hipcc:
            hipcc = interrogate(context, install.hipcc, flags, {"HIP_PLATFORM": "amd"})
            # A distro's clang finds HIP best under its versioned name beside hipcc.
            versioned_name = context.runner.which(f"{install.root}/bin/clang++-{hipcc.major}")
            if (clang := versioned_name or hipcc.clang) and clang != install.clang:
                yield interrogate(context, clang, flags)
            yield hipcc
    if any(install.has_headers for install in installs(context)):
        versioned = context.runner.glob("/usr/bin/clang++-[0-9]*")
        plain = context.runner.which("clang++")
        for path in filter(None, [*newest_first(versioned), plain]):
            yield interrogate(context, path, flags)


def find_hip_compiler(context: Context, flags: tuple[str, ...]) -> Compiler | None:
    """The first compiler of the preferred ROCm that finds HIP and the device libraries."""
    best = None
    for candidate in _candidates(context, flags):
        if candidate.kind != "clang":
            continue
        best = best or candidate
        if candidate.version != best.version:
            break
        if candidate.is_complete:
            return candidate
    return best


@once
def toolchain(context: Context) -> Toolchain | None:
    """None on a saved machine, and where there is no C++ compiler at all."""
    if not context.runner.runs_programs:
        return None
    origin, command = _named_compiler(context)
    flags = (*command[1:], *words(given_flags(context, "CXX")))
    if outside := context.request.defines.get("CMAKE_CXX_COMPILER_EXTERNAL_TOOLCHAIN"):
        flags = (*flags, f"--gcc-toolchain={outside}")
    named = None
    if command:
        named = interrogate(context, context.runner.which(command[0]) or command[0], flags)
    hip = named if named and named.kind == "clang" else find_hip_compiler(context, flags)
    compiler = named or hip or _system_compiler(context, flags)
    if compiler is None:
        return None
    install = _install_of(context, hip)
    extra = [install.root] if install and install.root != "/usr" else []
    prefixes = tuple(dict.fromkeys([*prefix_path(context), *extra]))
    cc = _c_compiler(context, hip or compiler)
    return Toolchain(compiler, origin, hip, flags, cc, install, prefixes)


def required_toolchain(context: Context) -> Toolchain:
    found = toolchain(context)
    if found is None or found.compiler.kind in ("broken", "nvcc"):
        raise Skip("no working C++ compiler")
    return found


def hip_toolchain(context: Context) -> tuple[Toolchain, Compiler]:
    """For a check that needs a HIP compiler: the toolchain, and that compiler."""
    tools = toolchain(context)
    if tools is None or tools.hip is None:
        raise Skip("no HIP compiler")
    return tools, tools.hip


def _system_compiler(context: Context, flags: tuple[str, ...]) -> Compiler | None:
    path = next(filter(None, map(context.runner.which, ("c++", "g++", "clang++"))), None)
    return interrogate(context, path, flags) if path else None


def _install_of(context: Context, hip: Compiler | None) -> Install | None:
    """The ROCm that the compiler belongs to, else the best one with headers."""
    roots = [hip.hip_root, root_above(context, hip.path)] if hip else []
    known = [*installs_at(context, map(glob.escape, filter(None, roots))), *installs(context)]
    return next((install for install in known if install.has_headers), known[0] if known else None)


def _c_compiler(context: Context, cxx: Compiler) -> str | None:
    folder, name = posixpath.split(cxx.clang or cxx.path)
    sibling = posixpath.join(folder, name.replace("clang++", "clang").replace("g++", "gcc"))
    has_sibling = "++" not in posixpath.basename(sibling) and cxx.kind != "other"
    names = [sibling] if has_sibling else []
    return next(filter(None, map(context.runner.which, [*names, "cc", "gcc", "clang"])), None)
