"""Every check, in the order in which findings are shown: causes before their consequences."""

from importlib import import_module

from doctor.core.check import Check

MODULES = (
    *("tmpdir", "tools", "rocm", "shadowed_headers", "cxx_compiler", "c_compiler", "stdlib"),
    *("optimization", "targets", "hipbuild"),
    *("boost", "blockers", "dependency", "source_files", "source_options"),
    *("source_toolchain", "sibling_ck", "build_dir", "resources"),
    *("gpu", "xnack", "cache", "profiler"),
)
_READ_A_SAVED_MACHINE = ("targets", "gpu", "xnack", "cache", "profiler")


def all_checks(runs_programs: bool = True) -> tuple[Check, ...]:
    names = MODULES if runs_programs else _READ_A_SAVED_MACHINE
    return tuple(check for name in names for check in import_module(f"{__name__}.{name}").CHECKS)
