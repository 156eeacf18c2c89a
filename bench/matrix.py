"""What a cell costs over bare CMake and Ninja, what the caches save, and how planning scales."""

import itertools
import json
import shutil
import tempfile
import time
from pathlib import Path

from bench.cells import Project
from bench.measure import ROCM_CI, Figure, cost, medians
from envs.build.opening import open_environment
from envs.catalog.definition import DEFAULT_ENVIRONMENT, environments
from envs.queries.capacity import available_cores
from envs.runners.base import Mount
from envs.runners.host import HostRunner

_SOURCES = 8
_LISTS = """
cmake_minimum_required(VERSION 3.18)
project(kernels CXX)
find_package(hip REQUIRED)
file(GLOB sources *.cpp)
add_library(kernels SHARED ${sources})
target_link_libraries(kernels PRIVATE hip::device)
install(TARGETS kernels)
"""
_KERNEL = """
#include <hip/hip_runtime.h>
template <int Steps> __global__ void series_NUMBER(float* x)
{
#pragma unroll
    for(int step = 0; step < Steps; ++step)
        x[threadIdx.x] = sinf(x[threadIdx.x]) * NUMBER + step;
}
void run_NUMBER(float* x) { series_NUMBER<16><<<1, 64>>>(x); }
"""


def measure(scale: int) -> list[Figure]:
    with tempfile.TemporaryDirectory(prefix="rocm-ci-bench-") as name:
        folder = Path(name).resolve()
        return [*_building(folder, _SOURCES * scale), _planning(folder, 1000 * scale)]


class _Cell(Project):
    """One cell of a made-up HIP library."""

    def __init__(self, folder: Path, sources: int) -> None:
        super().__init__(folder)
        (self.source / "CMakeLists.txt").write_text(_LISTS)
        for number in map(str, range(sources)):
            (self.source / f"kernel{number}.cpp").write_text(_KERNEL.replace("NUMBER", number))
        self.runner = open_environment(
            environments()[DEFAULT_ENVIRONMENT], mounts=[Mount(folder, writable=True)]
        )

    def seconds(self, *flags: str) -> float:
        return self.run("--gpu-targets=gfx90a", "--depth=full", *flags).seconds

    def from_an_empty_folder(self, *flags: str) -> float:
        shutil.rmtree(self.cache / "builds", ignore_errors=True)
        return self.seconds(*flags)

    def bare_seconds(self) -> float:
        """The same compiler, options and job count, in the same root filesystem."""
        shutil.rmtree(self.folder / "bare", ignore_errors=True)
        configure, build, install = self.plain_commands(self.folder / "bare")
        started = time.perf_counter()
        for argv in (configure, [*build, f"-j{available_cores(HostRunner())}"], install):
            if not (done := self.runner.run(argv)).ok:
                raise RuntimeError(done.output)
        return time.perf_counter() - started


def _building(folder: Path, sources: int) -> list[Figure]:
    cell, no_cache = _Cell(folder, sources), "--compiler-cache=none"
    with cell.runner:
        cold, bare = medians(
            lambda: cell.seconds(no_cache, "--fresh"),
            cell.bare_seconds,
            rounds=3 if sources == _SOURCES else 1,
        )
    unchanged = medians(lambda: cell.seconds(no_cache))[0]
    uncached = cell.from_an_empty_folder(no_cache)
    filling = cell.from_an_empty_folder()
    warm = medians(cell.from_an_empty_folder, rounds=3)[0]
    hit_rate = cell.results()[0]["cache_hit_rate"]
    return [
        Figure(
            "a first run of a cell, over bare CMake and Ninja plus 2%",
            cold - bare * 1.02,
            "s",
            at_most=3,
            detail=f"{sources} HIP sources: {cold:.1f} s with the doctor, {bare:.1f} s bare",
        ),
        Figure(
            "the same once the doctor's findings are cached",
            uncached - bare * 1.02,
            "s",
            at_most=3,
            detail=f"{uncached:.1f} s from an empty build folder",
        ),
        Figure("an unchanged cell", unchanged, "s", at_most=2),
        Figure(
            "an empty build folder: no compiler cache / a warm one",
            uncached / warm,
            "x",
            at_least=5,
            detail=f"{uncached:.1f} s, {warm:.1f} s at a hit rate of {hit_rate}; "
            f"{filling:.1f} s to fill the cache",
        ),
    ]


def _planning(folder: Path, count: int) -> Figure:
    targets = "gfx908 gfx90a gfx942 gfx950 gfx1030 gfx1100 gfx1101 gfx1102 gfx1200 gfx1201"
    envs = [name for name in environments() if name != "host"][:10]
    variants = [f"v{number}" for number in range(count // 100)]

    def planner(name: str, envs: list[str], variants: list[str]) -> list[str]:
        axes = {"projects": ["ck"], "gpu-targets": [targets], "envs": envs, "variants": variants}
        lines = (f"{axis} = {json.dumps(values)}" for axis, values in axes.items())
        tables = (f"[variant.{variant}]" for variant in variants)
        (folder / name).write_text("\n".join(itertools.chain(["[matrix]"], lines, tables)))
        return [*ROCM_CI, "plan", "--format=json", f"--config={folder / name}"]

    few, many = planner("few.toml", envs[:1], variants[:1]), planner("many.toml", envs, variants)
    small, large = medians(lambda: cost(few).seconds, lambda: cost(many).seconds, rounds=9)
    return Figure(
        f"planning {count:,} cells / 10 cells",
        large / small,
        "x",
        at_most=2 if count == 1000 else None,
        detail=f"{large:.2f} s, {small:.2f} s",
    )
