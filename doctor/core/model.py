"""What checks and log rules return, and what every format renders."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Severity = Literal["error", "warning", "info"]
Blame = Literal["environment", "code", "infrastructure", "unknown"]
Status = Literal["passed", "failed", "skipped", "crashed"]
Confidence = Literal["certain", "likely"]

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")


@dataclass(frozen=True)
class Evidence:
    text: str = ""
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        location = ":".join(str(part) for part in (self.file, self.line) if part)
        return f"{location}: {self.text}" if location else self.text


@dataclass(frozen=True)
class Fix:
    text: str = ""
    """The advice in words. It may be shown alone, so it names any CMake option that it needs."""
    commands: tuple[str, ...] = ()
    """Shell commands that run as printed. None holds a placeholder."""
    defines: Mapping[str, str] = field(default_factory=dict)
    """CMake options that are part of the fix."""
    variables: Mapping[str, str | None] = field(default_factory=dict)
    """Environment variables to set, or to unset if None. `commands` has the same changes."""
    without: Mapping[str, str] = field(default_factory=dict)
    """An alternative to the fix: CMake options that build without the feature."""
    manual: bool = False
    """The commands need judgement, a reboot or a new login, so `fix --apply` skips them."""


@dataclass(frozen=True)
class Finding:
    id: str
    severity: Severity = "error"
    blame: Blame = "unknown"
    summary: str = ""
    fix: Fix = field(default_factory=Fix)
    subject: str = ""
    evidence: tuple[Evidence, ...] = ()
    count: int = 1
    """How often a log repeats it."""
    candidates: tuple[str, ...] = ()
    """For a symptom: the ids of the causes that could be behind it."""
    place: str = ""
    """The source file or test at fault, where there is one."""
    confidence: Confidence = "certain"
    """`likely` if the evidence also fits the causes in `candidates`."""
    decide: str = ""
    """For a likely finding: the shell command that tells its candidates apart."""
    place_line: int | None = None
    """The line of `place` that the compiler's error names."""
    compiling: str = ""
    """The source file that was being compiled, if the error is in a header."""


@dataclass(frozen=True)
class CheckResult:
    id: str
    status: Status
    reason: str = ""
    seconds: float = 0.0


@dataclass(frozen=True)
class Configure:
    """The configure command that should work here, given what the checks found."""

    source: str
    build_dir: str
    generator: str
    defines: Mapping[str, str]
    jobs: int
    cmake: str = "cmake"
    variables: Mapping[str, str | None] = field(default_factory=dict)
    disabled: Mapping[str, str] = field(default_factory=dict)
    """What `defines` turns off or works around, each with the reason."""
    verified: bool = False
    """Whether CMake has configured a private copy of the source with these options."""

    @property
    def argv(self) -> list[str]:
        options = [f"-D{name}={value}" for name, value in self.defines.items()]
        return [self.cmake, "-S", self.source, "-B", self.build_dir, "-G", self.generator, *options]


@dataclass(frozen=True)
class Report:
    findings: tuple[Finding, ...] = ()
    """Root causes first."""
    checks: tuple[CheckResult, ...] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)
    configure: Configure | None = None

    @property
    def errors(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == "error")

    @property
    def exit_code(self) -> int:
        return 1 if self.errors else 0
