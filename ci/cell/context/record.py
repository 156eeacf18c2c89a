"""What the stages of a cell collect for its result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

from ci.results import (
    Artifact,
    CellResult,
    CellStatus,
    Coverage,
    SourceCost,
    StepResult,
    TestResult,
)
from doctor.core.model import Finding
from envs.runners.base import Variables


@dataclass
class Record:
    """What one attempt has found."""

    stage: str | None = None
    source: Path | None = None
    source_state: str | None = None
    commit: str | None = None
    dirty: bool | None = None
    versions: dict[str, str] = field(default_factory=dict)
    started: datetime = field(default_factory=partial(datetime.now, timezone.utc))
    build_dir: Path | None = None
    variables: Variables = field(default_factory=dict)
    """Those of the build, for a shell there."""
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    disabled: dict[str, str] = field(default_factory=dict)
    switches: dict[str, bool] = field(default_factory=dict)
    costs: list[SourceCost] = field(default_factory=list)
    tests: list[TestResult] = field(default_factory=list)
    steps: list[StepResult] = field(default_factory=list)
    artifacts: list[Artifact] = field(default_factory=list)
    failed_targets: list[str] = field(default_factory=list)
    uncompiled: set[str] | None = None
    coverage: Coverage | None = None
    failed_sources: list[str] = field(default_factory=list)
    cache_hits: int = 0
    cache_misses: int = 0
    shared_objects: int = 0
    split: str | None = None
    compiling: set[str] = field(default_factory=set)
    """The sources whose compilers are running, or were when the cell was stopped."""

    def result(
        self, start: CellResult, status: CellStatus, reason: str, causes: Sequence[Finding]
    ) -> CellResult:
        """`start` has what was known of the cell before it ran."""
        compiles = self.cache_hits + self.cache_misses
        shard = start.shard
        return replace(
            start,
            status=status,
            stage=self.stage,
            reason="; ".join(dict.fromkeys(filter(None, (reason, *self.notes)))),
            findings=tuple(_once_each((*causes, *self.findings))),
            build_dir=str(self.build_dir) if self.build_dir else None,
            source=str(self.source) if self.source else None,
            source_state=self.source_state,
            commit=self.commit,
            dirty=self.dirty,
            versions=self.versions,
            started_at=f"{self.started:%Y-%m-%dT%H:%M:%SZ}" if self.stage else None,
            coverage=self.coverage,
            failed_sources=tuple(self.failed_sources),
            disabled=self.disabled,
            switches=self.switches,
            warnings=tuple(dict.fromkeys((*start.warnings, *self.warnings))),
            cache_hit_rate=self.cache_hits / compiles if compiles else None,
            shared_objects=self.shared_objects,
            shard=replace(shard, split=self.split) if shard else None,
            costs=tuple(self.costs),
            tests=tuple(self.tests),
            steps=tuple(self.steps),
            artifacts=tuple(self.artifacts),
            failed_targets=tuple(self.failed_targets),
            uncompiled_changes=None if self.uncompiled is None else (*sorted(self.uncompiled),),
        )


def _once_each(findings: Sequence[Finding]) -> Iterator[Finding]:
    return (found for index, found in enumerate(findings) if found not in findings[:index])
