"""Making one object: taken from another cell, compiled for the host alone, or compiled as usual.

The object of a source without kernels or device variables holds only its host side, which is the
same for every target. Its device sides matter only because they can fail, so each is compiled too,
unless the preprocessor shows that it has the host's code and no device code. On any doubt or error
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
# A host side that has kernels or device variables refers to the device code by this name.
_DEVICE_CODE_SYMBOL = b"__hip_fatbin"


class Step(Protocol):
    """One compile step of a build, which can run commands and keep files until it ends."""

    def path(self, name: str) -> str: ...
    def read(self, name: str) -> bytes: ...
    def write(self, name: str, content: bytes) -> None: ...
    def run_light(self, argv: Sequence[str]) -> bool: ...
    def run_check(self, argv: Sequence[str], *, cached: bool = False) -> bool: ...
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
        if not host or host.hides_something():
            return
        # A syntax check makes no object, so its host side can be shared whatever it holds.
        outcome.has_kernel = host.has_kernel and bool(command.targets and command.output)
        if outcome.has_kernel or not self._device_sides_pass(step, command, host):
            return
        key = store.digest(self.scope, self._comparable(command), command.output) + host.digest
        with self.objects.turn(key, self.check):
            if (content := self.objects.get(key)) is not None:
                outcome.is_borrowed = _deliver(step, command, content)
                outcome.key = key if outcome.is_borrowed else None
            elif (content := _compile_host(step, command)) is not None:
                outcome.has_kernel = _DEVICE_CODE_SYMBOL in content
                outcome.key = None if outcome.has_kernel else key
                if outcome.key and self.has_takers:
                    self.objects.put(key, content)

    def _device_sides_pass(self, step: Step, command: CompileCommand, host: Preprocessed) -> bool:
        if command.targets and host.may_have_device_code():
            return all(_compile_device(step, command, target) for target in command.targets)
        return all(self._scan_device(step, command, target, host) for target in command.targets)

    def _scan_device(
        self, step: Step, command: CompileCommand, target: str, host: Preprocessed
    ) -> bool:
        device = self._preprocessed(step, command.preprocess_device(target, step.path("text")))
        if not device:
            return False
        if device.own_digest != host.own_digest or device.has_kernel:
            return _compile_device(step, command, target)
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


def _compile_device(step: Step, command: CompileCommand, target: str) -> bool:
    if not command.output:
        return step.run_check(command.check_device(target))
    return step.run_check(command.compile_device(target, step.path("device.o")), cached=True)


def _compile_host(step: Step, command: CompileCommand) -> bytes | None:
    """The object, which is empty for a syntax check. None if it could not be made."""
    if not step.try_compile(command.compile_host()):
        return None
    if not command.output:
        return b""
    is_copied = step.run_light(["cp", "--", command.output, step.path("object")])
    return step.read("object") if is_copied else None


def _deliver(step: Step, command: CompileCommand, content: bytes) -> bool:
    if not command.output:
        return True
    step.write("object", content)
    return step.run_light(["mv", "-f", "--", step.path("object"), command.output])
