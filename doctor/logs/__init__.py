"""Why did this build or run fail?

A log passes through these modules in turn: `sources` opens it, `blocks` decodes it, `scan` finds
the lines that `rules` know, `verdict` picks the root causes, and `remedy` words the findings.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from doctor.core.model import Report
from doctor.logs.blocks import read_blocks
from doctor.logs.hits import Hit
from doctor.logs.inputs import open_logs
from doctor.logs.remedy import findings_for
from doctor.logs.rules import load_rules
from doctor.logs.scan import Scan
from doctor.logs.signs import distro_in
from doctor.logs.verdict import judge

if TYPE_CHECKING:
    from envs.catalog.distro import Distro


def analyse(
    paths: Sequence[str | Path],
    *,
    distro: Distro | None = None,
    rule_files: Sequence[str | Path] = (),
) -> Report:
    """Findings for files, folders, URLs or `-`. `distro` serves where no log shows its own."""
    rules = load_rules(rule_files)
    verdicts: list[list[Hit]] = []
    samples: list[bytes] = []
    facts: dict[str, Any] = {"logs": []}
    for name, stream in open_logs(paths):
        scan = Scan(rules, name).read(read_blocks(stream))
        facts["logs"].append({"file": name, "lines": scan.lines})
        if verdict := judge(scan.hits, scan.lines):
            verdicts.append(verdict)
            samples = samples or [scan.head, scan.scene]
    if distro := distro_in(samples, distro):
        facts["distro"] = {"id": distro.id, "version": distro.version}
    return Report(findings_for(verdicts, distro), facts=facts)
