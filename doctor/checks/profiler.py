"""Is a retired profiler in use, or the only one installed?"""

import re

from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome
from doctor.core.model import Finding, Fix, Severity
from doctor.fixes.advice import install, set_variables

HOOKS = ("HSA_TOOLS_LIB", "ROCP_TOOL_LIB", "LD_PRELOAD")
_RETIRED_LIBRARY = r"lib(?:RCP\w*|rocprofiler64|rocprofiler_tool|rocprof-tool|roctracer_tool)"
# ROCm itself installs rocprof and rocprofv2, so having them is no fault.
_RETIRED_PROGRAMS: dict[str, Severity] = {
    "rcprof": "warning",
    "CodeXLGpuProfiler": "warning",
    "rocprofv2": "info",
    "rocprof": "info",
}
_ADVICE = "Use rocprofv3, as in `rocprofv3 --kernel-trace --stats -- ./program`."


def check_hooks(context: Context) -> Outcome:
    faults = []
    for name in HOOKS:
        libraries = re.split(r"[:\s]+", context.runner.environ.get(name, ""))
        if retired := [library for library in libraries if re.search(_RETIRED_LIBRARY, library)]:
            separator = ":" if name == "LD_PRELOAD" else " "
            rest = separator.join(library for library in libraries if library not in retired)
            faults.append(
                finding(
                    "profiler.legacy",
                    f"{name} loads a retired profiler into every GPU program: {retired[0]}.",
                    severity="warning",
                    subject=name,
                    fix=set_variables(f"Stop loading it. {_ADVICE}", {name: rest or None}),
                )
            )
    return Outcome.of(faults, "no variable loads a retired profiler")


def check_installed(context: Context) -> Outcome | Finding:
    which = context.runner.which
    name = next(filter(which, _RETIRED_PROGRAMS), None)
    if name is None:
        return Outcome("no retired profiler is on the path")
    if which("rocprofv3"):
        return Outcome(f"rocprofv3 is there to replace {name}")
    return finding(
        "profiler.legacy",
        f"{name} is retired, and its successor rocprofv3 is not on the path.",
        severity=_RETIRED_PROGRAMS[name],
        subject=name,
        fix=Fix(
            f"{_ADVICE} It comes with rocprofiler-sdk, from ROCm 6.2 on.",
            install(context, "rocprofiler-sdk"),
            manual=True,
        ),
    )


CHECKS = (
    Check("profiler.hooks", check_hooks, runs_programs=False),
    Check("profiler.installed", check_installed),
)
