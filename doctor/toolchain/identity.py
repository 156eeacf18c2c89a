"""Asking a compiler what it is, and what it would find for a HIP build."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from doctor.core.check import Context
from doctor.core.probe import ask
from envs.runners.base import Variables
from envs.support.process import NOT_EXECUTABLE, NOT_FOUND
from envs.support.versions import version_of

Kind = Literal["clang", "gcc", "nvcc", "other", "broken"]

# Every ROCm compiler knows this GPU. Without a target, hipcc would look for hardware.
ANY_TARGET = "gfx906"
_DRY_RUN = ("-v", "-###", f"--offload-arch={ANY_TARGET}", "-x", "hip", "-c", "/dev/null")


@dataclass(frozen=True)
class Compiler:
    path: str
    kind: Kind
    answer: str
    """What it printed for a dry run of a HIP compile."""

    def _find(self, pattern: str) -> str | None:
        match = re.search(pattern, self.answer, re.MULTILINE)
        return match[1].strip() if match else None

    @property
    def is_hipcc(self) -> bool:
        return posixpath.basename(self.path).startswith("hipcc")

    @property
    def version(self) -> str:
        return self._find(r"(?:clang|gcc) version (\d[\d.]*)") or ""

    @property
    def major(self) -> int | None:
        return version_of(self.version).major or None

    @property
    def clang(self) -> str | None:
        """The path of clang++. For hipcc, it is the clang++ that hipcc calls."""
        if self.kind != "clang" or not self.is_hipcc:
            return self.path if self.kind == "clang" else None
        real = self._find(r'^ "([^"]+)" "?-cc1')
        folder = posixpath.dirname(real) if real else self._find(r"^InstalledDir: (.+)")
        return f"{folder}/clang++" if folder else None

    @property
    def selected_gcc(self) -> str | None:
        found = self._find(r"^Selected GCC installation: (.+)")
        return posixpath.normpath(found) if found else None

    @property
    def hip_root(self) -> str | None:
        found = self._find(r"^Found HIP installation: (.+), version")
        return posixpath.normpath(found) if found else None

    @property
    def hip_version(self) -> str | None:
        return self._find(r"^Found HIP installation: .+, version (\d[\d.]*)")

    @property
    def hip_complaint(self) -> str | None:
        return self._find(r"^(.*cannot find HIP runtime.*)")

    @property
    def device_libs_complaint(self) -> str | None:
        return self._find(r"^(.*cannot find ROCm device library.*)")

    @property
    def is_complete(self) -> bool:
        return self.kind == "clang" and not (self.hip_complaint or self.device_libs_complaint)


def interrogate(
    context: Context, path: str, flags: Sequence[str] = (), variables: Variables | None = None
) -> Compiler:
    done = ask(context, [path, *flags, *_DRY_RUN], variables)
    kind: Kind = "other"
    if "clang version" in done.output:
        kind = "clang"
    elif "gcc version" in done.output:
        kind = "gcc"
    elif "nvcc" in done.output:
        kind = "nvcc"
    elif done.returncode in (NOT_FOUND, NOT_EXECUTABLE) or not ask(context, [path, "--version"]).ok:
        kind = "broken"
    return Compiler(path, kind, done.output)
