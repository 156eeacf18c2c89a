"""What an artifact holds, and what that needs at run time, as the builder's own tools see it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ci.cell.artifacts.formats import PackageFormat
from ci.cell.context import outputs
from ci.cell.context.job import Job
from envs.runners.base import Runner, Variables

# A little-endian program or shared library, for any machine but AMD's GPUs (0xe0).
_HOST_BINARY = re.compile(rb"\x7fELF.{12}[\x02\x03]\x00(?!\xe0\x00)", re.DOTALL)
_NEEDED = re.compile(r"\(NEEDED\).*\[(.+)\]")
_RESOLVED = re.compile(r"^\t(\S+) => (/.*) \(0x\w+\)$", re.MULTILINE)


@dataclass(frozen=True)
class Contents:
    root: Path
    """Where the artifact is unpacked."""
    binaries: Sequence[str]
    """Its shared libraries and programs, relative to `root`."""

    def search_path(self, runner: Runner) -> Variables:
        """What a user sets for an artifact that is unpacked, and not installed."""
        own = (str((self.root / name).parent) for name in self.binaries if ".so" in name)
        rocm = [f"{path}/lib"] if (path := runner.environ.get("ROCM_PATH")) else []
        inherited = filter(None, [runner.environ.get("LD_LIBRARY_PATH")])
        return {"LD_LIBRARY_PATH": ":".join(dict.fromkeys((*own, *rocm, *inherited))) or None}


def unpacked(job: Job, cmake: str, files: Sequence[Path], root: Path) -> Contents:
    """CMake reads all three formats, and inside the cell a hostile archive can do no harm."""
    root.mkdir(parents=True)
    for file in files:
        archives = [file]
        if file.suffix == ".deb":  # an archive of archives
            (outer := file.with_suffix(".parts")).mkdir()
            job.require([cmake, "-E", "tar", "xf", file], {}, outer)
            archives = list(outer.glob("data.tar*"))
        for archive in archives:
            job.require([cmake, "-E", "tar", "xf", archive], {}, root)
    binaries = sorted(filter(_is_host_binary, root.rglob("*")))
    return Contents(root, [str(path.relative_to(root)) for path in binaries])


def _is_host_binary(path: Path) -> bool:
    if path.suffix == ".debug" or not outputs.is_plain_file(path):
        return False
    with path.open("rb") as file:
        return bool(_HOST_BINARY.match(file.read(20)))


def needed_libraries(job: Job, contents: Contents) -> Mapping[str, str]:
    """The libraries from elsewhere that its binaries name, each with the builder's file."""
    runner, found = job.runner, {}
    variables = {**contents.search_path(runner), "LC_ALL": "C"}
    for path in (contents.root / name for name in contents.binaries):
        job.check()
        named = _NEEDED.findall(runner.run(["readelf", "-d", path], variables=variables).stdout)
        for name, file in _RESOLVED.findall(runner.run(["ldd", path], variables=variables).stdout):
            if name in named and not Path(file).is_relative_to(contents.root):
                found[name] = file
    return {name: runner.realpath(file) for name, file in found.items()}


def ask(runner: Runner, script: str, *files: Path | str) -> list[str]:
    """The lines that one of a `PackageFormat`'s queries prints."""
    lines = runner.shell(script, *map(str, files)).stdout.splitlines()
    return list(dict.fromkeys(filter(None, map(str.strip, lines))))


def owners(job: Job, native: PackageFormat, libraries: Mapping[str, str]) -> dict[str, str]:
    """The package of each library. One that no package holds is left out."""
    answers = {name: ask(job.runner, native.owner, file) for name, file in libraries.items()}
    return {name: packages[0] for name, packages in answers.items() if packages}
