"""Real builds for two targets, in which host code is compiled once."""

import subprocess
from pathlib import Path

import pytest

from doctor.binary.contents import held_targets
from tests.support.cells import KERNEL, Workshop, log_of, write

LISTS = """
cmake_minimum_required(VERSION 3.18)
project(shared CXX)
find_package(hip REQUIRED)
string(SUBSTRING "${GPU_TARGETS}" 3 2 FAMILY)
configure_file(family.h.in family.h)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(all_of_it SHARED ${sources})
target_include_directories(all_of_it PRIVATE ${PROJECT_BINARY_DIR})
target_compile_options(all_of_it PRIVATE -Wall -Werror)
target_link_libraries(all_of_it PRIVATE hip::device)
set_source_files_properties(defined.cpp PROPERTIES COMPILE_DEFINITIONS FAMILY=${FAMILY})
set_source_files_properties(folder.cpp PROPERTIES COMPILE_DEFINITIONS AT="${PROJECT_BINARY_DIR}")
add_library(plain STATIC plain/plain.cpp)
"""
HEALTHY = {
    "kernel.cpp": KERNEL,
    "host.cpp": '#include "host.h"\nconst char* host() { return __FILE__; }\n',
    "host.h": "",
    "runtime.cpp": "#include <hip/hip_runtime.h>\nint count(int* n) { return hipInit(*n); }",
    "plain/plain.cpp": "int plain() { return 1; }\n",
    "both_sides.cpp": "__attribute__((host, device)) inline int both() { return 1; }\n",
    "variable.cpp": "__attribute__((device)) int variable = 1;\n",
    "generated.cpp": '#include "family.h"\nconst char* family() { return FAMILY; }\n',
    "family.h.in": '#define FAMILY "family @FAMILY@"\n',
    "folder.cpp": 'const char* folder() { return "built in " AT; }\n',
}
# Each compiles for the host and for gfx90a, and not for gfx1100.
BROKEN_ON_GFX1100 = {
    "directive.cpp": "#ifdef __gfx1100__\n#error not here\n#endif\n",
    "branch.cpp": "#ifdef __gfx1100__\nint branch = undeclared;\n#endif\n",
    "wavefront.cpp": 'static_assert(__AMDGCN_WAVEFRONT_SIZE == 64, "");\n',
    "warp.cpp": '#include <hip/hip_runtime.h>\nstatic_assert(warpSize == 64, "");\n',
    "defined.cpp": 'static_assert(FAMILY != 11, "");\n',
    "function.cpp": '__attribute__((used, device)) void f() { asm("v_mac_f32 v0, v1, v2"); }\n',
}


@pytest.fixture(scope="module")
def workshop(tmp_path_factory):
    workshop = Workshop(tmp_path_factory.mktemp("sharing"))
    workshop.source = write(workshop.folder / "shared", {"CMakeLists.txt": LISTS, **HEALTHY})
    workshop.flags = ("--source", workshop.source, "--gpu-targets=gfx90a,gfx1100", "--depth=full")
    ran = workshop.run(*workshop.flags, "--compiler-cache=none", "-j2")
    assert ran.code == 0, ran.out
    workshop.first = workshop.cells
    workshop.libraries = [Path(c["build_dir"], "liball_of_it.so") for c in workshop.first]
    return workshop


def test_host_code_is_compiled_once_and_the_rest_for_each_target(workshop):
    assert sum(cell["shared_objects"] for cell in workshop.first) == 4
    for cell, library in zip(workshop.first, workshop.libraries, strict=True):
        assert held_targets(library) == {cell["target"]}
        assert f"family {cell['target'][3:5]}".encode() in library.read_bytes()
        symbols = subprocess.run(["nm", "-DC", library], capture_output=True, text=True).stdout
        assert f"built in {cell['build_dir']}".encode() in library.read_bytes()
        assert "U __hip_fatbin" not in symbols
        assert "T host()" in symbols
        assert "T count(int*)" in symbols


def test_a_break_on_one_target_or_in_a_shared_header_is_caught(workshop):
    flags = (*workshop.flags, "--compiler-cache=none", "-j2")
    write(workshop.source, BROKEN_ON_GFX1100)
    workshop.run(*flags)
    sound, broken = workshop.cells
    assert sound["status"] == "passed"
    failed = [line for line in log_of(broken).splitlines() if line.startswith("FAILED")]
    assert {Path(line.split()[-1]).stem for line in failed} == set(BROKEN_ON_GFX1100)

    for name in BROKEN_ON_GFX1100:
        (workshop.source / name).unlink()
    write(workshop.source, {"host.h": "int header = undeclared;\n"})
    workshop.run(*flags)
    assert [cell["status"] for cell in workshop.cells] == ["failed", "failed"]
    assert all(log_of(cell).count("undeclared identifier") == 1 for cell in workshop.cells)
    write(workshop.source, {"host.h": ""})


@pytest.mark.slow
def test_a_flag_turns_sharing_off(workshop):
    assert workshop.run(*workshop.flags, "--no-sharing").code == 0
    assert [cell["shared_objects"] for cell in workshop.cells] == [0, 0]


@pytest.mark.slow
def test_separate_runs_of_clang_share_through_the_compiler_cache(workshop):
    for target in ("gfx90a", "gfx1100"):
        flags = ("--source", workshop.source, "--gpu-targets", target, "--depth=full")
        cell = workshop.one(*flags)
    # Of the compiles that can hit, only plain.cpp would without sharing.
    assert cell["cache_hit_rate"] > 1 / 3


@pytest.mark.slow
def test_a_remembered_scan_does_not_hide_a_later_break_on_the_device_side(tmp_path):
    workshop = Workshop(tmp_path)
    lists = LISTS.partition("set_source")[0]
    lists += "target_include_directories(all_of_it PRIVATE first second)\n"
    on_device = '#ifdef __gfx90a__\n#include "device.h"\n#endif\nint host() { return 1; }\n'
    files = {"CMakeLists.txt": lists, "family.h.in": "", "host.cpp": on_device, "k.cpp": KERNEL}
    source = write(tmp_path / "a checkout", {**files, "second/device.h": "", "first/keep.h": ""})
    flags = ("--source", source, "--gpu-targets=gfx90a", "--depth=full", "--fresh")
    for header in ("second/device.h", "first/device.h"):
        write(source, {"second/device.h": ""})
        workshop.one(*flags)
        assert any((workshop.cache / "scans").iterdir())
        write(source, {header: "#error broken\n"})
        workshop.one(*flags, status="failed")


@pytest.mark.slow
def test_a_warning_that_only_the_device_side_gives_fails_under_werror(tmp_path):
    workshop = Workshop(tmp_path)
    files = {"CMakeLists.txt": LISTS.partition("set_source")[0], "family.h.in": ""}
    # The first source is checked in any case, for the platform's headers.
    files |= {"a.cpp": "", "z.cpp": "__attribute__((force_align_arg_pointer)) void z() {}\n"}
    source = write(workshop.folder / "warned", files)
    flags = ("--source", source, "--gpu-targets=gfx90a", "--depth=full", "-j1")
    cell = workshop.one(*flags, status="failed")
    assert "unknown attribute 'force_align_arg_pointer'" in log_of(cell)
