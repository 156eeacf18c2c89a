"""What rocm-ci adds to a project's CMake build: a launcher, and a filter for clang-tidy targets."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from ci.cell.context.component import Component
from ci.matrix.recipes import DATA
from doctor.checkout.knowledge import project_facts
from doctor.cmake.trial import WITHOUT_TIDY
from doctor.core.probe import SOURCES
from envs.support.paths import write_atomically

COMPILE_LAUNCHER = "launch-compile"
_LINK_LAUNCHER = "launch-link"
_FILES = {
    COMPILE_LAUNCHER: DATA / "launch.sh",
    _LINK_LAUNCHER: DATA / "launch.sh",
    WITHOUT_TIDY: SOURCES / WITHOUT_TIDY,
}


def install(folder: Path) -> None:
    """An unchanged file keeps its time, or CMake would configure again."""
    for name, original in _FILES.items():
        path, text = folder / name, original.read_text()
        if path.is_symlink() or not path.is_file() or path.read_bytes() != text.encode():
            write_atomically(path, text, 0o755)


def defines(folder: Path, component: Component, compiler_cache: str | None) -> dict[str, str]:
    compile_launcher = ";".join(filter(None, (str(folder / COMPILE_LAUNCHER), compiler_cache)))
    hooks = {f"CMAKE_{name}_COMPILER_LAUNCHER": compile_launcher for name in ("C", "CXX", "HIP")}
    hooks |= {
        f"CMAKE_{name}_LINKER_LAUNCHER": str(folder / _LINK_LAUNCHER) for name in ("C", "CXX")
    }
    wanted = (
        *component.named_targets,
        *(name for v in component.variants for name in v.build_targets),
    )
    wants_tidy = any(name.startswith(("tidy", "analyze")) for name in wanted)
    if project_facts(component.recipe.name).has_costly_tidy and not wants_tidy:
        hooks["CMAKE_PROJECT_INCLUDE"] = str(folder / WITHOUT_TIDY)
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
