"""Reports as JSON, written and read back. Writing masks secrets and drops control codes."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast, get_args

from doctor.core.model import Blame, CheckResult, Evidence, Finding, Fix, Report, Severity, Status
from envs.support.datafile import read_json
from envs.support.redaction import safe
from envs.support.table import Table

SCHEMA = 1


def scrub(value: Any) -> Any:
    """Make every text in a JSON value safe to show."""
    if isinstance(value, str):
        return safe(value)
    if isinstance(value, Mapping):
        return {safe(key): scrub(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [scrub(item) for item in value]
    return value


def finding_to_json(finding: Finding) -> dict[str, Any]:
    return cast("dict[str, Any]", scrub(asdict(finding)))


def report_to_json(report: Report) -> dict[str, Any]:
    data = {"schema": SCHEMA, **asdict(report)}
    if report.configure:
        data["configure"]["argv"] = report.configure.argv
    return cast("dict[str, Any]", scrub(data))


def finding_from_json(table: Table) -> Finding:
    return Finding(
        id=table.require("id", str),
        severity=cast(Severity, table.choice("severity", get_args(Severity), "error")),
        blame=cast(Blame, table.choice("blame", get_args(Blame), "unknown")),
        summary=table.get("summary", str, ""),
        fix=_fix_from_json(table.table("fix")),
        subject=table.get("subject", str, ""),
        evidence=tuple(
            Evidence(
                item.get("text", str, ""), item.optional("file", str), item.optional("line", int)
            )
            for item in table.tables("evidence")
        ),
        count=table.get("count", int, 1),
        candidates=table.strings("candidates"),
        place=table.get("place", str, ""),
    )


def _fix_from_json(table: Table) -> Fix:
    variables = table.table("variables")
    return Fix(
        text=table.get("text", str, ""),
        commands=table.strings("commands"),
        defines=table.mapping("defines"),
        variables={name: variables.optional(name, str) for name in variables.raw},
        without=table.mapping("without"),
        manual=table.get("manual", bool, False),
    )


def read_report(path: Path) -> Report:
    """Read the findings, checks and facts of a saved `--format json` report."""
    table = Table(read_json(path), str(path))
    table.check_version("schema", SCHEMA, required=True)
    table.require("findings", list)
    checks = tuple(
        CheckResult(
            item.require("id", str),
            cast(Status, item.choice("status", get_args(Status))),
            item.get("reason", str, ""),
            item.get("seconds", float, 0.0),
        )
        for item in table.tables("checks")
    )
    findings = tuple(finding_from_json(item) for item in table.tables("findings"))
    return Report(findings, checks, table.get("facts", dict, {}))
