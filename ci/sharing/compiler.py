"""Making one object: taken from another cell, compiled for the host alone, or compiled as usual.

A source is shared only if the preprocessor shows that the device sides add nothing: for each
target, its code is the same as on the host, and none of it is device code. On any doubt or error
the build's own command runs, so every failure is reported by that command.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ci.cache import store
from ci.sharing.compile_command import CompileCommand
from ci.sharing.objects import SharedObjects
from ci.sharing.preprocessed import Preprocessed

_PREPROCESSOR_FLAGS = ("-D", "-U", "-I")


class Step(Protocol):
    """One compile step of a build, which can run commands and keep files until it ends."""

    def path(self, name: str) -> str: ...
    def read(self, name: str) -> bytes: ...
    def write(self, name: str, content: bytes) -> None: ...
    def run_light(self, argv: Sequence[str]) -> bool: ...
    def run_check(self, argv: Sequence[str]) -> bool: ...
    def try_compile(self, argv: Sequence[str]) -> bool: ...


@dataclass
class Outcome:
    key: str | None = None
    """Set if the step is done. It names the object among those of all cells."""
    is_borrowed: bool = False
    has_kernel: bool = False


@dataclass(frozen=True)
class SharingCompiler:
    objects: SharedObjects
    scope: str
    """Differs between cells that must not share: by checkout, toolchain or variables."""
    folder: Path
    project: Sequence[Path]
    has_takers: bool
    """Whether another cell of this run may want the objects."""
    check: Callable[[], None]

    def make(self, step: Step, command: CompileCommand) -> Outcome:
        outcome = Outcome()
        # A failure to read or keep a file, as on a full disk, only costs the sharing.
        with contextlib.suppress(OSError):
            if command.targets or self.has_takers:
                self._make(step, command.with_relative_file_macro(self.folder), outcome)
        return outcome

    def _make(self, step: Step, command: CompileCommand, outcome: Outcome) -> None:
        host = self._preprocessed(step, command.preprocess_host(step.path("text")))
        if not host or host.reads_other_files():
            return
        outcome.has_kernel = host.has_kernel
        if command.targets and host.may_have_device_code():
            return
        if not all(self._adds_nothing(step, command, name, host) for name in command.targets):
            return
        key = store.digest(self.scope, self._comparable(command), command.output) + host.digest
        with self.objects.turn(key, self.check):
            if (content := self.objects.get(key)) is not None:
                outcome.is_borrowed = _deliver(step, command, content)
                outcome.key = key if outcome.is_borrowed else None
            elif step.try_compile(command.compile_host()):
                outcome.key = key
                self._keep(step, command, key)

    def _adds_nothing(
        self, step: Step, command: CompileCommand, target: str, host: Preprocessed
    ) -> bool:
        device = self._preprocessed(step, command.preprocess_device(target, step.path("text")))
        if not device or device.own_digest != host.own_digest or device.has_kernel:
            return False
        # The platform's headers do differ, and one that is broken for this target must show. So
        # the front end checks one source for each combination of them.
        differing = sorted(device.platform_digests - host.platform_digests)
        flags = [w for w in self._comparable(command) if not w.startswith(_PREPROCESSOR_FLAGS)]
        key = store.digest(self.scope, flags, differing)
        with self.objects.turn(key, self.check):
            if self.objects.get(key) is None:
                if not step.run_check(command.check_device(target)):
                    return False
                self.objects.put(key, b"")
        return True

    def _preprocessed(self, step: Step, argv: Sequence[str]) -> Preprocessed | None:
        if not step.run_light(argv):
            return None
        return Preprocessed(step.read("text"), self.folder, self.project)

    def _comparable(self, command: CompileCommand) -> list[str]:
        """The command without this cell's folder in its include paths and definitions.

        Their effect is compared in the preprocessed text. Other flags must match as they are.
        """
        words = []
        for before, word in zip(("", *command.flags), command.flags, strict=False):
            is_seen = word.startswith((*_PREPROCESSOR_FLAGS, "-i", "-fmacro-prefix-map="))
            is_seen = is_seen or before.startswith("-i") or before == "-I"
            words.append(word.replace(str(self.folder), "") if is_seen else word)
        return [command.compiler, *words]

    def _keep(self, step: Step, command: CompileCommand, key: str) -> None:
        if not self.has_takers:
            return
        if not command.output:
            self.objects.put(key, b"")
        elif step.run_light(["cp", "--", command.output, step.path("object")]):
            self.objects.put(key, step.read("object"))


def _deliver(step: Step, command: CompileCommand, content: bytes) -> bool:
    if not command.output:
        return True
    step.write("object", content)
    return step.run_light(["mv", "-f", "--", step.path("object"), command.output])
