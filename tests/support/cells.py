"""Running cells for real, with build folders and compiler caches of the test's own."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

from envs.support.paths import CACHE_VARIABLE, cache_dir
from tests.support.commands import environment, rocm_ci
from tests.support.engines import wait_until

KERNEL = "#include <hip/hip_runtime.h>\n__global__ void fill(int* x) { *x = 1; }\n"
# `hold.sh STEP` waits while the project has a file named hold-STEP.
_HOLD = """while [ -e "${0%/*}/hold-$1" ]; do echo "holding $1"; trap '' TERM; sleep 600; done\n"""
_LISTS = """
cmake_minimum_required(VERSION 3.18)
project(tiny CXX)
find_package(hip REQUIRED)
execute_process(COMMAND sh ${PROJECT_SOURCE_DIR}/hold.sh configure)
include(more.cmake)
add_library(kernels STATIC kernel.cpp)
target_link_libraries(kernels PRIVATE hip::device)
file(GLOB sources CONFIGURE_DEPENDS host/*.cpp)
add_library(host STATIC ${sources})
add_custom_target(held ALL sh ${PROJECT_SOURCE_DIR}/hold.sh build USES_TERMINAL)
add_dependencies(held host kernels)
install(TARGETS host)
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def tiny_project(folder):
    """One kernel, and whatever is in host/. more.cmake is for a test's own additions."""
    files = {"CMakeLists.txt": _LISTS, "hold.sh": _HOLD, "kernel.cpp": KERNEL, "more.cmake": ""}
    return write(folder, {**files, "host/one.cpp": "int one() { return 1; }\n"})


def git(folder, *words):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    argv = ["git", "-C", folder, *identity, "-c", "commit.gpgsign=false", *words]
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()


def commit_all(folder):
    git(folder, "init", "--quiet")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "Change")
    return git(folder, "rev-parse", "HEAD")


class Workshop:
    """A folder to run in. Its cache is empty but for the environments, which are slow to make."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.cache, self.out = self.folder / "cache", self.folder / "rocm-ci-out"
        self.cache.mkdir(parents=True)
        (cache_dir() / "environments").mkdir(parents=True, exist_ok=True)
        (self.cache / "environments").symlink_to(cache_dir() / "environments")
        self.variables = {CACHE_VARIABLE: self.cache, "CCACHE_DIR": None, "SCCACHE_DIR": None}

    def run(self, *args, env=None):
        return rocm_ci("run", *args, env={**self.variables, **(env or {})}, cwd=self.folder)

    def one(self, *args, status="passed", env=None):
        """Run a single cell, which must end with `status`."""
        ran = self.run(*args, env=env)
        assert (self.out / "results.json").exists(), ran.err
        (cell,) = self.cells
        assert cell["status"] == status, ran.out + ran.err + (log_of(cell) if cell["log"] else "")
        return cell

    @property
    def cells(self):
        return json.loads((self.out / "results.json").read_text())["cells"]

    @contextlib.contextmanager
    def started(self, *args, command=("-m", "ci", "run"), env=None):
        process = subprocess.Popen(
            [sys.executable, *command, *map(str, args)],
            env=environment({**self.variables, **(env or {})}),
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        with process:
            try:
                yield process
            finally:
                process.kill()

    def wait_for_log(self, text):
        logs = self.out / "logs"
        wait_until(lambda: any(text in log.read_text() for log in logs.glob("*.log")), 600)

    def processes(self):
        """Those that work in one of the build folders."""
        found = []
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                found += [pid] * os.readlink(f"/proc/{pid}/cwd").startswith(str(self.cache))
        return found


def log_of(cell):
    return Path(cell["log"]).read_text()


def error_ids(cell):
    return [found["id"] for found in cell["findings"] if found["severity"] == "error"]


def cmake_cache(cell):
    lines = Path(cell["build_dir"], "CMakeCache.txt").read_text().splitlines()
    entries = (line.partition("=") for line in lines if line[:1] not in ("", "#", "/"))
    return {name.partition(":")[0]: value for name, _, value in entries}


def wait_for_line(process, ending):
    seen = []
    for line in process.stdout:
        seen.append(line)
        if ending in line:
            return
    raise AssertionError(f"no {ending!r} in:\n{''.join(seen)}")
