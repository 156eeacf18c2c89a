"""--build-target, and the variant library."""

from pathlib import Path

import pytest

from tests.support.cells import cmake_cache, error_ids, tiny_project, write
from tests.support.outcomes import built_targets, first_error
from tests.support.standins import make_standin

_CPACK = """
set(CPACK_PACKAGE_CONTACT nobody)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_ALL devel profiler)
include(CPack)
"""


def test_only_the_named_target_is_built(project):
    project.edit({"extra.c": "#error not wanted\n"})
    cell = project.cell("--build-target=core", status="passed")
    assert built_targets(cell) == {"core"}
    assert cell["depth"] == "full"
    assert "--build-target core" in cell["reproduce"]


@pytest.mark.slow
def test_the_file_can_name_the_targets(project):
    project.configure('[run]\nbuild-target = "extra"', {"core.c": "#error not wanted\n"})
    project.cell(status="passed")
    project.cell("--build-target=extra, core", status="failed")


def test_tests_are_turned_on_for_a_test_and_benchmarks_stay_off(project):
    cell = project.cell("--build-target=test_gemm", status="passed")
    assert built_targets(cell) == {"core", "test_gemm"}
    assert cmake_cache(cell)["BUILD_BENCHMARKS"] == "OFF"
    assert "-DBUILD_TESTING=ON" in cell["reason"]


@pytest.mark.slow
def test_a_target_whose_name_gives_no_hint_is_found_too(project):
    assert built_targets(project.cell("--build-target=stopwatch", status="passed")) == {"stopwatch"}


@pytest.mark.slow
def test_an_option_that_the_user_turned_off_stays_off(project):
    cell = project.cell("--build-target=test_gemm", "-DBUILD_TESTING=OFF", status="blocked")
    assert error_ids(cell) == ["request.no-match"]


def test_a_wrong_name_gets_the_nearest_before_any_compile(project):
    cell = project.cell("--build-target=core,test_gem", status="blocked")
    assert "no target 'test_gem'. Nearest: test_gemm" in first_error(cell)["summary"]
    assert "build" not in cell["stage_seconds"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--build-target=-tclean"], "'-tclean' is not the name of a target"),
        (["--build-target= ,"], "is empty"),
        (["--build-target=core", "--artifacts=tar"], "do not go with --build-target"),
        (["-DGPU_ARCHS=gfx90a"], "--variant library"),
    ],
)
def test_bad_flags_are_refused(refusal, flags, message):
    assert message in refusal(*flags)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ck-old", "ck-recent"])
def test_the_library_variant_builds_and_installs_nothing_else(workshop, kind):
    source = make_standin(kind, workshop.folder / "ck")
    unwanted = ("profiler/src/profiler.cpp", "example/blocks.cpp", "test/blocks.cpp")
    write(source, dict.fromkeys(unwanted, "#error not wanted\n"))
    package_rules, profiler = source / "cmake/Package.cmake", source / "profiler/CMakeLists.txt"
    package_rules.write_text(package_rules.read_text() + _CPACK)
    own_component = "install(TARGETS ckProfiler COMPONENT profiler)"
    profiler.write_text(profiler.read_text().replace("install(TARGETS ckProfiler)", own_component))
    flags = ("--artifacts=deb", "-DCMAKE_INSTALL_DEFAULT_COMPONENT_NAME=devel")
    cell = workshop.one("--source", source, "--cell=ck/debian-13/gfx90a/library", *flags)
    assert list(Path(cell["build_dir"]).parent.glob("install/opt/rocm/lib/*.a"))
    (package,) = cell["artifacts"]
    assert package["file"].endswith("-devel.deb")
    assert package["proof"].endswith("nothing to load")
    assert cmake_cache(cell).get("GPU_ARCHS") == ("gfx90a" if kind == "ck-recent" else None)


@pytest.mark.slow
def test_a_named_target_needs_no_device_code(workshop):
    flags = ("--source", tiny_project(workshop.folder / "tiny"), "--gpu-targets=gfx90a")
    assert "no device code" in workshop.one(*flags, "--build-target=host")["reason"]
    assert not workshop.one(*flags, "--build-target=kernels")["reason"]
