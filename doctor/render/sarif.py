"""The report as SARIF 2.1.0, for code-scanning tools."""

import json
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from doctor.core.causes import find_cause
from doctor.core.model import Evidence, Finding, Report
from doctor.core.schema import scrub
from envs import __version__
from envs.support.redaction import safe

_LEVELS = {"error": "error", "warning": "warning", "info": "note"}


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
    """In SARIF's plain text, square brackets make a link."""
    return {"text": safe(text).replace("[", r"\[").replace("]", r"\]")}


def _rule(cause_id: str) -> dict[str, Any]:
    if (entry := find_cause(cause_id)) is None:  # from a user's own log rule
        return {"id": cause_id}
    return {
        "id": cause_id,
        "shortDescription": {"text": entry.title},
        "fullDescription": {"text": entry.explanation},
        "help": {"text": entry.fix},
    }


def _result(finding: Finding, rule_index: int) -> dict[str, Any]:
    unplaced = (evidence.text for evidence in finding.evidence if not evidence.line)
    lines = [finding.summary, *unplaced, f"Fix: {finding.fix.text}", *finding.fix.commands]
    places = [_location(evidence, evidence.file) for evidence in finding.evidence if evidence.file]
    return {
        "ruleId": finding.id,
        "ruleIndex": rule_index,
        "level": _LEVELS[finding.severity],
        "message": _message("\n".join(lines)),
        # Code scanning drops a result with no file, and the machine's faults concern the build.
        "locations": places[:1] or [_location(Evidence(""), "CMakeLists.txt")],
        "relatedLocations": [{"id": n, **place} for n, place in enumerate(places[1:], 1)],
        "occurrenceCount": max(finding.count, 1),
        "properties": {"blame": finding.blame, "subject": finding.subject},
    }


def _location(evidence: Evidence, file: str) -> dict[str, Any]:
    scheme = "file://" if PurePosixPath(file).is_absolute() else ""
    place: dict[str, Any] = {"artifactLocation": {"uri": scheme + quote(safe(file))}}
    if evidence.line:
        place["region"] = {"startLine": evidence.line, "snippet": {"text": evidence.text}}
    return {"physicalLocation": place}
