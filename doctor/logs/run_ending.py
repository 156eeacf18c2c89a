"""How the run in a log ended."""

import re
from collections.abc import Sequence
from typing import Literal

from doctor.logs.hits import Hit
from doctor.logs.rules import Rank
from doctor.logs.scan import Scan
from doctor.logs.surroundings import LAST_LINES, shows_work

Outcome = Literal["empty", "failed", "interrupted", "unfinished", "succeeded", "unknown"]
_STOPPED_FROM_OUTSIDE = ("ci.interrupted", "ci.timeout", "ci.agent-lost")


def outcome_of(scan: Scan, reported: Sequence[Hit]) -> Outcome:
    if errors := [hit for hit in reported if hit.severity == "error"]:
        return "interrupted" if errors[0].cause in _STOPPED_FROM_OUTSIDE else "failed"
    if not scan.last_lines:
        return "unknown" if scan.head.strip() else "empty"
    last = scan.last_lines[0].text
    successes = (hit.last_line for hit in scan.hits if hit.rank == Rank.SUCCESS)
    if progress := re.match(r"\[ *(\d+)(?:%|/(\d+))[^\]]*\] \w", last):
        return "succeeded" if progress[1] == (progress[2] or "100") else "unfinished"
    ends_with_success = max(successes, default=-LAST_LINES) > scan.lines - LAST_LINES
    return "succeeded" if ends_with_success or shows_work(last) else "unknown"
