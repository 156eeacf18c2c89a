"""What CMake and Ninja record about a build: its compile commands, and the steps that ran."""

from __future__ import annotations

import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

_OUTPUT = re.compile(r' -o ("(?:[^"\\]|\\.)*"|\S+)')
_OTHER_LANGUAGE = re.compile(r"\.(?:s|asm|f\d*)$", re.IGNORECASE)
_GPU_TARGET = re.compile(r"--(?:offload-arch|cuda-gpu-arch|amdgpu-target)=")


@dataclass(frozen=True)
class Compile:
    source: str
    """Its path in the user's tree, or in the build folder if it is generated."""
    output: str
    """The object, as Ninja names it."""
    command: str
    file: str
    """The source as the compiler sees it."""

    @property
    def stamp(self) -> str:
        """The file that stands for the object when only the compiler's front end has run."""
        return f"{self.output}.checked"

    @property
    def scan(self) -> str:
        """The file that lists what the source includes."""
        return f"{self.output}.includes"

    @property
    def preprocessed(self) -> str:
        return f"{self.output}.preprocessed"

    @property
    def products(self) -> tuple[str, ...]:
        return self.output, self.stamp, self.scan, self.preprocessed

    @property
    def flags(self) -> str:
        """The command without its output and its source, as shell text."""
        output = [*_OUTPUT.finditer(self.command)][-1]
        # For the HIP language, CMake puts `-x hip` between the two.
        between = self.command[output.end() :].partition(" -c ")[0]
        # Some versions of CMake leave Ninja's escape for a dollar sign in the database.
        return (self.command[: output.start()] + between).replace("\\$$", "\\$")

    @property
    def is_c_family(self) -> bool:
        """Whether -fsyntax-only works on it. It does not on assembly or a precompiled header."""
        return self.output.endswith(".o") and not _OTHER_LANGUAGE.search(self.file)

    @property
    def has_device_side(self) -> bool:
        return _GPU_TARGET.search(self.command) is not None

    @property
    def target(self) -> tuple[str, ...]:
        """Its CMake directory and target, such as ("src", "MIOpen.dir")."""
        directory, _, rest = self.output.partition("CMakeFiles/")
        return (*directory.split("/")[:-1], rest.partition("/")[0])

    def is_below(self, directory: Path) -> bool:
        return self.source.startswith(f"{directory}/")

    def is_for(self, target: str) -> bool:
        return target.partition(":")[0] in self.command.partition("-arch=")[2]

    def size(self) -> float:
        """A rough guess at its cost, for a source that has never been compiled."""
        try:
            return os.stat(self.source).st_size
        except OSError:
            return float("inf")


def read_compiles(build: Path, real: Callable[[str], str]) -> list[Compile]:
    try:
        entries = json.loads(
            (build / "compile_commands.json").read_bytes().decode(errors="replace")
        )
    except FileNotFoundError:
        return []
    return [
        Compile(real(file), _name_in(build, outputs[-1]), entry["command"], file)
        for entry in entries
        if (outputs := _OUTPUT.findall(entry["command"]))
        and (file := os.path.normpath(entry["file"]))
    ]


def _name_in(build: Path, word: str) -> str:
    """The name is relative, so that joining it to a directory cannot give an unguarded path."""
    name = shlex.split(word)[0] if '"' in word or "\\" in word else word
    return os.path.relpath(name, build) if os.path.isabs(name) else name


def ninja_log(build: Path) -> dict[str, str]:
    """For each output that Ninja has made, its time and the hash of its command."""
    try:
        text = (build / ".ninja_log").read_text(errors="replace")
    except FileNotFoundError:
        return {}
    rows = re.findall(r"^\d+\t\d+\t(\d+)\t([^\t\n]+)\t(\w+)$", text, re.MULTILINE)
    return {output: f"{written} {command}" for written, output, command in rows}


def ninja_dependencies(build: Path) -> Iterator[str]:
    """Every file that the compiler has reported to Ninja.

    `ninja -t deps` repeats them for each object, which comes to a gigabyte for CK. In the file,
    each record starts with its size, whose top bit is clear for a path. A checksum ends the path.
    """
    try:
        data = (build / ".ninja_deps").read_bytes()
    except FileNotFoundError:
        return
    at = len(b"# ninjadeps\n") + 4
    while at < len(data):
        is_list, size = divmod(int.from_bytes(data[at : at + 4], sys.byteorder), 1 << 31)
        if not is_list and (name := data[at + 4 : at + size].partition(b"\0")[0]):
            yield os.path.normpath(os.path.join(build, os.fsdecode(name)))
        at += 4 + size
