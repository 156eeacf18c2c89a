"""Reports as JSON, written and read back. Writing masks secrets and drops control codes."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

from doctor.core.model import Report
from envs.support.datafile import read_json
from envs.support.records import read_record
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


def report_to_json(report: Report) -> dict[str, Any]:
    data = {"schema": SCHEMA, **asdict(report)}
    if report.configure:
        data["configure"]["argv"] = report.configure.argv
    return cast("dict[str, Any]", scrub(data))


def read_report(path: Path) -> Report:
    """Read a report that `--format json` wrote."""
    table = Table(read_json(path), str(path))
    table.check_version("schema", SCHEMA, required=True)
    table.require("findings", list)
    return read_record(Report, table)
