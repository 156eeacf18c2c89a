"""What the newest MIOpen needs beyond its CMake lookups: a recent compiler, and its sibling CK."""

import shutil

import pytest

HIPCONV = "MIOPEN_USE_HIPCONV"
WITH_HIPCONV = f'option({HIPCONV} "" ON)'
CK_HEADER = "include/ck/tensor_operation/gpu/device/impl/conv.hpp"


def test_hipconv_is_turned_off_for_an_old_compiler(check, write):
    source = write(WITH_HIPCONV)
    found = check("rocm.source-options", "--source", source).finding("rocm.too-old")
    assert (found["subject"], found["severity"]) == (HIPCONV, "error")
    assert "--rocm-version 10.1" in found["fix"]["text"]
    assert found["fix"]["without"] == {HIPCONV: "OFF"}
    cured = check("rocm.source-options", "--source", source, defines=found["fix"]["without"])
    assert cured.ids() == []
    assert check("rocm.source-options", "--source", write("", folder="older")).ids() == []


def test_hipconv_stays_on_if_it_is_asked_for(check, write):
    ran = check("rocm.source-options", "--source", write(WITH_HIPCONV), defines={HIPCONV: "ON"})
    found = ran.finding("rocm.too-old")
    assert (found["severity"], found["fix"]["without"]) == ("warning", {})


def test_the_release_is_rocm_s_own_and_not_hip_s(check, write, layer):
    (layer.root / "usr/.info").mkdir()
    (layer.root / "usr/.info/version").write_text("10.1.0-3\n")
    ran = check("rocm.source", "--source", write(WITH_HIPCONV), root=layer.root)
    assert ran.ids() == []
    assert ran.check("rocm.source-age")["reason"] == "written for ROCm 10.1"


@pytest.fixture
def ck_check(check, write, tmp_path):
    """A monorepo, and an installed CK that starts as a copy of the one in it."""
    miopen = write({"": "", "requirements.txt": "../composablekernel\n"}, folder="projects/miopen")
    sibling = write({"": "", CK_HEADER: "//"}, "composable_kernel", "projects/composablekernel")
    shutil.copytree(sibling / "include", tmp_path / "prefix/include")
    (tmp_path / "prefix/lib/cmake/composable_kernel").mkdir(parents=True)

    def run(**defines):
        defines["CMAKE_PREFIX_PATH"] = tmp_path / "prefix"
        where = ("--source", miopen, "--mount", tmp_path / "prefix")
        return check("dependency.sibling-ck", *where, defines=defines)

    return run


def test_a_ck_other_than_the_sibling_gets_a_warning(ck_check, tmp_path):
    assert ck_check().check("dependency.sibling-ck")["status"] == "passed"
    (tmp_path / "prefix" / CK_HEADER).write_text("// of another release")
    found = ck_check().finding("dependency.version")
    assert (found["subject"], found["severity"]) == ("composable_kernel", "warning")
    assert ck_check(MIOPEN_BUILD_CK="ON").ids() == []
    assert ck_check(MIOPEN_USE_COMPOSABLEKERNEL="OFF").ids() == []


def test_a_sparse_checkout_cannot_vouch_for_the_installed_ck(ck_check, tmp_path):
    shutil.rmtree(tmp_path / "projects/composablekernel")
    assert ck_check().ids() == ["dependency.version"]
