"""Installing a finished build into its build folder."""

from __future__ import annotations

from pathlib import Path

from ci.cell.choosing.goals import library_only
from ci.cell.context.job import Job
from ci.cell.folder.build_folder import BuildFolder


def install(job: Job, folder: BuildFolder) -> None:
    """Always run, since a header can change alone. CMake copies only the files that changed."""
    cmake, manifest = folder.step.cmake, folder.build / "install_manifest.txt"
    before = _listed(manifest, folder.destdir)
    is_unchanged = folder.is_done("install", built := folder.outputs_fingerprint())
    folder.set_undone("install")
    variables = {**folder.variables, "DESTDIR": str(folder.destdir) if folder.destdir else None}
    if library := library_only(folder):
        top = folder.build / "cmake_install.cmake"
        job.require([cmake, "-DCMAKE_INSTALL_LOCAL_ONLY=1", "-P", top], variables)
        job.require([cmake, "--install", folder.build / library], variables)
    else:
        job.require([cmake, "--install", folder.build], variables)
        for dropped in before - _listed(manifest, folder.destdir):
            if dropped.is_relative_to(folder.path):
                dropped.unlink(missing_ok=True)
    folder.set_done("install", built)
    if is_unchanged and folder.component.is_dependency:
        job.announce(f"reusing the installed {folder.component.recipe.name}")


def _listed(manifest: Path, destdir: Path | None) -> set[Path]:
    lines = manifest.read_text(errors="surrogateescape").splitlines() if manifest.exists() else ()
    return {Path(f"{destdir or ''}{line}") for line in lines}
