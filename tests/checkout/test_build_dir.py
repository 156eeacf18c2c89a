"""Build folders that the real CMake configured, and that then went stale."""

import shutil
import subprocess

import pytest

from tests.support.commands import doctor_json
from tests.support.layers import base_root

ONLY = "cmake.build-dir,cmake.cached-probes"
PROJECT = """
    include(CheckCXXCompilerFlag)
    check_cxx_compiler_flag("-x hip --offload-arch=gfx90a" HAS_TARGET)
    check_cxx_compiler_flag("-fno-such-flag" HAS_NONSENSE)
    find_package(ROCM REQUIRED)
    include(ROCMCheckTargetIds)
    rocm_check_target_ids(SUPPORTED TARGETS gfx908 gfx9999)
    find_package(hip REQUIRED)
    option(USE_MLIR "" ON)
    if(USE_MLIR)
      find_package(rocMLIR REQUIRED)
    endif()
"""
OPTIONS = {"USE_MLIR": "OFF", "GPU_TARGETS": "gfx1030"}


@pytest.fixture
def source(write):
    return write(PROJECT, name="any")


@pytest.fixture
def ask(check, source, tmp_path):
    def run(*arguments, only=ONLY, source=source, build="build"):
        return check(only, "--source", source, "--build-dir", tmp_path / build, *arguments)

    return run


def entries(ran):
    return [item["text"].partition("=")[0] for item in ran.finding("cmake.stale-cache")["evidence"]]


@pytest.mark.slow
def test_a_folder_is_stale_only_for_a_build_that_differs(ask, configure, source, write, tmp_path):
    assert ask().check("cmake.build-dir")["status"] == "skipped"
    assert configure(source, OPTIONS).ok
    # The folder remembers USE_MLIR=OFF, so rocMLIR is not missed.
    assert ask("--gpu-targets", "gfx1030", only=f"{ONLY},dependency.packages").ids() == []
    assert entries(ask(source=write(PROJECT, folder="other"))) == ["CMAKE_HOME_DIRECTORY"]
    assert entries(ask("--cxx", "g++", only="cmake.build-dir")) == ["CMAKE_CXX_COMPILER"]
    assert entries(ask("-DCMAKE_GENERATOR=Unix Makefiles")) == ["CMAKE_GENERATOR"]
    shutil.copytree(tmp_path / "build", tmp_path / "moved")
    assert entries(ask(build="moved")) == ["CMAKE_CACHEFILE_DIR"]


@pytest.mark.slow
def test_a_flag_probe_that_failed_for_want_of_a_temp_folder(ask, configure, source, tmp_path):
    assert configure(source, OPTIONS, variables={"TMPDIR": "/missing"}).ok
    ran = ask()
    assert entries(ran) == ["HAS_TARGET", "COMPILER_HAS_TARGET_ID_gfx908"]
    subprocess.run(ran.finding("cmake.stale-cache")["fix"]["commands"][0], shell=True, check=True)
    assert configure(source, OPTIONS).ok
    assert ask().ids() == []


@pytest.mark.parametrize(
    ("remembered", "arguments", "stale"),
    [
        ("GPU_TARGETS:STRING=gfx1100", (), True),
        ("GPU_TARGETS:STRING=gfx1030", ("--gpu-targets", "gfx1100"), True),
        ("GPU_TARGETS:STRING=gfx1030", ("-DGPU_ARCHS=gfx90a;gfx1100",), True),
        ("GPU_ARCHS:STRING=gfx90a", ("-DGPU_TARGETS=gfx1030",), True),
        ("GPU_TARGETS:STRING=gfx1030", (), False),
        ("GPU_TARGETS:STRING=gfx1030", ("--gpu-targets", "GFX1030"), False),
    ],
)
def test_targets_that_the_cache_holds_on_to(write, remembered, arguments, stale):
    build = write({"CMakeCache.txt": f"GPU_BUILD_TARGETS:STRING=gfx1030\n{remembered}\n"})
    ran = doctor_json("--only", "cmake.build-dir", "--build-dir", build, *arguments)
    assert ran.ids() == ["cmake.stale-cache"] * stale


def test_a_folder_made_with_other_defaults_than_the_doctors_is_not_called_stale(check, write):
    cache = "CMAKE_GENERATOR:INTERNAL=Unix Makefiles\nCMAKE_CXX_COMPILER:FILEPATH=/usr/bin/hipcc"
    ran = check("cmake.build-dir", "--build-dir", write({"CMakeCache.txt": cache}))
    assert (ran.ids(), ran.ids("info")) == ([], ["cmake.stale-cache"])


def test_a_library_that_has_gone(write):
    build = write({"CMakeCache.txt": "//A comment\nSQLite3_LIBRARY:FILEPATH=/gone/libsqlite3.so\n"})
    assert entries(doctor_json("--only", "cmake.build-dir", "--build-dir", build)) == [
        "SQLite3_LIBRARY"
    ]


@pytest.mark.slow
def test_hip_really_keeps_the_first_target(check, configure, source, tmp_path):
    sid = base_root("debian-sid")
    clang = check("cxx.compiler", root=sid).json["facts"]["compiler"]["path"]
    for target, expected in (("gfx1030", []), ("gfx1100", ["cmake.stale-cache"])):
        defines = OPTIONS | {"GPU_TARGETS": target, "CMAKE_CXX_COMPILER": clang}
        assert configure(source, defines, root=sid).ok
        assert check(ONLY, "--build-dir", tmp_path / "build", root=sid).ids() == expected
