"""What a run leaves behind: `results.json`, written and read back."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from doctor.core.model import Finding
from doctor.core.schema import scrub
from envs.support.datafile import read_json
from envs.support.paths import write_atomically
from envs.support.records import read_record
from envs.support.table import Table

SCHEMA = 1
RESULTS_FILE = "results.json"
ARTIFACTS = "artifacts"

CellStatus = Literal["passed", "failed", "blocked", "skipped", "interrupted"]
Verdict = Literal["new", "pre-existing", "fixed", "unchanged", "unknown"]
TestStatus = Literal["passed", "failed", "skipped"]
STAGES = ("environment", "doctor", "configure", "build", "verify", "package", "test")
STEP_STAGE = "step "
"""With a step's name after it, the stage of a cell in which only steps have failed."""
MOST_STEP_OUTPUT = 64_000


@dataclass(frozen=True)
class TestResult:
    name: str
    status: TestStatus
    seconds: float = 0.0
    output: str = ""


@dataclass(frozen=True)
class StepResult:
    name: str
    status: TestStatus
    seconds: float = 0.0
    files: tuple[str, ...] = ()
    """Those that it kept, relative to the results folder."""
    output: str = ""
    """Of a failed step, the last MOST_STEP_OUTPUT characters."""


@dataclass(frozen=True)
class Artifact:
    file: str
    """Relative to the results folder."""
    kind: str
    size: int
    sha256: str
    proof: str
    """How it was tried, and what came of that."""


@dataclass(frozen=True)
class SourceCost:
    file: str
    seconds: float
    peak_bytes: int | None = None


def costliest(costs: Sequence[SourceCost], most: int = 5) -> tuple[SourceCost, ...]:
    """The slowest sources, and those that take the most memory."""
    slowest = sorted(costs, key=lambda cost: -cost.seconds)[:most]
    largest = sorted(costs, key=lambda cost: -(cost.peak_bytes or 0))[:most]
    return tuple(dict.fromkeys((*slowest, *largest)))


@dataclass(frozen=True)
class Judgement:
    """The verdict on one failure or test, from comparing it with the base."""

    what: str
    verdict: Verdict


@dataclass(frozen=True)
class Coverage:
    """How much of the project a cell put through the compiler. Each count is of compile steps."""

    sources: int = 0
    compiled: int = 0
    """Those that passed at least the compiler's front end, and are up to date."""
    affected: int = 0
    """Those that the change since the base reaches."""
    unchecked: int = 0
    """Affected ones that the compiler did not get to."""
    gaps: tuple[str, ...] = ()
    """Why a part of the change was not checked, in words."""


@dataclass(frozen=True)
class ShardResult:
    """Marks a result as that of one shard of a cell."""

    number: int
    of: int
    needs_link: bool = False
    """The cell is complete only after a run of all of it, which finds these objects cached."""
    split: str | None = None
    """Equal in shards that divided the same sources in the same way. None: it ended too early."""

    @property
    def warning(self) -> str:
        return f"This is only shard {self.number} of {self.of}. `rocm-ci report` merges them."


@dataclass(frozen=True)
class CellResult:
    id: str
    project: str
    env: str
    target: str
    status: CellStatus
    stage: str | None = None
    """The last stage that started."""
    reason: str = ""
    """Why the cell was skipped or interrupted, or what it left out."""
    findings: tuple[Finding, ...] = ()
    log: str | None = None
    """The log's path on the host. A copy of the folder holds it as `logs/<its name>`."""
    build_dir: str | None = None
    source: str | None = None
    variant: str = "default"
    depth: str = "smoke"
    rocm_version: str | None = None
    reproduce: str = ""
    """The one shell command that runs this cell again."""
    request: tuple[str, ...] = ()
    """The flags of the run, without the choice of cells, for `--failed`."""
    stage_seconds: Mapping[str, float] = field(default_factory=dict)
    disabled: Mapping[str, str] = field(default_factory=dict)
    """Features that were switched off, each with the reason."""
    switches: Mapping[str, bool] = field(default_factory=dict)
    """The project's on/off CMake options, as the build was configured."""
    added_packages: tuple[str, ...] = ()
    """What `--install-missing` installed over the environment."""
    retries: tuple[str, ...] = ()
    """Why each earlier attempt was given up."""
    cache_hit_rate: float | None = None
    shared_objects: int = 0
    """How many objects it took from another cell of the run, since they hold no device code."""
    costs: tuple[SourceCost, ...] = ()
    """The sources that took the most time and the most memory."""
    tests: tuple[TestResult, ...] = ()
    steps: tuple[StepResult, ...] = ()
    artifacts: tuple[Artifact, ...] = ()
    failed_targets: tuple[str, ...] = ()
    """The CMake targets that did not build."""
    uncompiled_changes: tuple[str, ...] | None = None
    """Files changed since the base that the build did not get to. None: not known."""
    coverage: Coverage | None = None
    """None: the cell ended before CMake had listed its sources."""
    failed_sources: tuple[str, ...] = ()
    """Those that did not compile, relative to the project. The base is tried on the same."""
    commit: str | None = None
    dirty: bool | None = None
    """Whether the tree differed from `commit`."""
    source_state: str | None = None
    """A digest that changes with any edit of the source, so that `--failed` notices one."""
    base_commit: str | None = None
    versions: Mapping[str, str] = field(default_factory=dict)
    """Of the `compiler`, `hip` and `cmake`."""
    started_at: str | None = None
    """In ISO 8601 form, UTC."""
    carried_over: bool = False
    """The result is that of an earlier run, which `--failed` has kept."""
    warnings: tuple[str, ...] = ()
    """What every report must say of the cell, whatever its status."""
    shard: ShardResult | None = None
    shards: int | None = None
    """How many shards this result was merged from."""
    verdict: Verdict | None = None
    verdict_reason: str = ""
    judgements: tuple[Judgement, ...] = ()

    @property
    def errors(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == "error")

    @property
    def is_red(self) -> bool:
        return self.status in ("failed", "blocked")

    @property
    def hit_infrastructure(self) -> bool:
        return self.is_red and bool(self.errors) and self.errors[0].blame == "infrastructure"


def results_to_json(cells: Iterable[CellResult]) -> dict[str, Any]:
    return {"schema": SCHEMA, "cells": [scrub(asdict(cell)) for cell in cells]}


def write_results(folder: Path, cells: Iterable[CellResult]) -> None:
    write_atomically(folder / RESULTS_FILE, json.dumps(results_to_json(cells), indent=1) + "\n")


def read_results(path: Path) -> list[CellResult]:
    """Read a results file, or the one in a folder."""
    path = path / RESULTS_FILE if path.is_dir() else path
    table = Table(read_json(path), str(path))
    table.check_version("schema", SCHEMA, required=True)
    table.require("cells", list)
    return [read_record(CellResult, cell) for cell in table.tables("cells")]
