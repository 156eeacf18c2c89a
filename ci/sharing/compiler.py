"""Making one object: taken from another cell, compiled for the host alone, or compiled as usual.

The object of a source without kernels or device variables holds only its host side, which is the
same for every target. Its device sides matter only because they can fail, so each is compiled too,
unless the preprocessor shows that it has the host's code and no device code. On any doubt or error
the build's own command runs, so every failure is reported by that command.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ci.cache import store
from ci.sharing.compile_command import CompileCommand
from ci.sharing.objects import SharedObjects
from ci.sharing.preprocessed import Preprocessed
from ci.sharing.scan_cache import Scan, Scans

_PREPROCESSOR_FLAGS = ("-D", "-U", "-I")
# A host side that has kernels or device variables refers to the device code by this name.
_DEVICE_CODE_SYMBOL = b"__hip_fatbin"


class Step(Protocol):
    """One compile step of a build, which can run commands and keep files until it ends."""

    def path(self, name: str) -> str: ...
    def read(self, name: str) -> bytes: ...
    def write(self, name: str, content: bytes) -> None: ...
    def run_light(self, argv: Sequence[str], *, per_target: bool = False) -> bool: ...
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
    scans: Scans
    toolchain: str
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
        host = self._scan_host(step, command)
        if not host or host.found.hides_something:
            return
        # A syntax check makes no object, so its host side can be shared whatever it holds.
        outcome.has_kernel = host.found.has_kernel and bool(command.targets and command.output)
        if outcome.has_kernel or not all(
            self._device_side_passes(step, command, name, host) for name in command.targets
        ):
            return
        flags = self._comparable([command.compiler, *command.flags])
        key = store.digest(self.scope, flags, command.output) + host.found.digest
        with self.objects.turn(key, self.check):
            if (content := self.objects.get(key)) is not None:
                outcome.is_borrowed = _deliver(step, command, content, host.depfile)
                outcome.key = key if outcome.is_borrowed else None
            elif (content := _compile_host(step, command)) is not None:
                outcome.has_kernel = _DEVICE_CODE_SYMBOL in content
                outcome.key = None if outcome.has_kernel else key
                if outcome.key and self.has_takers:
                    self.objects.put(key, content)

    def _scan_host(self, step: Step, command: CompileCommand) -> Scan | None:
        key = self._scan_key(command, None)
        with self.objects.turn(key, self.check):
            if scan := self.scans.recall(key):
                return scan
            started, outputs = time.time_ns(), ["-MF", step.path("rule"), "-o", step.path("text")]
            if not step.run_light([*command.preprocess(None), *outputs]):
                return None
            scan = Scan(self._read(step), os.fsdecode(step.read("rule")))
            self.scans.remember(key, scan, started)
            return scan

    def _device_side_passes(
        self, step: Step, command: CompileCommand, target: str, host_scan: Scan
    ) -> bool:
        host = host_scan.found
        if host.has_kernel or host.may_have_device_code:
            return _compile_device(step, command, target)
        # A device scan is remembered only if it has passed all that follows.
        key, started = self._scan_key(command, target), time.time_ns()
        if (scan := self.scans.recall(key)) and scan.found.own_digest == host.own_digest:
            return True
        argv = [*command.preprocess(target), "-o", step.path("text")]
        if not step.run_light(argv, per_target=True):
            return False
        device = self._read(step, host)
        if device.own_digest != host.own_digest or device.has_kernel:
            return _compile_device(step, command, target)
        if not self._front_end_passes(step, command, target, host, device):
            return False
        self.scans.remember(key, Scan(device, host_scan.depfile), started)
        return True

    def _front_end_passes(
        self,
        step: Step,
        command: CompileCommand,
        target: str,
        host: Preprocessed,
        device: Preprocessed,
    ) -> bool:
        """Check the device side of a source with the host's code, if it can still fail there.

        The platform's headers differ there, so the first source to include each is checked for each
        target. The same code can also draw other warnings there, which any one target shows.
        """
        flags = self._comparable([command.compiler, *command.flags])
        general = [word for word in flags if not word.startswith(_PREPROCESSOR_FLAGS)]
        prefix = store.digest(self.scope, general)
        headers = set(device.platform_digests) - set(host.platform_digests)
        keys = [prefix + target + header for header in headers]
        keys += [prefix + host.digest] if command.fails_on_warnings else []
        with self.objects.turn(prefix + host.digest, self.check):
            unchecked = [key for key in keys if self.objects.get(key) is None]
            if unchecked and not step.run_check(command.check_device(target)):
                return False
            for key in unchecked:
                self.objects.put(key, b"")
        return True

    def _read(self, step: Step, host: Preprocessed | None = None) -> Preprocessed:
        return Preprocessed.read(step.read("text"), self.folder, self.project, host)

    def _scan_key(self, command: CompileCommand, target: str | None) -> str:
        words = [word.replace(str(self.folder), "") for word in command.preprocess(target)]
        return hashlib.sha256(json.dumps([self.toolchain, words]).encode()).hexdigest()[:32]

    def _comparable(self, flags: Sequence[str]) -> list[str]:
        """The flags without this cell's folder in their include paths and definitions.

        The effect of those is compared in the preprocessed text. Others must match as they are.
        """
        words = []
        for before, word in zip(("", *flags), flags, strict=False):
            is_seen = word.startswith((*_PREPROCESSOR_FLAGS, "-i", "-fmacro-prefix-map="))
            is_seen = is_seen or before.startswith("-i") or before == "-I"
            words.append(word.replace(str(self.folder), "") if is_seen else word)
        return words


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


def _deliver(step: Step, command: CompileCommand, content: bytes, depfile: str) -> bool:
    """Leave the files that the compile would have left."""
    files = ((command.output, "object", content), (command.depfile, "deps", os.fsencode(depfile)))
    for destination, name, data in files:
        if destination:
            step.write(name, data)
            if not step.run_light(["mv", "-f", "--", step.path(name), destination]):
                return False
    return True
