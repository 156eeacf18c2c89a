"""Noticing that search paths lead to more than one ROCm release."""

import glob
import posixpath
from collections.abc import Iterator

from doctor.core.causes import finding
from doctor.core.check import Context
from doctor.core.model import Finding, Fix
from doctor.fixes.advice import exports, options
from doctor.toolchain.installs import Install, install_in, path_list, root_above

_PREFIXES = "CMAKE_PREFIX_PATH"


def mixed_releases(context: Context, ours: Install, package: Install | None) -> Finding | None:
    """`ours` is the compiler's ROCm, and `package` the one whose `hip` CMake loaded."""
    foreign = {
        role: other
        for role, other in (*_reached(context), ("CMake's package hip", package))
        if other and other.version not in (None, ours.version)
    }
    if not foreign:
        return None
    evidence = [f"{role}: HIP {it.version} in {it.root}" for role, it in foreign.items()]
    return finding(
        "rocm.mixed-versions",
        f"The compiler belongs to HIP {ours.version} in {ours.root}, "
        "but other components come from another ROCm release.",
        # Of these, only a CMake package from another release is sure to affect the build.
        severity="error" if package in foreign.values() else "warning",
        subject=next(iter(foreign.values())).root,
        evidence=evidence,
        fix=_keep_to(context, ours, foreign),
    )


def _reached(context: Context) -> Iterator[tuple[str, Install | None]]:
    environ = context.runner.environ
    for name in ("ROCM_PATH", "HIP_PATH"):
        yield name, install_in(context, *path_list(environ.get(name)))
    hipcc = context.runner.which("hipcc")
    yield "PATH", install_in(context, root_above(context, hipcc)) if hipcc else None
    folders = path_list(environ.get("LD_LIBRARY_PATH"))
    runtimes = context.runner.glob(*(f"{glob.escape(it)}/libamdhip64.so*" for it in folders))
    if runtimes:
        yield "LD_LIBRARY_PATH", install_in(context, root_above(context, runtimes[0]))


def _keep_to(context: Context, ours: Install, foreign: dict[str, Install]) -> Fix:
    environ = context.runner.environ
    roots = {other.root for other in foreign.values()} - {"/usr"}

    def is_foreign(folder: str) -> bool:
        real = posixpath.join(context.runner.realpath(folder), "")
        return real.startswith(tuple(f"{root}/" for root in roots))

    variables: dict[str, str | None] = {}
    for name in ("ROCM_PATH", "HIP_PATH", "PATH", "LD_LIBRARY_PATH", "CMAKE_PREFIX_PATH"):
        entries = path_list(environ.get(name))
        kept = [entry for entry in entries if not is_foreign(entry)]
        if name == "PATH" and name in foreign and ours.root != "/usr":
            kept.insert(0, f"{ours.root}/bin")
        if kept != entries:
            variables[name] = ":".join(kept) or None
    defines = {}
    if any(map(is_foreign, defined := path_list(context.request.defines.get(_PREFIXES), ";"))):
        defines[_PREFIXES] = ";".join([ours.root, *(it for it in defined if not is_foreign(it))])
    text = f"Take everything from {ours.root}, and configure in an empty build directory"
    text += f" with {options(defines)}." if defines else "."
    return Fix(text, exports(variables), defines=defines, variables=variables)
