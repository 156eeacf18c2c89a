"""Leaving out the clang-tidy targets that CK makes for each source."""

import subprocess

import pytest

from doctor.cmake.trial import WITHOUT_TIDY
from doctor.core.probe import SOURCES
from tests.support.cells import write

LISTS = """
cmake_minimum_required(VERSION 3.18)
project(tidied NONE)
add_custom_target(tidy ${ALWAYS})
add_custom_target(other ALL COMMAND ${CMAKE_COMMAND} -E echo "other ran" VERBATIM)
add_custom_target(tidy-target-other-a_cpp COMMAND ${CMAKE_COMMAND} -E echo "tidy ran" VERBATIM)
add_dependencies(tidy-target-other-a_cpp other)
add_dependencies(tidy tidy-target-other-a_cpp)
"""


@pytest.fixture
def build(tmp_path):
    def run(target, *options):
        hook = f"-DCMAKE_PROJECT_INCLUDE={SOURCES / WITHOUT_TIDY}"
        source = write(tmp_path, {"CMakeLists.txt": LISTS})
        subprocess.run(["cmake", "-GNinja", "-Bbuild", hook, *options], cwd=source, check=True)
        return subprocess.run(
            ["ninja", "-Cbuild", target], cwd=source, capture_output=True, text=True
        )

    return run


def test_they_are_left_out_and_a_target_that_needs_them_does_not_pass(build, tmp_path):
    assert "other ran" in build("all").stdout
    assert "a_cpp" not in (tmp_path / "build/build.ninja").read_text()
    refused = build("tidy")
    assert refused.returncode
    assert "-D ROCM_CI_KEEP_TIDY=ON" in refused.stdout
    assert "tidy ran" in build("tidy", "-DROCM_CI_KEEP_TIDY=ON").stdout


def test_they_stay_if_the_default_build_needs_them(build):
    assert "tidy ran" in build("all", "-DALWAYS=ALL").stdout
