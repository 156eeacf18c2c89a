"""A running machine. The GPU is faked at the runner seam; programs and the shell are real."""

import pytest

from doctor.checks import gpu, xnack
from doctor.core.check import Context, Request
from doctor.engine import run_checks
from doctor.gpu import sysfs
from doctor.gpu.facts import machine_facts
from envs.runners.base import Mount, Runner
from envs.runners.bubblewrap import RootfsRunner
from envs.runners.host import HostRunner
from tests.support.layers import base_root
from tests.support.machines import Machine, faults, only, rocminfo_text


class HostWithGpus(HostRunner):
    def __init__(self, machine, rocminfo_script, **variables):
        machine.write("bin/rocminfo", f"#!/bin/sh\n{rocminfo_script}")
        (machine.root / "bin/rocminfo").chmod(0o755)
        super().__init__({"PATH": f"{machine.root}/bin:/usr/bin:/bin", **variables})
        self.root = str(machine.root)

    def glob(self, *patterns):
        found = super().glob(*(self.root + pattern for pattern in patterns))
        return [path.removeprefix(self.root) for path in found]

    def read_bytes(self, path, limit=-1):
        return super().read_bytes(self.root + path, limit)

    def can_read_and_write(self, path):
        return super().can_read_and_write(self.root + path)


def examine(runner, **request):
    with runner:
        context = Context(runner, Request(**request))
        return run_checks(context, (*gpu.CHECKS, *xnack.CHECKS)), machine_facts(context)


def printing(*isas):
    return f"cat <<'END'\n{rocminfo_text(*isas)}\nEND"


def test_rocminfo_reveals_a_refusal_that_sysfs_cannot(tmp_path):
    runner = HostWithGpus(Machine(tmp_path, "gfx942"), printing("gfx942:xnack-"), HSA_XNACK="1")
    report, facts = examine(runner)
    assert "SR-IOV" in only(report, "xnack.disabled").fix.text
    assert facts["gpus"][0]["name"] == "AMD Instinct"


def test_wsl_gpu_is_found_through_rocminfo_and_filtered_once(tmp_path):
    machine = Machine(tmp_path).write("dev/dxg")
    report, facts = examine(HostWithGpus(machine, printing("gfx1100"), ROCR_VISIBLE_DEVICES="1"))
    assert (report.findings, facts["gpus"][0]["usable"]) == ((), True)


@pytest.mark.parametrize(
    ("script", "cause"), [("echo broken; exit 1", "runtime.init-failed"), ("sleep 60", "gpu.hang")]
)
def test_rocminfo_that_fails_or_hangs(tmp_path, script, cause):
    deadline = 3 if cause == "gpu.hang" else 60
    report, _ = examine(HostWithGpus(Machine(tmp_path, "gfx942"), script), deadline=deadline)
    assert faults(report) == [(cause, "rocminfo")]


class HostWithReleases(HostWithGpus):
    """Only the rocminfo of the newest release works, and none is on PATH."""

    def __init__(self, machine, older, newest):
        super().__init__(machine, "")
        for root, script in ((older, "exit 1"), (newest, printing("gfx942"))):
            machine.write(f"{root}/bin/rocminfo", f"#!/bin/sh\n{script}")
            (machine.root / root / "bin/rocminfo").chmod(0o755)

    def which(self, program):
        return None

    def launch(self, argv, variables, cwd):
        return super().launch([self.root + argv[0], *argv[1:]], variables, cwd)


@pytest.mark.parametrize("newest", ["opt/rocm-10.0", "opt/rocm/core-7.14"])
def test_the_newest_rocminfo_under_opt_is_asked(tmp_path, newest):
    report, facts = examine(HostWithReleases(Machine(tmp_path, "gfx942"), "opt/rocm-7.2", newest))
    assert (faults(report), facts["gpus"][0]["name"]) == ([], "AMD Instinct")


class ShellOnly(RootfsRunner):
    read_bytes = Runner.read_bytes


def test_files_read_the_same_through_a_shell(tmp_path):
    Machine(tmp_path / "a b", "gfx942", "gfx90a")
    pattern = f"{tmp_path}/a b{sysfs.NODE_PROPERTIES}"
    with HostRunner() as host, ShellOnly(base_root(), mounts=[Mount(tmp_path)]) as inside:
        direct = sysfs.read_files(host, pattern)
        assert len(direct) == 3
        assert sysfs.read_files(inside, pattern, "/no/such/*") == direct
        assert sysfs.closed_files(inside, ["/dev/null", *direct]) == list(direct)
