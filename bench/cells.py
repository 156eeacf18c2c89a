"""Running a project in cells, and with plain CMake and Ninja in the same environment."""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench.measure import ROCM_CI, Cost, cost
from envs.catalog.definition import DEFAULT_ENVIRONMENT
from envs.support.paths import CACHE_VARIABLE, cache_dir

_OPTIONS = (
    "CMAKE_CXX_COMPILER:",
    "CMAKE_HIP_COMPILER:",
    "CMAKE_BUILD_TYPE:",
    "GPU_TARGETS:",
    "BUILD_",
)


class Project:
    """The project in `folder`/source, with a cache that holds only the environments."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.source, self.cache = folder, folder / "source", folder / "cache"
        self.source.mkdir(parents=True)
        self.cache.mkdir()
        (self.cache / "environments").symlink_to(cache_dir() / "environments")

    def run(self, *flags: str) -> Cost:
        argv = [*ROCM_CI, "run", f"--source={self.source}", f"--out={self.folder / 'out'}"]
        variables = {CACHE_VARIABLE: str(self.cache), "CCACHE_DIR": ""}
        return cost([*argv, f"--env={DEFAULT_ENVIRONMENT}", *flags], variables=variables)

    def results(self) -> list[dict[str, Any]]:
        return list(json.loads((self.folder / "out/results.json").read_text())["cells"])

    def plain_commands(self, build: Path) -> list[list[str]]:
        """Configure, build and install with the compiler and options of the last run."""
        cache = Path(self.results()[0]["build_dir"], "CMakeCache.txt").read_text().splitlines()
        options = [f"-D{line}" for line in cache if line.startswith(_OPTIONS)]
        return [
            ["cmake", "-S", str(self.source), "-B", str(build), "-GNinja", *options],
            ["ninja", "-C", str(build)],
            ["cmake", "--install", str(build), "--prefix", str(build / "install")],
        ]

    def cpu_seconds_of(self, commands: Sequence[Sequence[str]]) -> float:
        """In the environment, without the time that it takes to enter it."""
        shell = [*ROCM_CI, "env", "shell", DEFAULT_ENVIRONMENT, f"--mount={self.source}", "-c"]
        script = " && ".join(map(shlex.join, commands))
        return cost([*shell, script]).cpu_seconds - cost([*shell, "true"]).cpu_seconds
