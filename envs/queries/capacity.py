"""How much memory, how many cores and how much disk a build may really use."""

import glob
import math
import posixpath
import re
from collections.abc import Iterator

from envs.runners.base import Runner

GIB = 1 << 30
NEAREST_EXISTING = """
case $1 in /*) path=$1 ;; *) path=./$1 ;; esac
while [ ! -e "${path:=/}" ] && [ ! -L "$path" ] && [ "$path" != . ]; do path=${path%/*}; done
"""
"""Shell code that sets $path to "$1", or to the closest directory above it that exists."""
_CGROUPS = "/sys/fs/cgroup"


def available_memory(runner: Runner) -> int:
    """The least of free memory, the cgroup limits and Slurm's allocation, in bytes."""
    meminfo = runner.read_text("/proc/meminfo") or ""
    limits = [int(kib) << 10 for kib in re.findall(r"(?:MemAvailable|MemTotal): +(\d+)", meminfo)]
    files = _cgroup_files(runner, "memory", ("memory.max", "memory.high", "memory.limit_in_bytes"))
    limits += [int(text) for _, text in files if text.isdigit()]
    slurm = _number(runner, "SLURM_MEM_PER_NODE")
    slurm = slurm or _number(runner, "SLURM_MEM_PER_CPU") * _slurm_cores(runner)
    return min([*limits, *([slurm << 20] if slurm else [])], default=0)


def available_cores(runner: Runner) -> int:
    """The least of the CPU affinity, each enclosing cgroup's quota, and Slurm's allocation."""
    status = runner.read_text("/proc/self/status") or ""
    mask = re.search(r"Cpus_allowed:\s+([0-9a-f,]+)", status)
    limits = [int(mask[1].replace(",", ""), 16).bit_count() if mask else 1]
    for path, text in _cgroup_files(runner, "cpu", ("cpu.max", "cpu.cfs_quota_us")):
        quota, _, period = text.partition(" ")
        if quota.isdigit():
            period = period or runner.read_text(path.replace("quota", "period")) or "100000"
            limits.append(math.ceil(int(quota) / int(period)))
    return min(filter(None, [*limits, _slurm_cores(runner)]), default=1)


def free_bytes(runner: Runner, path: str) -> int | None:
    """Free space where `path` is, or would be made."""
    script = NEAREST_EXISTING + 'stat -f -c "%a %S %b" -- "$path"'
    fields = runner.shell(script, path).stdout.split()
    if len(fields) != 3 or not all(map(str.isdigit, fields)) or fields[2] == "0":
        return None  # some file systems report no size at all
    return int(fields[0]) * int(fields[1])


def size(byte_count: int) -> str:
    return f"{byte_count / GIB:.1f} GB" if byte_count >= GIB else f"{byte_count >> 20} MB"


def _number(runner: Runner, variable: str) -> int:
    value = runner.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0


def _slurm_cores(runner: Runner) -> int:
    return _number(runner, "SLURM_CPUS_PER_TASK") or _number(runner, "SLURM_CPUS_ON_NODE")


def _cgroup_files(
    runner: Runner, controller: str, names: tuple[str, ...]
) -> Iterator[tuple[str, str]]:
    """The named files of this process's cgroup and its ancestors, under cgroup v1 or v2."""
    folders = []
    for line in (runner.read_text("/proc/self/cgroup") or "").splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and controller not in controllers.split(","):
            continue
        mount = f"{_CGROUPS}/{controller}" if controllers else _CGROUPS
        parts = [part for part in group.split("/") if part not in ("", "..")]
        folders += [posixpath.join(mount, *parts[:depth]) for depth in range(len(parts) + 1)]
    patterns = (f"{glob.escape(folder)}/{name}" for folder in folders for name in names)
    for path in runner.glob(*patterns):
        yield path, (runner.read_text(path) or "").strip()
