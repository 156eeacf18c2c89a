"""Faults provoked in the real tools: the log names each, and the cured build draws no finding."""

import shutil

import pytest

from envs.runners.base import Mount
from envs.runners.bubblewrap import RootfsRunner
from tests.support.layers import base_root
from tests.support.logs import findings

PROJECT = "cmake_minimum_required(VERSION 3.16)\nproject(p {})\n{}\n"
FILES = {
    "ok.cpp": "int main() {}\n",
    "each.cpp": "#include <algorithm>\nvoid f(int* p) { std::for_each_n(p, 1, [](int) {}); }\n",
    "unused.cpp": "int f() { int n; return 0; }\n",
    "global.cpp": "int n;\nint f() { return n; }\n",
    "caller.cpp": "int f();\nint main() { return f(); }\n",
    "kernel.hip": "#include <hip/hip_runtime.h>\n__global__ void k(int* p) { *p = threadIdx.x; }\n",
    "xdl.hip": "#include <hip/hip_runtime.h>\nusing V = float __attribute__((vector_size(16)));\n"
    "__global__ void k(V* p) { *p = __builtin_amdgcn_mfma_f32_4x4x1f32(1, 1, *p, 0, 0, 0); }\n",
    "find/CMakeLists.txt": PROJECT.format("NONE", "find_package(${NAME} ${V} REQUIRED ${HOW})"),
    "old/CMakeLists.txt": "cmake_minimum_required(VERSION ${V})\nproject(p NONE)\n",
    "sub/CMakeLists.txt": PROJECT.format("NONE", "add_subdirectory(fin)"),
    "sub/fin/.keep": "",
    "test/CMakeLists.txt": PROJECT.format(
        "NONE", 'enable_testing()\nadd_test(NAME t COMMAND sh -c "${DO}")'
    ),
    "lib/CMakeLists.txt": PROJECT.format("CXX", "add_executable(app ../caller.cpp ${MORE})"),
}
HIP = "clang++-17 -x hip -fcolor-diagnostics -c -o /dev/null --cuda-device-only"
GXX = "g++ -fdiagnostics-color=always"
CTEST = "cmake -GNinja -S test -B b -DDO='{}' && cd b && ctest --output-on-failure --timeout 1"
# Each command fails with the first value in its {} and passes with the second.
FAULTS = [
    ("cxx.for-each-n", f"{GXX} -c each.cpp -std=c++{{}}", "14", "17"),
    ("cxx.werror", f"{GXX} -c unused.cpp -Wall -Werror {{}}", "", "-Wno-error=unused-variable"),
    (
        "cxx.wrong-compiler",
        "{} -x hip --offload-arch=gfx90a -fsyntax-only ok.cpp",
        "g++",
        "clang++-17",
    ),
    ("cxx.stdlib-missing", f"{HIP} --offload-arch=gfx90a kernel.hip {{}}", "-nostdinc++", ""),
    ("link.no-pic", "g++ -c global.cpp {} && g++ -shared global.o", "-fno-pic", "-fPIC"),
    (
        "link.undefined-symbol",
        "cmake -GNinja -S lib -B b -DMORE={} && ninja -C b",
        "",
        "../global.cpp",
    ),
    ("targets.unsupported", f"{HIP} kernel.hip --offload-arch={{}}", "gfx1201", "gfx90a"),
    ("targets.unsupported", f"{HIP} xdl.hip --offload-arch={{}}", "gfx1030", "gfx90a"),
    ("targets.malformed", f"{HIP} kernel.hip --offload-arch={{}}", "gfx1030:xnack-", "gfx1030"),
    (
        "rocm.device-libs",
        f"{HIP} kernel.hip --offload-arch=gfx90a {{}}",
        "--rocm-device-lib-path=/no",
        "",
    ),
    ("tmpdir.unusable", "TMPDIR={} clang++-17 ok.cpp", "/gone", "."),
    ("resources.disk-full", "g++ -S ok.cpp -o {}", "/dev/full", "ok.s"),
    ("dependency.missing", "cmake -GNinja -S find -B b -DNAME={}", "rocMLIR", "PkgConfig"),
    ("cmake.too-old", "cmake -GNinja -S old -B b -DV={}", "9.0", "3.16"),
    (
        "cmake.stale-cache",
        "cmake -GNinja -S old -B b -DV=3.16 && cmake -GNinja -S test -B {}",
        "b",
        "c",
    ),
    ("source.submodule", "{}; cmake -GNinja -S sub -B b", ":", "touch sub/fin/CMakeLists.txt"),
    ("process.segfault", CTEST, "kill -SEGV $$", "true"),
    ("ci.timeout", CTEST, "exec sleep 9", "true"),
    ("code.error", CTEST, "false", "true"),
]


@pytest.mark.parametrize(
    ("cause", "script", "fault", "cure"), FAULTS, ids=[row[0] for row in FAULTS]
)
def test_the_log_of_a_real_fault_names_it(tmp_path, cause, script, fault, cure):
    def run(value):
        shutil.rmtree(folder := tmp_path / "work", ignore_errors=True)
        for name, text in FILES.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        with RootfsRunner(base_root("debian-13"), mounts=[Mount(folder, writable=True)]) as runner:
            return runner.run(["sh", "-c", script.format(value)], cwd=str(folder))

    broken, cured = run(fault), run(cure)
    assert [found.id for found in findings(broken.output)] == [cause], broken.output
    assert (cured.returncode, findings(cured.output)) == (0, ()), cured.output
