"""Limits are read from a saved /proc and /sys, since a test cannot choose its cgroup version."""

import pytest

from envs.queries.capacity import GIB, available_cores, available_memory
from envs.runners.sysroot import SysrootRunner
from tests.support.commands import doctor_json

MACHINE = {
    "proc/meminfo": f"MemTotal: {128 << 20} kB\nMemAvailable: {100 << 20} kB\n",
    "proc/self/status": "Cpus_allowed:\tffffffff,ffffffff\n",
}
V2 = {
    "proc/self/cgroup": "0::/job/step\n",
    "sys/fs/cgroup/job/memory.max": f"{8 * GIB}\n",
    "sys/fs/cgroup/job/cpu.max": "250000 100000\n",
    "sys/fs/cgroup/job/step/memory.max": "max\n",
    "sys/fs/cgroup/job/step/cpu.max": "max 100000\n",
}
V1 = {
    "proc/self/cgroup": "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{4 * GIB}\n",
    "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "100000\n",
    "sys/fs/cgroup/cpu/cpu.cfs_period_us": "50000\n",
}


@pytest.mark.parametrize(
    ("files", "cores", "memory"), [({}, 64, 100 * GIB), (V2, 3, 8 * GIB), (V1, 2, 4 * GIB)]
)
def test_the_tightest_limit_counts(files, cores, memory, tmp_path):
    for name, text in (MACHINE | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "sys").mkdir(exist_ok=True)
    with SysrootRunner(tmp_path) as runner:
        assert (available_cores(runner), available_memory(runner)) == (cores, memory)


def test_a_slurm_grant_too_small_for_one_compile_is_an_error():
    ran = doctor_json("--only", "resources.memory", env={"SLURM_MEM_PER_NODE": "512"})
    assert ran.ids("error") == ["resources.oom"]
    assert ran.json["facts"]["resources"]["jobs"] == 1


def test_too_many_jobs_for_the_memory_are_lowered_by_the_fix():
    asked = {"SLURM_MEM_PER_NODE": "2100", "CMAKE_BUILD_PARALLEL_LEVEL": "64"}
    found = doctor_json("--only", "resources.memory", env=asked).finding("resources.oom")
    assert found["severity"] == "warning"
    assert (
        doctor_json("--only", "resources.memory", env=asked | found["fix"]["variables"]).ids() == []
    )


def test_lowering_the_jobs_keeps_the_other_flags_of_make():
    asked = {"SLURM_MEM_PER_NODE": "2100", "MAKEFLAGS": "-k -j 64 V=1"}
    ran = doctor_json(
        "--only", "resources.memory", env=asked | {"CMAKE_BUILD_PARALLEL_LEVEL": None}
    )
    assert ran.finding("resources.oom")["fix"]["variables"] == {"MAKEFLAGS": "-k -j1 V=1"}
