"""A compile command, taken apart so that its host side and device sides can run separately."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

_ARCH = re.compile(r"--(?:offload-arch|cuda-gpu-arch|amdgpu-target)=(.+)")
_DEVICE_PACKAGING = re.compile(r"--(?:no-)?offload-compress.*")
_SOURCE_ENDINGS = (".c", ".cc", ".cpp", ".cxx", ".hip", ".cu")
# Flags that read or write files that the preprocessor does not show, that pass unseen flags on,
# or that change what counts as device code. A command with one of them is left as it is.
_NOT_SHAREABLE = re.compile(
    r"@|-[ESB]$|-X|-W[ap],|-M(?![DFTQ]$)|--?(?:coverage|save-temps|config|specs|analyze|hipstdpar)"
    r"|-include-pch|-emit-|-gsplit-dwarf|--(?:cuda|offload)-(?:host|device)|--(?:genco|no-offload)"
    r"|--offload(?:=|-new-driver|-arch$)|--serialize-diagnostics"
    r"|-f(?:gpu-rdc|cuda-rdc|openmp-targets|.*profile|.*coverage|.*module|.*plugin|.*list="
    r"|time-trace|save-|stack-usage|dump-|callgraph|.*-record|.*host-device|sycl|hip-emit)"
)


@dataclass(frozen=True)
class CompileCommand:
    compiler: str
    flags: tuple[str, ...]
    """All but the source, the targets and the flags that name outputs."""
    source: str
    targets: tuple[str, ...]
    """Empty for plain C or C++."""
    output: str | None
    """None with -fsyntax-only."""
    depfile: str | None
    rule_flags: tuple[str, ...]
    """Those that name the rule in the dependency file."""

    @classmethod
    def parse(cls, argv: Sequence[str]) -> CompileCommand | None:
        """None unless this is an ordinary compile of one source, whose every effect is known."""
        if (source := source_of(argv)) is None or any(map(_NOT_SHAREABLE.match, argv[1:])):
            return None
        flags: list[str] = []
        targets: list[str] = []
        rule: list[str] = []
        output = depfile = None
        words = iter(argv[1:])
        for word in words:
            if word == "-o":
                output = next(words, None)
            elif word == "-MF":
                depfile = next(words, None)
            elif word in ("-MT", "-MQ"):
                rule += [word, next(words, "")]
            elif arch := _ARCH.fullmatch(word):
                targets += arch[1].split(",")
            elif word not in ("-c", "-MD", source) and not _DEVICE_PACKAGING.fullmatch(word):
                flags.append(word)
        is_hip = _is_hip(argv[0], flags, source)
        is_syntax_check = "-fsyntax-only" in flags
        if is_hip != bool(targets) or not (output or is_syntax_check):
            return None
        if ("-MD" in argv) != bool(depfile and rule):
            return None
        output = None if is_syntax_check else output
        distinct = (*dict.fromkeys(targets),)
        return cls(argv[0], (*flags,), source, distinct, output, depfile, (*rule,))

    @property
    def fails_on_warnings(self) -> bool:
        return any(flag.startswith(("-Werror", "-pedantic-errors")) for flag in self.flags)

    def with_relative_file_macro(self, folder: Path) -> CompileCommand:
        """Have __FILE__ start from the build folder, as ccache does, so that all cells agree."""
        return replace(self, flags=(*self.flags, f"-fmacro-prefix-map={folder}=.."))

    def preprocess(self, target: str | None) -> list[str]:
        """For a target's device side, or else the host side. The caller names the outputs."""
        if target:
            return [*self._device_side(target), "-E", self.source]
        rule = self.rule_flags or ("-MT", "object")
        return [*self._host_side(), *self._quiet, "-MD", *rule, "-E", self.source]

    def check_device(self, target: str) -> list[str]:
        return [*self._device_side(target), "-fsyntax-only", self.source]

    def compile_device(self, target: str, to: str) -> list[str]:
        return [*self._device_side(target), "-o", to, "-c", self.source]

    def compile_host(self) -> list[str]:
        output = ["-o", self.output] if self.output else []
        depfile = ["-MD", *self.rule_flags, "-MF", self.depfile] if self.depfile else []
        return [*self._host_side(), *depfile, *output, "-c", self.source]

    @property
    def _quiet(self) -> list[str]:
        """With -Werror, clang refuses code generation flags in a step that has no use for them."""
        return ["-Qunused-arguments"] if self.targets or self._is_clang else []

    @property
    def _is_clang(self) -> bool:
        return "clang" in os.path.basename(self.compiler)

    def _host_side(self) -> list[str]:
        if not self.targets:
            return [self.compiler, *self.flags]
        # Clang's host side never sees the target, and without it a compiler cache serves them all.
        # A wrapper such as hipcc may turn the target into macros, so it has to be told.
        targets = [] if self._is_clang else [f"--offload-arch={name}" for name in self.targets]
        return [self.compiler, *self.flags, *targets, "--cuda-host-only"]

    def _device_side(self, target: str) -> list[str]:
        side = [f"--offload-arch={target}", "--cuda-device-only"]
        return [self.compiler, *self.flags, *side, *self._quiet]


def source_of(argv: Sequence[str]) -> str | None:
    """CMake puts the source right after -c."""
    if "-c" not in argv[:-1]:
        return None
    source = argv[argv.index("-c") + 1]
    return source if source.endswith(_SOURCE_ENDINGS) else None


def _is_hip(compiler: str, flags: Sequence[str], source: str) -> bool:
    if languages := re.findall(r"\0-x\0?([^\0]+)", "\0".join(["", *flags])):
        return languages[-1] not in ("c", "c++")
    is_wrapped = "hipcc" in os.path.basename(compiler) and not source.endswith(".c")
    return is_wrapped or source.endswith((".hip", ".cu"))
