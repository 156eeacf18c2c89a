"""Compiling some of MIOpen's kernels, which the library holds only as text, for the target."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from ci.cache import store
from ci.cell.changes import changed_sources
from ci.cell.folder import BuildFolder
from ci.cell.job import Ended, Job
from ci.cell.smoke import holds_kernel
from doctor.core.causes import finding

_WANTED = 2
_MOST_TRIED = 12
# How a kernel fails when it lacks one of the -D values that MIOpen gives it at run time.
_NEEDS_PARAMETER = re.compile(
    r"(?:undeclared identifier|unknown type name) '[A-Z_][A-Z0-9_]+'|\| *# *error|^\s*# *error"
    r"|by zero in preprocessor|static.assert",
    re.MULTILINE,
)


def compile_kernels(job: Job, folder: BuildFolder) -> list[Path]:
    """Known and changed kernels must compile. Others stand in only where those are too few."""
    recipe, tree = folder.part.recipe, folder.part.tree
    home = tree.root / str(recipe.kernel_folder)
    present = sorted(home.glob("*.cpp"), key=lambda path: (path.stat().st_size, path))
    changed = changed_sources(job.changes, tree)
    required = [path for path in present if path.name in recipe.kernels or str(path) in changed]
    others = (path for path in present if path not in required and holds_kernel(path))
    compiler = _KernelCompiler(job, folder, home)
    compiled = [path for path in required[:_MOST_TRIED] if compiler.compile(path, strictly=True)]
    for path, _ in zip(others, range(_MOST_TRIED), strict=False):
        if len(compiled) >= _WANTED:
            break
        compiled += [path] if compiler.compile(path, strictly=False) else []
    if not compiled:
        raise compiler.failure or Ended("failed", finding("unknown", f"no HIP kernel in {home}"))
    if job.record.uncompiled:
        job.record.uncompiled -= {changed.get(str(path)) for path in compiled}
    return list(map(compiler.output, compiled))


class _KernelCompiler:
    def __init__(self, job: Job, folder: BuildFolder, home: Path) -> None:
        self._job, self._folder = job, folder
        self._argv = [
            *_library_command(folder),
            *(f"--offload-arch={target}" for target in job.cell.targets),
            *("-w", f"-I{home}", *folder.part.recipe.kernel_flags),
        ]
        self._inputs = (
            self._argv,
            store.fingerprint(sorted(home.iterdir())) if home.is_dir() else 0,
        )
        self.failure: Ended | None = None

    def output(self, kernel: Path) -> Path:
        return self._folder.build / f"kernel-{kernel.stem}.o"

    def compile(self, kernel: Path, *, strictly: bool) -> bool:
        job, folder, output = self._job, self._folder, self.output(kernel)
        if folder.is_done(output.stem, self._inputs) and output.exists():
            return True
        if not strictly and folder.is_done(output.stem, (self._inputs, "passed over")):
            return False
        mark = job.log.mark()
        said: list[str] = []
        argv = [*self._argv, "-x", "hip", "-c", str(kernel), "-o", str(output)]
        with job.share(folder.part.recipe.job_megabytes << 20):
            done = job.run(argv, variables=folder.variables, cwd=folder.build, on_text=said.append)
        if done.ok:
            folder.set_done(output.stem, self._inputs)
            return True
        failure = job.failure(mark, f"{kernel.name} does not compile for {job.cell.target}")
        if _NEEDS_PARAMETER.search("".join(said)):
            job.log.write(f"{kernel.name} needs parameters from MIOpen, so it is passed over.")
            folder.set_done(output.stem, (self._inputs, "passed over"))
        elif strictly:
            raise failure
        else:
            job.note(f"{kernel.name} did not compile offline")
        self.failure = self.failure or failure
        return False


def _library_command(folder: BuildFolder) -> Sequence[str]:
    """The compiler and flags of one of the library's sources, which are known to work here."""
    root = f"{folder.part.tree.root}/src/"
    own = [item for item in folder.compiles if item.source.startswith(root)] or folder.compiles
    if not own:
        raise Ended("failed", finding("unknown", "the build has no compile step"))
    as_hip = next((item for item in own if "-x hip" in item.command), own[0])
    words = shlex.split(as_hip.command)
    flags = words[: words.index("-o")]
    return [word for word in flags if not word.startswith(("--offload-arch=", "--cuda-host-only"))]
