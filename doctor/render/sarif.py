"""The report as SARIF 2.1.0, for code-scanning tools."""

import json
from pathlib import PureWindowsPath
from typing import Any
from urllib.parse import quote

from doctor.core.causes import find_cause
from doctor.core.model import Evidence, Finding, Report
from doctor.core.schema import scrub
from envs import __version__
from envs.support.redaction import safe

_LEVELS = {"error": "error", "warning": "warning", "info": "note"}
_ESCAPES = str.maketrans({"[": r"\[", "]": r"\]", "{": "{{", "}": "}}"})


def render(report: Report) -> str:
    ids = list(dict.fromkeys(finding.id for finding in report.findings))
    crashes = [
        {"level": "error", "message": _message(f"{check.id}: {check.reason}")}
        for check in report.checks
        if check.status == "crashed"
    ]
    driver = {"name": "rocm-doctor", "version": __version__, "rules": [_rule(id) for id in ids]}
    run = {
        "tool": {"driver": driver},
        "invocations": [
            {"executionSuccessful": not crashes, "toolExecutionNotifications": crashes}
        ],
        "results": [_result(finding, ids.index(finding.id)) for finding in report.findings],
        "properties": {"facts": report.facts},
    }
    log = {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [run],
    }
    return json.dumps(scrub(log), indent=2) + "\n"


def _message(text: str) -> dict[str, str]:
    """In SARIF's plain text, square brackets make a link, and braces make a placeholder."""
    return {"text": safe(text).translate(_ESCAPES)}


def _rule(cause_id: str) -> dict[str, Any]:
    if (entry := find_cause(cause_id)) is None:  # from a user's own log rule
        return {"id": cause_id}
    return {
        "id": cause_id,
        "shortDescription": _message(entry.title),
        "fullDescription": _message(entry.explanation),
        "help": _message(entry.fix),
    }


def _result(finding: Finding, rule_index: int) -> dict[str, Any]:
    lines = [finding.summary, *(item.text for item in finding.evidence if not item.line)]
    lines += [f"Fix: {finding.fix.text}", *finding.fix.commands]
    locations = [_location(item, item.file) for item in finding.evidence if item.file]
    if finding.place_line:  # A compile error is shown at its line of the source, not of the log.
        locations.insert(0, _location(Evidence(line=finding.place_line), finding.place))
    return {
        "ruleId": finding.id,
        "ruleIndex": rule_index,
        "level": _LEVELS[finding.severity],
        "message": _message("\n".join(lines)),
        # Code scanning drops a result with no file, so a fault of the machine gets this one.
        "locations": locations[:1] or [_location(Evidence(""), "CMakeLists.txt")],
        "relatedLocations": [{"id": n, **each} for n, each in enumerate(locations[1:], 1)],
        "occurrenceCount": max(finding.count, 1),
        "properties": {
            "blame": finding.blame,
            "subject": finding.subject,
            "confidence": finding.confidence,
        },
    }


def _location(evidence: Evidence, file: str) -> dict[str, Any]:
    location: dict[str, Any] = {"artifactLocation": {"uri": _uri(safe(file))}}
    if evidence.line:
        snippet = {"snippet": {"text": evidence.text}} if evidence.text else {}
        location["region"] = {"startLine": evidence.line, **snippet}
    return {"physicalLocation": location}


def _uri(file: str) -> str:
    if file[1:3] in (":/", ":\\"):
        return f"file:///{quote(PureWindowsPath(file).as_posix(), safe='/:')}"
    return f"file://{quote(file)}" if file.startswith("/") else quote(file)
