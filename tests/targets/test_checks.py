import re

import pytest

from doctor.targets.gpu_table import processors
from envs.runners.bubblewrap import RootfsRunner
from tests.support.commands import ROOT, doctor_json
from tests.support.layers import base_root
from tests.support.machines import Machine, faults, only

OLD_CK = 'set(AMDGPU_TARGETS "${GPU_TARGETS}" CACHE STRING " " FORCE)\nif(INSTANCES_ONLY)\nendif()'
NEW_CK = """
if(GPU_ARCHS)
endif()
set(CK_UNSUPPORTED_GPU_TARGETS "gfx900;gfx906")
if(${hip_VERSION_FLAT} GREATER_EQUAL 500100000)
  set(CK_GPU_TARGETS "")
endif()
"""
HEADER = """
#if defined(__gfx90a__) || \\
    defined(__gfx942__)
#define __matrix__
#endif
#if defined(__gfx1010__)
#define __early__
#endif
#if defined(__matrix__) || defined(__GFX11__)
#define CK_BUFFER_RESOURCE_3RD_DWORD 1
#endif
"""


@pytest.fixture
def no_gpu(tmp_path):
    return Machine(tmp_path / "machine")


def ck_tree(folder, body, header=""):
    (folder / "ck/include/ck").mkdir(parents=True)
    (folder / "ck/include/ck/ck.hpp").write_text(header)
    start = "cmake_minimum_required(VERSION 3.14)\nproject(composable_kernel LANGUAGES CXX)\n"
    (folder / "ck/CMakeLists.txt").write_text(f"{start}find_package(hip REQUIRED)\n{body}\n")
    return folder / "ck"


def test_no_gpu_and_no_target(no_gpu, monkeypatch):
    assert faults(no_gpu.report(), "warning") == [("targets.autodetect", "")]
    assert faults(no_gpu.report(gpu_targets="native"), "error") == [("targets.autodetect", "")]
    assert faults(no_gpu.report(gpu_targets="MI210, RX 7900 XTX")) == []
    assert faults(no_gpu.report(defines={"CMAKE_HIP_ARCHITECTURES": "gfx90a"})) == []
    monkeypatch.setenv("CXXFLAGS", "-O2 --offload-arch=gfx90a")
    assert faults(no_gpu.report()) == []


def test_a_gpu_stands_in_for_a_target(tmp_path):
    report = Machine(tmp_path, "gfx90a", "gfx90a").report(gpu_targets="native")
    assert (report.findings, report.facts["targets"]) == ((), ["gfx90a"])


@pytest.mark.parametrize(
    "value", ["gfx90a gfx942", "GFX90A;gfx942", "gfx90a; gfx942", "MI210;gfx942", "gfx90a,gfx942,"]
)
def test_cmake_options_are_judged_raw_and_the_fix_cures(no_gpu, value):
    found = only(no_gpu.report(defines={"GPU_TARGETS": value}), "targets.malformed")
    assert (found.severity, found.fix.defines) == ("error", {"GPU_TARGETS": "gfx90a;gfx942"})
    assert faults(no_gpu.report(defines=found.fix.defines)) == []


def test_commas_suit_clang_but_not_ck(no_gpu):
    commas = {"GPU_TARGETS": "gfx90a,gfx942"}
    assert faults(no_gpu.report(project="miopen", defines=commas)) == []
    assert (
        only(no_gpu.report(project="ck", defines=commas), "targets.malformed").severity == "warning"
    )


def test_a_guess_is_never_put_into_the_build(no_gpu):
    fix = only(no_gpu.report(defines={"GPU_TARGETS": "gfx9oa"}), "targets.malformed").fix
    assert "gfx90a" in fix.text
    assert not fix.defines


def test_mixed_families_and_the_fix(no_gpu):
    mix = "gfx90a,gfx1100"
    found = only(no_gpu.report(project="ck", gpu_targets=mix), "targets.mixed-families")
    assert found.severity == "warning"
    assert faults(no_gpu.report(project="ck", gpu_targets=mix, defines=found.fix.defines)) == []
    assert faults(no_gpu.report(project="miopen", gpu_targets=mix)) == []


def test_mixed_families_are_no_fault_where_the_doctor_passes_them_on(no_gpu, tmp_path):
    source, mix = ck_tree(tmp_path, NEW_CK), "gfx90a;gfx1100"
    assert faults(no_gpu.report(source=source, gpu_targets=mix)) == []
    only(no_gpu.report(source=source, defines={"GPU_TARGETS": mix}), "targets.mixed-families")
    canary = ROOT / "ci/projects/canary"
    assert no_gpu.report(source=canary, gpu_targets=mix, only=("targets",)).findings == ()


def test_old_ck_is_not_told_to_use_gpu_archs(no_gpu, tmp_path):
    report = no_gpu.report(source=ck_tree(tmp_path, OLD_CK), gpu_targets="gfx90a,gfx942,gfx1100")
    fix = only(report, "targets.mixed-families").fix
    assert "-DGPU_TARGETS='gfx90a;gfx942' and -DGPU_TARGETS=gfx1100" in fix.text
    assert not fix.defines


@pytest.mark.parametrize(
    ("body", "option"),
    [(OLD_CK, "GPU_ARCHS"), (OLD_CK, "AMDGPU_TARGETS"), (NEW_CK, "AMDGPU_TARGETS")],
    ids=["before GPU_ARCHS", "overwritten", "no longer read"],
)
def test_option_that_this_ck_ignores(no_gpu, tmp_path, body, option):
    source, defines = ck_tree(tmp_path, body), {option: "gfx90a"}
    report = no_gpu.report(source=source, defines=defines)
    assert faults(report) == [("targets.autodetect", option)]
    assert (
        faults(no_gpu.report(source=source, defines=defines | report.findings[0].fix.defines)) == []
    )


def test_instances_only_defeats_gpu_targets(no_gpu, tmp_path):
    defines = {"GPU_TARGETS": "gfx90a", "INSTANCES_ONLY": "OFF"}
    report = no_gpu.report(source=ck_tree(tmp_path, OLD_CK), defines=defines)
    assert faults(report) == [("targets.mixed-families", "INSTANCES_ONLY")]


def test_the_tree_says_which_gpus_it_supports(no_gpu, tmp_path):
    source = ck_tree(tmp_path, NEW_CK, HEADER)
    listed = {"GPU_ARCHS": "gfx906;gfx90a;gfx942:xnack+;gfx1010;gfx1102;gfx1201"}
    subjects = [subject for _, subject in faults(no_gpu.report(source=source, defines=listed))]
    assert subjects == ["ck:gfx906", "ck:gfx1010", "ck:gfx1201"]
    assert no_gpu.report(source=source, gpu_targets="gfx906").errors


def ask(*args, environment="debian-13", **how):
    ran = doctor_json("--rootfs", base_root(environment), "--only", "targets", *args, **how)
    return ran, [(found["id"], found["subject"]) for found in ran.findings()]


def test_real_compiler_takes_good_targets():
    ran, found = ask("--gpu-targets", "MI210:xnack+ gfx90a:xnack- gfx1100")
    assert (found, ran.check("targets.compiler")["status"]) == ([], "passed")


def test_real_compiler_refuses_all_newer_gpus_at_once():
    ran, found = ask("--gpu-targets", "gfx950,gfx90a,gfx9999")
    assert found == [("targets.unsupported", "gfx950"), ("targets.unsupported", "gfx9999")]
    assert "invalid target ID" in ran.findings()[0]["evidence"][0]["text"]
    assert "clang 20" in ran.findings()[0]["fix"]["text"]


def test_the_compiler_overrules_the_table():
    assert "gfx703" not in processors()
    ran, found = ask("--gpu-targets", "gfx703,gfx709")
    assert ran.json["facts"]["targets"] == ["gfx703"]
    assert found == [("targets.unsupported", "gfx709")]


def test_feature_stated_for_only_one_entry():
    assert ask("--gpu-targets", "gfx90a,gfx90a:xnack+")[1] == [("targets.malformed", "gfx90a")]


def test_ck_with_no_default_list_builds_nothing(tmp_path):
    assert ask("--source", ck_tree(tmp_path, NEW_CK))[0].ids("error") == ["targets.autodetect"]


@pytest.mark.slow
def test_generic_target_needs_code_object_6():
    asked = ("--gpu-targets", "gfx11-generic")
    ran, _ = ask(*asked, environment="debian-sid", env={"CXXFLAGS": "-mcode-object-version=5"})
    assert "-mcode-object-version=6" in ran.finding("targets.unsupported")["fix"]["text"]
    cured = {"CXXFLAGS": "-mcode-object-version=6"}
    assert ask(*asked, environment="debian-sid", env=cured)[1] == []


@pytest.mark.parametrize(
    "environment", ["debian-13", pytest.param("debian-sid", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("feature", ["", "xnack", "sramecc"])
def test_table_agrees_with_clang(environment, feature):
    settled = [p for p in processors().values() if p.xnack != "unknown" and not p.retired]
    flags = [f"--offload-arch={p.name}{f':{feature}+' if feature else ''}" for p in settled]
    with RootfsRunner(base_root(environment)) as runner:
        clang = runner.glob("/usr/bin/clang++-[0-9]*")[-1]
        bare = ["-x", "hip", "-nogpulib", "-nogpuinc", "-ccc-print-phases", "-c", "/dev/null"]
        output = runner.run([clang, *bare, *flags]).output
    version = int(clang.rpartition("-")[2])
    expected = {p.name for p in settled if p.clang > version or feature not in ("", *p.features)}
    assert set(re.findall(r"invalid target ID '([^':]*)", output)) == expected


def test_a_limit_that_ck_has_commented_out_does_not_count(no_gpu, tmp_path):
    source = ck_tree(tmp_path, '# set(CK_UNSUPPORTED_GPU_TARGETS "gfx90a")')
    assert faults(no_gpu.report(source=source, gpu_targets="gfx90a")) == []
