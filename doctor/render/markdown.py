"""The report as Markdown, ready to paste into a bug report."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

from doctor.core.model import Finding, Report
from doctor.fixes.advice import exports
from doctor.render.phrases import headline, in_words, qualities
from envs.support.redaction import safe


def escape(text: str) -> str:
    """One line that shows as it is written, in a paragraph, a heading or a table cell."""
    line = " ".join(safe(text).split())
    line = re.sub(r"[\\`*_\[\]|~#$!@]|^[-+=]|(?<=\d)[.)](?= |$)|:(?=//)", r"\\\g<0>", line)
    return line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def code_block(lines: Iterable[str], language: str = "text") -> str:
    """A fenced block that nothing inside it can close."""
    text = "\n".join(map(safe, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [map(escape, heads), ["---"] * len(heads), *(map(escape, row) for row in rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def render(report: Report) -> str:
    return "\n\n".join(_blocks(report)) + "\n"


def _blocks(report: Report) -> Iterator[str]:
    yield f"## rocm-doctor: {headline(report)}"
    if facts := [(name, text) for name, fact in report.facts.items() if (text := in_words(fact))]:
        yield table(("Fact", "Value"), facts)
    for finding in report.findings:
        yield from finding_blocks(finding)
    if report.configure:
        steps = [*exports(report.configure.variables), shlex.join(report.configure.argv)]
        remark = "" if report.configure.verified else " (not verified)"
        yield from (f"### Configure command{remark}", code_block(steps, "sh"))
        if report.configure.disabled:
            yield table(("Turned off", "Why"), report.configure.disabled.items())
    if report.checks:
        rows = ((check.id, check.status, check.reason) for check in report.checks)
        yield "<details><summary>Checks</summary>"
        yield from (table(("Check", "Status", "Reason"), rows), "</details>")


def finding_blocks(finding: Finding) -> Iterator[str]:
    yield f"### {finding.severity}: {escape(finding.id)} ({qualities(finding)})"
    yield escape(finding.summary)
    if finding.compiling:
        yield f"While compiling {escape(finding.compiling)}"
    if finding.evidence:
        yield code_block(map(str, finding.evidence))
    if finding.candidates:
        yield f"**Could be:** {escape(', '.join(finding.candidates))}"
    if finding.decide:
        yield from ("**To decide:**", code_block([finding.decide], "sh"))
    yield f"**Fix:** {escape(finding.fix.text)}"
    if finding.fix.commands:
        yield code_block(finding.fix.commands, "sh")
