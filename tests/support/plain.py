"""A project in plain C, for tests that run many cells. Each takes well under a second."""

import os
import shutil

from ci.cli import main
from ci.source.history import find_base
from tests.support.cells import Workshop, log_of, write

_LISTS = """
cmake_minimum_required(VERSION 3.21)
set(CMAKE_C_COMPILER_FORCED ON)
project(plain C)
add_subdirectory(lib)
"""
LIBRARY = """
option(FAST "" OFF)
configure_file(config.h.in config.h)
file(GLOB sources *.c)
add_executable(plain ${sources})
target_include_directories(plain PRIVATE first second ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(plain SYSTEM PRIVATE ${VENDOR}/include)
"""
FILES = {
    "CMakeLists.txt": _LISTS,
    "lib/CMakeLists.txt": LIBRARY,
    "lib/config.h.in": "#cmakedefine FAST\n#ifdef FAST\n#error too fast\n#endif\n",
    "lib/main.c": '#include "config.h"\nint one(void);\nint main(void) { return one(); }\n',
    "lib/one.c": '#include "one.h"\n#include <vendor.h>\nint one(void) { return ONE; }\n',
    "lib/second/one.h": '#include "value.inl"\n',
    "lib/second/value.inl": "#define ONE 1\n",
}


class Plain(Workshop):
    """Cells run in this process, which saves Python's start-up."""

    def __init__(self, folder):
        super().__init__(folder)
        self.source, self.prefix = self.folder / "plain", self.folder / "prefix"
        self.reset()

    def reset(self, files=FILES, config=""):
        find_base.cache_clear()  # the next repository has the same path
        for folder in (self.source, self.prefix):
            shutil.rmtree(folder, ignore_errors=True)
        write(self.source, files)
        os.utime(self.source / "CMakeLists.txt", (0, 0))  # so the doctor's findings are reused
        write(self.prefix, {"include/vendor.h": "\n"})
        write(self.folder, {"rocm-ci.toml": f"[project.cmake]\nhost-only = true\n{config}"})

    def enter(self, monkeypatch):
        monkeypatch.setenv("ROCM_CI_CACHE", str(self.cache))
        monkeypatch.delenv("CCACHE_DIR", raising=False)
        monkeypatch.chdir(self.folder)
        return self

    def cell(self, *flags, status=None):
        where = ("--source", self.source, "--mount", self.prefix, f"-DVENDOR={self.prefix}")
        self.code = main(["run", "--gpu-targets=gfx90a", *map(str, (*where, *flags))])
        (cell,) = self.cells
        assert status in (None, cell["status"]), log_of(cell)
        return cell


def backdate(folder, files):
    """Replace files as tar and rsync do, keeping any earlier time."""
    for name, text in files.items():
        path = folder / name
        then = path.stat().st_mtime_ns if path.exists() else 10**9
        write(folder, {name: text})
        os.utime(path, ns=(then, then))
