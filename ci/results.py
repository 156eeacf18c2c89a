"""What a run leaves behind: `results.json`, written and read back."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, cast, get_args

from doctor.core.model import Finding
from doctor.core.schema import finding_from_json, scrub
from envs.support.datafile import read_json
from envs.support.table import Table

SCHEMA = 1
RESULTS_FILE = "results.json"

CellStatus = Literal["passed", "failed", "blocked", "skipped", "interrupted"]
Verdict = Literal["new", "pre-existing", "fixed", "unchanged", "unknown"]
TestStatus = Literal["passed", "failed", "skipped"]
STAGES = ("environment", "doctor", "configure", "build", "verify", "test")


@dataclass(frozen=True)
class TestResult:
    name: str
    status: TestStatus
    seconds: float = 0.0
    output: str = ""


@dataclass(frozen=True)
class SourceCost:
    file: str
    seconds: float
    peak_bytes: int | None = None


@dataclass(frozen=True)
class Judgement:
    """The verdict on one failure or test, beside the base's."""

    what: str
    verdict: Verdict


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
    retries: tuple[str, ...] = ()
    """Why each earlier attempt was given up."""
    cache_hit_rate: float | None = None
    costs: tuple[SourceCost, ...] = ()
    """The slowest and the hungriest sources."""
    tests: tuple[TestResult, ...] = ()
    uncompiled_changes: tuple[str, ...] | None = None
    """Files changed since the base that the build did not get to. None: not known."""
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


def write_atomically(path: Path, text: str) -> None:
    """A reader, or a run after a kill, sees the old file or the new one and never half."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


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
    return [_cell(cell) for cell in table.tables("cells")]


def _cell(table: Table) -> CellResult:
    seconds = table.table("stage_seconds")
    changes_known = "uncompiled_changes" in table
    return CellResult(
        id=table.require("id", str),
        project=table.require("project", str),
        env=table.require("env", str),
        target=table.require("target", str),
        status=cast(CellStatus, table.choice("status", get_args(CellStatus))),
        stage=table.optional("stage", str),
        reason=table.get("reason", str, ""),
        findings=tuple(map(finding_from_json, table.tables("findings"))),
        log=table.optional("log", str),
        build_dir=table.optional("build_dir", str),
        source=table.optional("source", str),
        variant=table.get("variant", str, "default"),
        depth=table.get("depth", str, "smoke"),
        rocm_version=table.optional("rocm_version", str),
        reproduce=table.get("reproduce", str, ""),
        request=table.strings("request"),
        stage_seconds={stage: seconds.require(stage, float) for stage in seconds.raw},
        disabled=table.mapping("disabled"),
        retries=table.strings("retries"),
        cache_hit_rate=table.optional("cache_hit_rate", float),
        costs=tuple(map(_cost, table.tables("costs"))),
        tests=tuple(map(_test, table.tables("tests"))),
        uncompiled_changes=table.strings("uncompiled_changes") if changes_known else None,
        verdict=_verdict(table) if "verdict" in table else None,
        verdict_reason=table.get("verdict_reason", str, ""),
        judgements=tuple(
            Judgement(item.require("what", str), _verdict(item))
            for item in table.tables("judgements")
        ),
    )


def _verdict(table: Table) -> Verdict:
    return cast(Verdict, table.choice("verdict", get_args(Verdict)))


def _cost(table: Table) -> SourceCost:
    peak = table.optional("peak_bytes", int)
    return SourceCost(table.require("file", str), table.require("seconds", float), peak)


def _test(table: Table) -> TestResult:
    return TestResult(
        table.require("name", str),
        cast(TestStatus, table.choice("status", get_args(TestStatus))),
        table.get("seconds", float, 0.0),
        table.get("output", str, ""),
    )
