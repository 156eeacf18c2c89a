"""Several targets of a library shaped like MIOpen, and configuring one shaped like CK."""

import tempfile
from pathlib import Path

from bench.cells import Project
from bench.measure import Figure
from tests.support.standins import make_standin

_TARGETS = "--gpu-targets=gfx90a,gfx942,gfx1030,gfx1100"
_PLAIN_BUILD = Path("/tmp/plain")
_HOST_SOURCES = 12
_GENERATED_SOURCES = 2500

# As in MIOpen, every source is compiled as HIP, and few hold device code.
_HOST_LISTS = """
cmake_minimum_required(VERSION 3.18)
project(solvers CXX)
set(CMAKE_CXX_STANDARD 17)
find_package(hip REQUIRED)
file(GLOB sources *.cpp)
add_library(solvers SHARED ${sources})
target_link_libraries(solvers PRIVATE hip::device)
install(TARGETS solvers)
"""
_HEADER = """
#include <hip/hip_runtime_api.h>
#include <functional>
#include <map>
#include <regex>
#include <sstream>
#include <variant>
using Value = std::variant<int, double, std::string, std::vector<int>>;
using Problem = std::map<std::string, Value>;
inline bool matches(const std::string& name, const char* pattern)
{
    return std::regex_match(name, std::regex(pattern));
}
"""
_SOLVER = """
#include "solver.hpp"
std::function<std::string()> solver_NUMBER(Problem problem)
{
    return [problem] {
        std::ostringstream options;
        for(const auto& [name, value] : problem)
            if(matches(name, "size_NUMBER.*"))
                options << " -D" << name << '=' << value.index();
        return options.str();
    };
}
"""
_KERNEL = "#include <hip/hip_runtime.h>\n__global__ void fill(float* x) { *x = 1; }\n"

# As in CK, one command generates thousands of sources, and each has a clang-tidy target.
_TIDIED_LISTS = """
foreach(number RANGE 1 COUNT)
  list(APPEND generated
    ${CMAKE_BINARY_DIR}/attention_forward_d128_fp16_batch_b128x128x32x128x32x128_r4x1x1_w32x32x16_qr_async_vr_psskddv_alibi_mask_lse_dropout_${number}.cpp)
endforeach()
add_custom_command(OUTPUT ${generated} COMMAND touch ${generated})
add_library(attention OBJECT EXCLUDE_FROM_ALL ${generated})
add_custom_target(tidy)
foreach(source ${generated})
  string(MD5 name ${source})
  add_custom_target(tidy-target-${name} DEPENDS ${source} COMMAND clang-tidy ${source})
  add_dependencies(tidy tidy-target-${name})
endforeach()
"""


def measure(scale: int) -> list[Figure]:
    with tempfile.TemporaryDirectory(prefix="rocm-ci-bench-") as name:
        folder = Path(name).resolve()
        figures = _four_targets(folder, _HOST_SOURCES * scale)
        # Plain CMake's output grows with the square of the size, to 100 GB at ten times.
        return figures + (_configuring(folder / "ck") if scale == 1 else [])


def _host_library(folder: Path, sources: int) -> Project:
    project = Project(folder)
    files = {"CMakeLists.txt": _HOST_LISTS, "solver.hpp": _HEADER, "kernel.cpp": _KERNEL}
    files |= {f"solver{n}.cpp": _SOLVER.replace("NUMBER", str(n)) for n in range(sources)}
    for name, text in files.items():
        (project.source / name).write_text(text)
    return project


def _four_targets(folder: Path, sources: int) -> list[Figure]:
    aims = {"full": 1.3, "syntax": 0.6}
    projects = {depth: _host_library(folder / depth, sources) for depth in aims}
    spent = {depth: projects[depth].run(_TARGETS, f"--depth={depth}").cpu_seconds for depth in aims}
    plain = projects["full"].cpu_seconds_of(projects["full"].plain_commands(_PLAIN_BUILD))
    return [
        Figure(
            f"four targets at depth {depth}, cold / one plain build",
            spent[depth] / plain,
            "x",
            at_most=aim,
            detail=f"{sources} host sources and a kernel: {spent[depth]:.0f} / {plain:.0f} CPU s",
        )
        for depth, aim in aims.items()
    ]


def _configuring(folder: Path) -> list[Figure]:
    project = Project(folder)
    with open(make_standin("ck-recent", project.source) / "CMakeLists.txt", "a") as lists:
        lists.write(_TIDIED_LISTS.replace("COUNT", str(_GENERATED_SOURCES)))
    spent = project.run("--gpu-targets=gfx90a", "--depth=configure").cpu_seconds
    megabytes = Path(project.results()[0]["build_dir"], "build.ninja").stat().st_size / 1e6
    plain = project.cpu_seconds_of(project.plain_commands(_PLAIN_BUILD)[:1])
    detail = f"{_GENERATED_SOURCES:,} generated sources: {spent:.0f} / {plain:.0f} CPU s"
    return [
        Figure("the doctor and configure / plain CMake", spent / plain, "x", 0.5, detail=detail),
        Figure("its build.ninja", megabytes, "MB", at_most=200),
    ]
