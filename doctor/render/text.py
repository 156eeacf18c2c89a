"""The report as a person reads it: what is wrong, the line that shows it, and the fix."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from doctor.core.model import Configure, Evidence, Finding, Fix, Report
from doctor.fixes.advice import exports, is_worked_around, options
from doctor.render.phrases import headline, qualities
from doctor.render.terminal import BLANK, Line, command, prose, quotation
from envs.support.redaction import safe

_COLOURS = {"error": "bold red", "warning": "bold yellow", "info": "bold blue"}
_EVIDENCE_SHOWN = 3


def lay_out(report: Report, *, verbose: bool = False) -> Iterator[Line]:
    if overview := list(_overview(report.facts)):
        yield from (*overview, BLANK)
    for finding, following in zip_longest(report.findings, report.findings[1:]):
        # Several compile errors have the same advice, which is given once, after the last.
        is_shared = following is not None and _advice(following) == _advice(finding)
        yield from (*finding_lines(finding, verbose=verbose, advise=not is_shared), BLANK)
    if checks := [check for check in report.checks if verbose or check.status == "crashed"]:
        for check in checks:
            yield from prose(f"{check.id}: {check.reason}", label=f"{check.status:<8}")
        yield BLANK
    if report.configure:
        blocked = not all(map(is_worked_around, report.errors))
        yield from (*configure_lines(report.configure, blocked=blocked), BLANK)
    yield from prose(_tally(report), style="bold red" if report.errors else "bold green")


def finding_lines(
    finding: Finding, *, verbose: bool = False, advise: bool = True
) -> Iterator[Line]:
    yield (
        (finding.severity, _COLOURS[finding.severity]),
        (f" {safe(finding.id)}", "bold"),
        (f" ({qualities(finding)})", "dim"),
    )
    yield from prose(finding.summary, indent=2, whole=finding.place)
    if finding.compiling:
        yield from prose(f"While compiling {finding.compiling}", indent=2, whole=finding.compiling)
    for evidence in finding.evidence if verbose else _main_evidence(finding):
        yield from quotation(str(evidence), indent=2, whole=finding.place)
    if not advise:
        return
    if finding.candidates:
        yield from prose(", ".join(finding.candidates), indent=2, label="Could be: ")
    if finding.decide:
        yield from prose("To decide, run:", indent=2, style="bold")
        yield from command(finding.decide, indent=4)
    yield from fix_lines(finding.fix)


def _main_evidence(finding: Finding) -> Sequence[Evidence]:
    """Skip the quote of the compiler's error if the summary already repeats it."""
    is_repeated = finding.summary.startswith(f"{finding.place}:{finding.place_line}: ")
    first = 1 if is_repeated and len(finding.evidence) > 1 else 0
    return finding.evidence[first : first + _EVIDENCE_SHOWN]


def _advice(finding: Finding) -> tuple[object, ...]:
    return finding.id, finding.candidates, finding.decide, finding.fix


def fix_lines(fix: Fix) -> Iterator[Line]:
    yield from prose(fix.text, indent=2, label="Fix: ")
    for text in fix.commands:
        yield from command(text, indent=4)
    if any(name not in fix.text for name in fix.without):
        yield from prose(f"build without it: {options(fix.without)}", indent=2, label="Or:  ")


def configure_lines(configure: Configure, *, blocked: bool) -> Iterator[Line]:
    if not configure.verified:
        heading = "This command is not verified. Try it once the findings above are fixed:"
    else:
        heading = "With the errors above fixed, build with:" if blocked else "Build with:"
    yield from prose(heading, style="bold")
    build = [configure.cmake, "--build", configure.build_dir, "-j", str(configure.jobs)]
    for text in (*exports(configure.variables), shlex.join(configure.argv), shlex.join(build)):
        yield from command(text, indent=2)
    if configure.disabled:
        yield from prose(", ".join(configure.disabled), label="This turns off or works around: ")


def _overview(facts: Mapping[str, Any]) -> Iterator[Line]:
    rows = {}
    if setting := facts.get("setting", {}).get("summary"):
        rows["Setting"] = setting
    elif system := facts.get("distro"):
        rows["System"] = f"{system['id']} {system['version'] or ''}"
    if source := facts.get("checkout"):
        rows["Source"] = " ".join(str(source.get(key) or "") for key in ("project", "version"))
    if rocm := facts.get("rocm"):
        rows["ROCm"] = f"HIP {rocm['hip_version'] or 'of unknown version'} in {rocm['root']}"
    if compiler := facts.get("compiler"):
        gcc = f", with GCC from {compiler['gcc']}" if compiler["gcc"] else ""
        rows["Compiler"] = f"{compiler['path']} ({compiler['kind']} {compiler['version']}){gcc}"
    if gpus := facts.get("gpus"):
        rows["GPUs"] = ", ".join(f"{n} x {kind}" for kind, n in Counter(map(_gpu, gpus)).items())
        rows["XNACK"] = f"{facts['xnack']['mode']}: {facts['xnack']['reason']}"
    for name, text in rows.items():
        yield from prose(text, label=f"{name:<10}")


def _gpu(gpu: Mapping[str, Any]) -> str:
    bar = {True: " (large BAR)", False: " (small BAR)", None: ""}[gpu.get("large_bar")]
    return f"{gpu.get('target') or 'unknown target'}{bar}"


def _tally(report: Report) -> str:
    found = headline(report)
    # A check that only warns has the status "failed" in JSON, though it leaves the exit code at 0.
    words = {"failed": "with findings"}
    statuses = Counter(words.get(check.status, check.status) for check in report.checks)
    checks = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
    return f"{found[0].upper()}{found[1:]}." + (f" Checks: {checks}." if checks else "")
