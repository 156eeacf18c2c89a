"""Whether the compiler takes HIP's headers from another ROCm than its own.

clang searches its ROCm's include directory last, so a distro's /usr/include/hip comes before it.
"""

import re

from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome, Skip
from doctor.core.model import Finding
from doctor.core.probe import ask
from doctor.fixes.advice import set_variables
from doctor.toolchain import required_toolchain
from doctor.toolchain.identity import ANY_TARGET
from doctor.toolchain.installs import install_in, path_list

_HEADER = "hip/hip_version.h"
_SEARCHED_FIRST = "CPLUS_INCLUDE_PATH"


def check_own_headers(context: Context) -> Outcome | Finding:
    tools = required_toolchain(context)
    ours = tools.install
    if tools.hip is None or ours is None:
        raise Skip("no HIP compiler")
    host_side = (f"--offload-arch={ANY_TARGET}", "--cuda-host-only", "-nogpulib")
    done = ask(context, [*tools.hip_command, *host_side, "-E", "-include", _HEADER, "/dev/null"])
    used = re.search(rf'^# 1 "(.*)/include/{_HEADER}"', done.stdout, re.MULTILINE)
    other = install_in(context, used[1]) if used else None
    if other is None:
        raise Skip("the compiler does not say where HIP's headers are")
    if other.version == ours.version:
        return Outcome(f"from {other.root}")
    searched = [f"{ours.root}/include", *path_list(context.runner.environ.get(_SEARCHED_FIRST))]
    advice = (
        f"Put {ours.root}/include first in {_SEARCHED_FIRST}, and configure in an empty build "
        f"directory. For a permanent fix, remove the HIP development package in {other.root}."
    )
    return finding(
        "rocm.mixed-versions",
        f"The compiler of HIP {ours.version} in {ours.root} reads the headers of HIP "
        f"{other.version} in {other.root}/include/hip. Newer HIP functions will seem not to exist.",
        # A C++ target that links hip::host names the right directory itself, and so still builds.
        severity="warning",
        subject=f"{other.root}/include/hip",
        fix=set_variables(advice, {_SEARCHED_FIRST: ":".join(searched)}),
    )


CHECKS = (Check("rocm.own-headers", check_own_headers, after=("rocm.headers",)),)
