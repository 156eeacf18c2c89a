"""Fixes that make clang use the C++ library of a newer GCC."""

import glob
import posixpath
import shlex
from collections.abc import Callable, Sequence

from doctor.core.check import Context
from doctor.core.model import Fix
from doctor.fixes.advice import install
from doctor.toolchain import Toolchain, given_flags, words
from envs.support.versions import version_of

_PREFIXES = ("/usr", "/opt/rh/*/root/usr", "/usr/local")
_SELECTORS = ("--gcc-install-dir=", "--gcc-toolchain=")


def library_in_use(tools: Toolchain) -> str:
    """Names the source of the C++ library, as in "GCC 7, which clang picked in /usr/...,"."""
    if folder := tools.compiler.selected_gcc:
        return f"GCC {posixpath.basename(folder)}, which clang picked in {folder},"
    version = f" (GCC {tools.compiler.version})" if tools.compiler.kind == "gcc" else ""
    return f"{tools.cxx}{version}"


def without_selectors(flags: Sequence[str]) -> list[str]:
    return [flag for flag in flags if not flag.startswith(_SELECTORS)]


def select_installed(
    context: Context, tools: Toolchain, works: Callable[[Sequence[str]], bool]
) -> Fix | None:
    """The flag that selects the newest GCC on this machine for which `works` holds."""
    if tools.compiler.kind != "clang":
        return None
    for folder in _installed(context):
        if folder == tools.compiler.selected_gcc and not has_selector(tools.flags):
            continue
        # Before clang 16 there is only --gcc-toolchain, which takes the newest GCC in a prefix.
        prefix = folder.rpartition("/gcc/")[0].rpartition("/")[0]
        exact = (tools.compiler.major or 0) >= 16
        flag = f"--gcc-install-dir={folder}" if exact else f"--gcc-toolchain={prefix}"
        if works([*without_selectors(tools.flags), flag]):
            return _pass_flag(context, flag, posixpath.basename(folder))
    return None


def install_newer(context: Context, tools: Toolchain) -> Fix:
    text = "Install GCC 10 or newer. "
    if tools.compiler.kind != "clang":
        text += "Then build with ROCm's clang, which uses the newest GCC's library."
    else:
        text += (
            "clang takes the highest version under /usr and ignores PATH, alternatives and scl; "
            "for one elsewhere, put --gcc-toolchain=PREFIX in the C, C++ and HIP flags."
        )
    return Fix(text, install(context, "newer-gcc"))


def has_selector(flags: Sequence[str]) -> bool:
    return len(without_selectors(flags)) < len(flags)


def _installed(context: Context) -> list[str]:
    prefixes = list(_PREFIXES)
    # A GCC from a module, Spack or conda is on PATH, where clang never looks.
    if (gcc := context.runner.which("g++")) and not gcc.startswith("/usr/bin/"):
        prefixes.append(glob.escape(posixpath.dirname(posixpath.dirname(gcc))))
    starts = context.runner.glob(*(f"{prefix}/lib*/gcc/*/*/crtbegin.o" for prefix in prefixes))
    folders = dict.fromkeys(map(posixpath.dirname, starts))
    return sorted(folders, key=lambda folder: version_of(posixpath.basename(folder)), reverse=True)


def _pass_flag(context: Context, flag: str, version: str) -> Fix:
    defines = {}
    for language in ("CXX", "C", "HIP"):
        kept = without_selectors(words(given_flags(context, language)))
        defines[f"CMAKE_{language}_FLAGS"] = shlex.join([*kept, flag])
    text = f"Make clang use GCC {version}, which is installed: put {flag} in {', '.join(defines)}."
    return Fix(text, defines=defines)
