"""The exceptions by which a cell ends before its last stage."""

from __future__ import annotations

from collections.abc import Sequence

from ci.results import CellStatus
from doctor.core.model import Finding


class Ended(Exception):
    """Raised by a stage to end the cell."""

    def __init__(self, status: CellStatus, *findings: Finding, reason: str = "") -> None:
        self.status, self.findings, self.reason = status, findings, reason

    @classmethod
    def together(cls, failures: Sequence[Ended]) -> Ended:
        """Several steps can report one error, as all the sources that include a header do."""
        findings = {
            (found.id, found.summary, found.place, *(e.text for e in found.evidence[:1])): found
            for failure in failures
            for found in failure.findings
        }
        return cls("failed", *findings.values())

    @property
    def is_infrastructure(self) -> bool:
        return any(f.severity == "error" and f.blame == "infrastructure" for f in self.findings)


class Cancelled(BaseException):
    """Unwinds a cell after an interrupt or a timeout. `except Exception` lets it pass."""
