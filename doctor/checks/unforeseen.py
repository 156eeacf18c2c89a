"""Giving the log rules a probe's output, when no check foresaw that failure."""

import uuid
from dataclasses import replace

from doctor.core.check import Context
from doctor.core.model import Evidence, Finding
from doctor.fixes.advice import distro, fitted


def explain_output(context: Context, output: str) -> Finding | None:
    """The environment fault that the output states. Our probes' code and folders are sound."""
    from doctor.logs import analyse

    scratch = context.runner.scratch
    log = scratch / f"{uuid.uuid4().hex}.log"
    log.write_text(output, errors="replace")
    for found in analyse([log], distro=distro(context)).errors if output.strip() else ():
        if found.blame == "environment" and found.id != "cmake.stale-cache":
            quoted = (item.text.replace(f"{scratch}/", "") for item in found.evidence)
            fix = replace(found.fix, commands=fitted(context, found.fix.commands))
            return replace(found, evidence=tuple(map(Evidence, quoted)), fix=fix, place="", count=1)
    return None
