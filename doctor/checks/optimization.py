"""Whether the build's options leave device code unoptimised."""

from doctor.checkout import projects
from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome, Skip
from doctor.core.model import Finding, Fix
from doctor.core.probe import ask
from doctor.fixes.advice import options
from doctor.toolchain import required_toolchain, with_flags, words
from doctor.toolchain.identity import ANY_TARGET

_CMAKES_FLAGS = {"RELEASE": "-O3", "RELWITHDEBINFO": "-O2", "MINSIZEREL": "-Os"}


def check_optimization(context: Context) -> Outcome | Finding:
    """The compiler is asked, because hipcc adds -O3 and the last of several levels wins."""
    tools, defines = required_toolchain(context), context.request.defines
    if tools.hip is None:
        raise Skip("no HIP compiler")
    if projects(context) == ("miopen",):
        raise Skip("MIOpen compiles its device code at run time")
    build_type = defines.get("CMAKE_BUILD_TYPE", "Release").upper()
    flags = defines.get(f"CMAKE_CXX_FLAGS_{build_type}", _CMAKES_FLAGS.get(build_type, ""))
    device_side = (f"--offload-arch={ANY_TARGET}", "--cuda-device-only", "-nogpulib", "-nogpuinc")
    macros = ask(
        context, [*tools.hip_command, *words(flags), *device_side, "-dM", "-E", "/dev/null"]
    )
    if not macros.ok:
        raise Skip("the compiler does not accept the flags")
    if "__OPTIMIZE__" in macros.stdout:
        return Outcome("device code is optimised")
    with_og = with_flags(context, "-Og", "CXX", "HIP")
    return finding(
        "cxx.needs-optimization",
        "These options compile device code at -O0, unless the project adds a level of its own. "
        "Kernels with DPP or inline assembly then fail with errors that seem to blame the GPU.",
        severity="warning",
        subject="-O0",
        fix=Fix(f"Use a Release build, or for debugging add -Og: {options(with_og)}."),
    )


CHECKS = (Check("cxx.optimization", check_optimization, after=("cxx.compiler", "rocm.compiler")),)
