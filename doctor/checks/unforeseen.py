"""Explaining an unexpected failure of a probe, by running the log rules on its output."""

import uuid
from dataclasses import replace

from doctor.core.check import Context
from doctor.core.model import Evidence, Finding
from doctor.fixes.advice import install


def explain_output(context: Context, output: str) -> Finding | None:
    """Only a fault of the environment counts, since a probe has correct code and a new cache."""
    from doctor.logs import analyse

    scratch = context.runner.scratch
    log = scratch / f"{uuid.uuid4().hex}.log"
    log.write_text(output, errors="replace")
    report = analyse([log], installer=lambda needs, values: install(context, *needs, **values))
    for found in report.errors:
        if found.blame == "environment" and found.id != "cmake.stale-cache":
            quoted = (item.text.replace(f"{scratch}/", "") for item in found.evidence)
            found = replace(found, place="", place_line=None, compiling="", count=1, decide="")
            return replace(found, evidence=tuple(map(Evidence, quoted)))
    return None
