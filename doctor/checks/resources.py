"""Whether memory and disk suffice, and how many jobs are safe."""

import re
from dataclasses import dataclass
from pathlib import Path

from doctor.checkout import projects
from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome, Skip, once
from doctor.core.model import Finding, Fix, Severity
from doctor.fixes.advice import set_variables
from envs.queries.capacity import GIB, available_cores, available_memory, free_bytes, size
from envs.runners.host import HostRunner

# AMD gives 2 GB as CK's average job, and MIOpen's largest took 1.7 GB. CK's CI wants 5 GB of disk.
_MEMORY_PER_JOB = {"miopen": 2 * GIB, "ck": 2 * GIB, "cmake": GIB // 2}
_DISK = {"miopen": 5 * GIB, "ck": 5 * GIB, "cmake": GIB // 8}
_JOBS_VARIABLE = "CMAKE_BUILD_PARALLEL_LEVEL"
_MAKE_JOBS = re.compile(r"-j *(\d+)")


@dataclass(frozen=True)
class Capacity:
    cores: int
    memory: int
    per_job: int

    @property
    def jobs(self) -> int:
        """Where the memory is not known, only the cores count."""
        return max(1, min(self.cores, self.memory // self.per_job)) if self.memory else self.cores


@once
def capacity(context: Context) -> Capacity:
    per_job = max(_MEMORY_PER_JOB[name] for name in projects(context))
    return Capacity(available_cores(context.runner), available_memory(context.runner), per_job)


def check_memory(context: Context) -> Outcome:
    room = capacity(context)
    if not room.memory:
        raise Skip("/proc/meminfo cannot be read")
    facts = {"resources": {"cores": room.cores, "memory_bytes": room.memory, "jobs": room.jobs}}
    reason = f"{size(room.memory)} and {room.cores} cores allow -j {room.jobs}"
    found = _too_little(room) or _too_many_jobs(context, room)
    return Outcome(reason, [found] if found else [], facts)


def _too_little(room: Capacity) -> Finding | None:
    if room.memory >= room.per_job:
        return None
    severity: Severity = "error" if room.memory < room.per_job // 2 else "warning"
    summary = (
        f"Only {size(room.memory)} of memory is available, and one compile can take "
        f"{size(room.per_job)}. The kernel then kills the compiler, which looks like a crash."
    )
    fix = Fix("Raise the memory limit of the container or job, or add swap, and build with -j 1.")
    return finding("resources.oom", summary, severity=severity, subject="memory", fix=fix)


def _too_many_jobs(context: Context, room: Capacity) -> Finding | None:
    environ = context.runner.environ
    makeflags = environ.get("MAKEFLAGS", "")
    in_makeflags = _MAKE_JOBS.search(makeflags)
    variable, asked = _JOBS_VARIABLE, environ.get(_JOBS_VARIABLE, "")
    if in_makeflags and not asked:
        variable, asked = "MAKEFLAGS", in_makeflags[1]
    jobs = int(asked) if asked.isdecimal() else room.cores + 2
    if jobs * room.per_job <= room.memory or jobs <= room.jobs:
        return None
    who = f"{variable} asks for" if asked else "By default, ninja starts"
    summary = f"{who} {jobs} jobs, but {size(room.memory)} of memory is safe for {room.jobs}."
    text = f"Build with -j {room.jobs}."
    value = (
        str(room.jobs)
        if variable == _JOBS_VARIABLE
        else _MAKE_JOBS.sub(f"-j{room.jobs}", makeflags)
    )
    fix = set_variables(text, {variable: value}) if asked else Fix(text)
    severity: Severity = "warning" if asked else "info"
    return finding("resources.oom", summary, severity=severity, subject="jobs", fix=fix)


def check_disk(context: Context) -> Outcome | Finding:
    folder = context.request.build_dir or context.request.source or Path.cwd()
    # The build directory is on the host, whichever environment builds in it.
    free = free_bytes(HostRunner(), str(folder))
    if free is None:
        raise Skip(f"the free space in {folder} is unknown")
    wanted = max(_DISK[name] for name in projects(context))
    if free >= wanted:
        return Outcome(f"{size(free)} free")
    known = context.request.build_dir or context.request.source
    severity: Severity = "info" if not known else "error" if free < wanted // 8 else "warning"
    summary = f"{folder} has {size(free)} free, and a build there needs {size(wanted)} or more."
    fix = Fix("Free some space, or put the build directory on a larger disk (--build-dir).")
    return finding("resources.disk-full", summary, severity=severity, subject=str(folder), fix=fix)


CHECKS = (Check("resources.memory", check_memory), Check("resources.disk", check_disk))
