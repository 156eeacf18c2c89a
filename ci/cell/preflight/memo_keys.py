"""What the doctor's findings depend on, so that a cell can tell when to ask again."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence

from ci.cache import store
from ci.cell.context.job import Job
from ci.cell.sandbox import environment
from doctor.checkout import Checkout
from doctor.checkout.files import read_text
from doctor.core.model import Configure

_PACKAGE_DATABASES = (
    *("/var/lib/dpkg/status", "/var/lib/pacman/local", "/etc/ld.so.cache", "/opt"),
    *("/var/lib/rpm/rpmdb.sqlite", "/var/lib/rpm/Packages", "/usr/lib/sysimage/rpm/Packages.db"),
)
_BUILD_VARIABLES = (
    *("CC", "CXX", "HIPCXX", "CFLAGS", "CXXFLAGS", "HIPFLAGS", "LDFLAGS", "PKG_CONFIG_PATH"),
    *("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "ROCM_PATH", "BOOST_ROOT", "Boost_ROOT"),
    *("HIP_PATH", "HIP_PLATFORM", "HIP_CLANG_PATH", "HIP_DEVICE_LIB_PATH", "CMAKE_PREFIX_PATH"),
    *("HIPCC_COMPILE_FLAGS_APPEND", "HIPCC_LINK_FLAGS_APPEND", "CMAKE_TOOLCHAIN_FILE"),
)
_PROBE_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "TMPDIR", "TMP", "TEMP")
_LOOKUP = re.compile(r"(?i)\bfind_\w+\s*\([^)]*")


def machine_key(job: Job) -> str:
    machine = (os.uname().nodename, store.fingerprint(_PACKAGE_DATABASES))
    return store.digest(
        environment.key(job),
        machine if job.runner.is_host else None,
        (job.cell.target, job.change_id),
        _variables(job, (*_BUILD_VARIABLES, *_PROBE_VARIABLES)),
        (job.options.mounts, job.options.network, job.options.strict, job.options.install_missing),
    )


def stated_needs_key(tree: Checkout) -> str:
    """Covers what the doctor reads without configuring: the top level, and every lookup."""
    lookups = [_LOOKUP.findall(text) for text in tree.files.scripts.values()]
    stated = (tree.top_level, tree.languages, [found for found in lookups if found])
    return store.digest(tree.root, stated, read_text(tree.root / "requirements.txt"))


def toolchain_key(job: Job, configure: Configure) -> str:
    """Changes with the environment, the compilers and the variables that they read."""
    compilers = [configure.defines.get(f"CMAKE_{language}_COMPILER") for language in ("CXX", "HIP")]
    versions = [
        job.runner.run([path, "--version"], timeout=60).stdout for path in compilers if path
    ]
    files = compiler_files_key(job, configure)
    return store.digest(environment.key(job), versions, files, _variables(job, _BUILD_VARIABLES))


def compiler_files_key(job: Job, configure: Configure) -> str:
    """Images never change under their key, but a compiler on this machine or in a mount can."""
    paths = [value for name, value in configure.defines.items() if name.endswith("_COMPILER")]
    mounted = tuple(f"{mount}/" for mount in job.options.mounts)
    return store.fingerprint(p for p in paths if job.runner.is_host or p.startswith(mounted))


def can_change_unseen(job: Job) -> bool:
    """What is missing from this machine or a mount may be installed there at any time."""
    return job.runner.is_host or bool(job.options.mounts)


def _variables(job: Job, names: Sequence[str]) -> Mapping[str, str | None]:
    return {name: job.runner.environ.get(name) for name in names}
