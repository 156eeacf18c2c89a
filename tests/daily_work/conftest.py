from types import SimpleNamespace

import pytest

from ci.cli import main
from tests.support.cells import Workshop, commit_all, write

_LISTS = """
cmake_minimum_required(VERSION 3.21)
set(CMAKE_C_COMPILER_FORCED ON)
project(plain C)
option(BUILD_TESTING "" OFF)
option(BUILD_BENCHMARKS "" OFF)
add_library(core STATIC core.c)
add_library(extra STATIC extra.c)
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(test)
endif()
if(BUILD_BENCHMARKS)
  add_executable(stopwatch test/pass.c)
endif()
include(more.cmake)
"""
_TESTS = """
foreach(name gemm conv scripted setup)
  add_executable(test_${name} pass.c)
  target_link_libraries(test_${name} core)
endforeach()
add_test(NAME gemm_fp16 COMMAND test_gemm)
add_test(NAME conv_fp16 COMMAND test_conv)
file(GENERATE OUTPUT start.cmake CONTENT
  "execute_process(COMMAND $<TARGET_FILE:test_scripted> COMMAND_ERROR_IS_FATAL ANY)")
add_test(NAME scripted COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_BINARY_DIR}/start.cmake)
add_test(NAME setup COMMAND test_setup)
set_tests_properties(setup PROPERTIES FIXTURES_SETUP data)
set_tests_properties(conv_fp16 PROPERTIES LABELS nightly FIXTURES_REQUIRED data)
"""
FILES = {
    "CMakeLists.txt": _LISTS,
    "more.cmake": "",
    "core.c": "int core(void) { return 0; }\n",
    "extra.c": "int extra(void) { return 0; }\n",
    "test/CMakeLists.txt": _TESTS,
    "test/pass.c": "int main(void) { return 0; }\n",
}


@pytest.fixture
def project(plain):
    """Two libraries, with tests and a benchmark that are off by default."""

    def configure(config, files=None):
        plain.reset(FILES | (files or {}), config)

    def branch():
        """Makes the present files the base, with rocm-ci.toml in the checkout."""
        (plain.folder / "rocm-ci.toml").rename(plain.source / "rocm-ci.toml")
        plain.base = f"--base={commit_all(plain.source)}"

    plain.configure, plain.branch = configure, branch
    plain.edit = lambda files: write(plain.source, files)
    plain.report = lambda name: (plain.out / name).read_text()
    configure("")
    # Much quicker than --fresh, which has the doctor examine the environment again.
    for file in plain.cache.glob("builds/*/work/*/build/**/*"):
        if file.is_file() and (file.suffix == ".o" or file.stat().st_mode & 0o100):
            file.unlink()
    return plain


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(
        "ci.cell.sandbox.gpu_access.usable_gpus", lambda _: [SimpleNamespace(target="gfx90a")]
    )


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr("ci.cell.sandbox.gpu_access.usable_gpus", lambda _: [])


@pytest.fixture
def refusal(project, capsys):
    """The message of a command that is refused before anything is built."""

    def refused(*flags):
        capsys.readouterr()
        assert main(["plan", "--source", str(project.source), *flags]) == 2
        return capsys.readouterr().err

    return refused


@pytest.fixture
def workshop(tmp_path):
    return Workshop(tmp_path)
