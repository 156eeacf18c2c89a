"""A full check of a healthy toolchain, beside one cold configure and build of the canary."""

import tempfile
import time
from pathlib import Path

from bench.measure import DOCTOR, Figure, cost, medians
from envs.build.opening import open_environment
from envs.catalog.definition import DEFAULT_ENVIRONMENT, environments
from envs.runners.base import Mount

CANARY = Path(__file__).parents[1] / "ci" / "projects" / "canary"
_TARGETS = (
    *("gfx90a", "gfx1100", "gfx900", "gfx902", "gfx904", "gfx906", "gfx908", "gfx909", "gfx90c"),
    *("gfx942", "gfx1010", "gfx1011", "gfx1012", "gfx1030", "gfx1031", "gfx1032", "gfx1034"),
    *("gfx1035", "gfx1101", "gfx1102"),
)
_BUILD = """
cmake -G Ninja -S "$1" -B "$2" -DGPU_TARGETS="$3" -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_CXX_COMPILER=clang++-17 -DBoost_USE_STATIC_LIBS=OFF && cmake --build "$2"
"""


def _cold_build(targets: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        mounts = [Mount(CANARY), Mount(Path(folder), writable=True)]
        with open_environment(environments()[DEFAULT_ENVIRONMENT], mounts=mounts) as runner:
            started = time.perf_counter()
            done = runner.run(["sh", "-c", _BUILD, "sh", CANARY, folder, targets])
            if not done.ok:
                raise RuntimeError(done.output)
            return time.perf_counter() - started


def measure(scale: int) -> list[Figure]:
    chosen = _TARGETS[: 2 * scale]
    targets = ";".join(chosen)
    check = [*DOCTOR, "--env", DEFAULT_ENVIRONMENT, "--gpu-targets", targets]
    building, checking = medians(
        lambda: _cold_build(targets), lambda: cost(check).seconds, rounds=3
    )
    detail = f"{len(chosen)} targets: {checking:.2f} s against {building:.2f} s"
    figures = [Figure("Full check / cold canary build", checking / building, "x", 1, detail=detail)]
    return figures + [Figure("Full check", checking, "s", 3)] * (scale == 1)
