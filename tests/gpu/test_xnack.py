import pytest

from tests.support.commands import doctor_json
from tests.support.machines import (
    NODES,
    OTHER_CAPABILITIES,
    Machine,
    apply_variables,
    faults,
    only,
    rocminfo_text,
)

REFUSED = [("xnack.disabled", "")]


@pytest.mark.parametrize(
    ("targets", "noretry", "asked", "mode"),
    [
        ("gfx90a", -1, None, "off"),
        ("gfx90a", 0, None, "on"),
        ("gfx90a", 0, "0", "off"),
        ("gfx942", 1, "1", "on"),
        ("gfx908", -1, "1", "off"),
        ("gfx908", 0, "1", "on"),
        ("gfx906", 0, None, "on"),
        ("gfx902", -1, None, "on"),
        ("gfx902", 1, "1", "off"),
        ("gfx1010", 0, "1", "off"),
        ("gfx1100", -1, "1", "off"),
        ("gfx803", 0, "1", "off"),
        ("gfx942 gfx803", -1, "1", "on"),
        ("gfx942 gfx908", -1, "1", "off"),
        ("gfx942 gfx902", -1, None, "off"),
        ("gfx942 gfx1030", 0, "1", "off"),
        ("gfx1310", -1, "1", "unknown"),
    ],
)
def test_mode_follows_the_driver(tmp_path, monkeypatch, targets, noretry, asked, mode):
    if asked:
        monkeypatch.setenv("HSA_XNACK", asked)
    report = Machine(tmp_path, *targets.split(), noretry=noretry).report()
    assert report.facts["xnack"]["mode"] == mode
    assert faults(report) == (REFUSED if (asked, mode) == ("1", "off") else [])


@pytest.fixture
def _asked_for(monkeypatch):
    monkeypatch.setenv("HSA_XNACK", "1")


@pytest.mark.usefixtures("_asked_for")
class TestWhenAskedFor:
    def test_hiding_the_incapable_gpu_does_not_help_but_a_cgroup_does(self, tmp_path, monkeypatch):
        monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "0")
        machine = Machine(tmp_path, "gfx942", "gfx1030")
        refusal = only(machine.report(), "xnack.disabled")
        assert "gfx1030" in refusal.summary
        assert "cgroup" in refusal.fix.text
        assert machine.deny(f"{NODES}/2/properties").report().facts["xnack"]["mode"] == "on"

    def test_kernel_without_svm_refuses_unless_amds_driver_brings_it(self, tmp_path):
        machine = Machine(tmp_path, "gfx942")
        config = "CONFIG_DEVICE_PRIVATE=y\n# CONFIG_HSA_AMD_SVM is not set"
        report = machine.write("boot/config-6.8.0-45-generic", config).report()
        assert "CONFIG_HSA_AMD_SVM" in only(report, "xnack.disabled").summary
        assert faults(machine.write("sys/module/amdgpu/version", "6.10.5").report()) == []

    def test_config_of_another_kernel_is_ignored(self, tmp_path):
        machine = Machine(tmp_path, "gfx942").write("boot/config-4.18.0", "CONFIG_X86=y")
        assert machine.report().facts["xnack"]["mode"] == "on"

    def test_driver_without_shared_memory_refuses(self, tmp_path):
        assert (
            faults(Machine(tmp_path, "gfx942", capability=OTHER_CAPABILITIES).report()) == REFUSED
        )

    def test_noretry_comes_from_the_command_line_or_is_unknown(self, tmp_path):
        machine = Machine(tmp_path, "gfx908").remove("sys/module/amdgpu/parameters/noretry")
        assert machine.report().facts["xnack"]["mode"] == "unknown"
        machine.write("proc/cmdline", "ro amdgpu.noretry=0")
        assert machine.report().facts["xnack"]["mode"] == "on"

    def test_rocminfo_wins_only_if_it_ran_under_the_same_request(self, tmp_path):
        machine = Machine(tmp_path, "gfx942").write("rocminfo.txt", rocminfo_text("gfx942:xnack-"))
        assert machine.report().facts["xnack"]["mode"] == "on"
        machine.write("capture.json", '{"capture": 1, "variables": {"HSA_XNACK": "1"}}')
        assert faults(machine.report()) == REFUSED

    def test_power_management_hang_and_its_workaround(self, tmp_path):
        machine = Machine(tmp_path, "gfx90a")
        assert only(machine.report(), "gpu.hang").severity == "info"
        hang = only(machine.write("sys/module/amdgpu/version", "5.18.13").report(), "gpu.hang")
        assert hang.severity == "warning"
        machine.write("proc/cmdline", hang.fix.text.removesuffix("."))
        assert machine.report().findings == ()


def test_only_1_and_0_count(tmp_path, monkeypatch):
    monkeypatch.setenv("HSA_XNACK", "true")
    machine = Machine(tmp_path, "gfx942")
    report = machine.report()
    assert (report.facts["xnack"]["mode"], faults(report)) == (
        "off",
        [("xnack.disabled", "HSA_XNACK")],
    )
    apply_variables(monkeypatch, report.findings[0].fix)
    assert machine.report().facts["xnack"]["mode"] == "on"


@pytest.mark.parametrize(("noretry", "target"), [(-1, "gfx942:xnack+"), (0, "gfx942:xnack-")])
def test_target_for_the_other_mode_and_its_fix(tmp_path, monkeypatch, noretry, target):
    machine = Machine(tmp_path, "gfx942", noretry=noretry)
    report = machine.report(gpu_targets=target)
    assert faults(report) == [("xnack.mismatch", target)]
    apply_variables(monkeypatch, report.findings[0].fix)
    assert machine.report(gpu_targets=target).findings == ()


def test_no_variable_is_advised_where_it_would_be_refused(tmp_path):
    fix = only(
        Machine(tmp_path, "gfx908").report(gpu_targets="gfx908:xnack+"), "xnack.mismatch"
    ).fix
    assert not fix.variables
    assert "noretry=0" in fix.text


@pytest.mark.parametrize("targets", ["gfx942", "gfx942:xnack+,gfx942:xnack-", "gfx9-4-generic"])
def test_targets_that_load(tmp_path, targets):
    machine = Machine(tmp_path, "gfx942", "gfx1036")
    assert machine.report(gpu_targets=targets, require_gpu=True).findings == ()


def test_building_for_another_machine_is_fine_unless_a_gpu_is_required(tmp_path):
    machine = Machine(tmp_path, "gfx942")
    assert faults(machine.report(gpu_targets="gfx1100")) == []
    report = machine.report(gpu_targets="gfx1100", require_gpu=True)
    assert faults(report, "error") == [("targets.no-code-object", "gfx942")]


def test_setenv_sets_and_unsets_a_variable_of_a_saved_machine(tmp_path):
    Machine(tmp_path, "gfx942")
    flags = ("--sysroot", tmp_path, "--setenv")
    assert doctor_json(*flags, "HSA_XNACK=1").json["facts"]["xnack"]["mode"] == "on"
    unset = doctor_json(*flags, "HSA_XNACK", env={"HSA_XNACK": "1"})
    assert unset.json["facts"]["xnack"]["mode"] == "off"
