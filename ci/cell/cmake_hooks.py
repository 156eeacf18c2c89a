"""What rocm-ci adds to a project's CMake build: a launcher, and a filter for unused targets."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from ci.cell.part import Part
from ci.matrix.recipes import DATA
from ci.results import write_atomically

COMPILE_LAUNCHER = "launch-compile"
_LINK_LAUNCHER = "launch-link"
_TARGET_FILTER = "skip-targets.cmake"
_FILES = {
    COMPILE_LAUNCHER: "launch.sh",
    _LINK_LAUNCHER: "launch.sh",
    _TARGET_FILTER: _TARGET_FILTER,
}


def install(folder: Path) -> None:
    """An unchanged file keeps its time, or CMake would configure again."""
    for name, original in _FILES.items():
        path, text = folder / name, (DATA / original).read_text()
        if path.is_symlink() or not path.is_file() or path.read_bytes() != text.encode():
            write_atomically(path, text)
            path.chmod(0o755)


def defines(folder: Path, part: Part, compiler_cache: str | None) -> dict[str, str]:
    compile_launcher = ";".join(filter(None, (str(folder / COMPILE_LAUNCHER), compiler_cache)))
    hooks = {f"CMAKE_{name}_COMPILER_LAUNCHER": compile_launcher for name in ("C", "CXX", "HIP")}
    hooks |= {
        f"CMAKE_{name}_LINKER_LAUNCHER": str(folder / _LINK_LAUNCHER) for name in ("C", "CXX")
    }
    recipe = part.recipe
    wanted = (*part.named_targets, *(name for v in part.variants for name in v.build_targets))
    if recipe.skipped_targets and not any(re.search(recipe.skipped_serve, t) for t in wanted):
        hooks["CMAKE_PROJECT_INCLUDE"] = str(folder / _TARGET_FILTER)
        hooks["ROCM_CI_SKIPPED_TARGETS"] = recipe.skipped_targets
        hooks["ROCM_CI_SKIPPED_SERVE"] = recipe.skipped_serve
    return hooks


def launcher_is_used(build: Path) -> bool:
    """A project, or a -D flag, can put another launcher in the place of ours."""
    # Newer versions of CMake name the launcher with each object, and older ones in the rule.
    ours = re.compile(rb" *(?:LAUNCHER|command) = .*/" + COMPILE_LAUNCHER.encode())
    for name in ("CMakeFiles/rules.ninja", "build.ninja"):
        with contextlib.suppress(OSError), open(build / name, "rb") as file:
            if any(map(ours.match, file)):
                return True
    return False
