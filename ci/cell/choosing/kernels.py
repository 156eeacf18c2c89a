"""Compile steps for MIOpen's kernels, which its library holds only as text."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence

from ci.cache import store
from ci.cell.context.ending import Ended
from ci.cell.context.job import Job
from ci.cell.folder.build_folder import BuildFolder
from ci.cell.model.compile_db import Compile
from ci.source.change import is_source
from envs.support.paths import erase

_OUTPUTS = "rocm-ci-kernels"
_ASSEMBLY = (".s", ".inc")
# How a kernel fails when it lacks one of the -D values that MIOpen gives it at run time.
_NEEDS_PARAMETER = re.compile(
    r"(?:undeclared identifier|unknown type name) '[A-Z_][A-Z0-9_]+'|\| *# *error|^\s*# *error"
    r"|by zero in preprocessor|static.assert",
    re.MULTILINE,
)


def steps(job: Job, folder: BuildFolder, changed: Collection[str] | None = None) -> list[Compile]:
    """A step for each HIP, OpenCL and assembly kernel.

    There are thousands in assembly, so they are left out if no such file has `changed`.
    """
    if not folder.component.recipe.kernel_folder or not folder.compiles:
        return []
    home = f"{folder.step.source}/{folder.component.recipe.kernel_folder}"
    files = [f"{folder.source}/{name}" for name in folder.copy.files()]
    _delete_if_stale(folder, (p for p in files if p.startswith(home) or not is_source(p)))
    commands = list(_commands(job, folder, home))
    if changed is not None and not any(path.endswith(_ASSEMBLY) for path in changed):
        commands = [command for command in commands if command[0] != ".s"]
    return [
        _step(folder, path, f"{_OUTPUTS}/{number}{path.removeprefix(home)}.o", flags)
        for path in files
        for number, (ending, flags) in enumerate(commands)
        if path.startswith(f"{home}/") and path.endswith(ending)
    ]


def is_hip(kernel: Compile) -> bool:
    return kernel.file.endswith(".cpp")


def lacks_parameter(item: Compile, failure: Ended) -> bool:
    messages = "\n".join(quoted.text for found in failure.findings for quoted in found.evidence)
    return item.output.startswith(_OUTPUTS) and _NEEDS_PARAMETER.search(messages) is not None


def _delete_if_stale(folder: BuildFolder, inputs: Iterable[str]) -> None:
    """Ninja knows the headers of only one side of a HIP kernel. Any edit renews a copy's time."""
    if not folder.is_done("kernels", state := store.fingerprint(inputs)):
        erase(folder.build / _OUTPUTS)
        folder.set_done("kernels", state)


def _step(folder: BuildFolder, path: str, output: str, flags: str) -> Compile:
    command = f"{flags} -o {shlex.quote(output)} -c {shlex.quote(path)}"
    return Compile(folder.real(path), output, command, path)


def _commands(job: Job, folder: BuildFolder, home: str) -> Iterator[tuple[str, str]]:
    """Each file ending, with the compiler and flags for such a kernel."""
    library, given = _library_command(folder), folder.component.recipe.kernel_flags
    common = ("-w", f"-I{home}")
    targets = (f"--offload-arch={target}" for target in job.cell.targets)
    yield ".cpp", shlex.join((*library, *targets, *common, *given, "-x", "hip"))
    devices = [
        (library[0], "-target", "amdgcn-amd-amdhsa", f"-mcpu={target}", *common)
        for target in job.cell.targets
    ]
    opencl = ("-x", "cl", "-cl-std=CL2.0", "-nogpulib", *(f for f in given if f.startswith("-D")))
    assembly = ("-x", "assembler", "-Wa,-defsym,ROCM_METADATA_VERSION=5")
    yield from ((".cl", shlex.join((*device, *opencl))) for device in devices)
    yield from ((".s", shlex.join((*device, *assembly))) for device in devices)


def _library_command(folder: BuildFolder) -> Sequence[str]:
    """The compiler and flags of one of the library's sources, which are known to work here."""
    own = [item for item in folder.compiles if item.is_below(folder.component.tree.root / "src")]
    own = own or list(folder.compiles)
    as_hip = next((item for item in own if "-x hip" in item.command), own[0])
    words = shlex.split(as_hip.flags)
    return [word for word in words if not word.startswith(("--offload-arch=", "--cuda-host-only"))]
