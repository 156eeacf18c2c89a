"""The report as JUnit XML: a test case for each check, and one for each finding."""

from collections.abc import Iterable, Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from doctor.core.model import CheckResult, Finding, Report
from doctor.render.phrases import headline
from doctor.render.text import finding_lines
from envs.support.redaction import safe

SUITE = "rocm-doctor"


def element(tag: str, text: str = "", children: Iterable[Element] = (), **given: object) -> Element:
    """An element whose text and attributes hold no secret and nothing that XML forbids."""
    made = Element(tag, {name: safe(str(value)) for name, value in given.items()})
    made.text = safe(text) or None
    made.extend(children)
    return made


def document(name: str, cases: list[Element]) -> str:
    """One suite, with the totals that CI servers show."""
    tags = {"failures": "failure", "errors": "error", "skipped": "skipped"}
    totals = {key: sum(case.find(tag) is not None for case in cases) for key, tag in tags.items()}
    suite = element("testsuite", "", cases, name=name, tests=len(cases), **totals)
    root = element("testsuites", "", [suite])
    ElementTree.indent(root)
    # Character references keep the text whole whatever the locale's encoding is.
    body = ElementTree.tostring(root, encoding="us-ascii").decode()
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'


def render(report: Report) -> str:
    cases = [*_finding_cases(report.findings), *map(_check_case, report.checks)]
    # Jenkins fails a build whose report has no test at all.
    return document(SUITE, cases or [element("testcase", classname=SUITE, name=headline(report))])


def _finding_cases(findings: Iterable[Finding]) -> Iterator[Element]:
    """Only an error fails, so that the XML agrees with the exit code."""
    seen: dict[str, int] = {}
    for finding in findings:
        name = f"{finding.id} ({finding.subject})" if finding.subject else finding.id
        seen[name] = repeat = seen.get(name, 0) + 1
        details = "\n".join(
            "".join(text for text, _ in line) for line in finding_lines(finding, verbose=True)
        )
        if finding.severity == "error":
            body = element("failure", details, message=finding.summary, type=finding.id)
        else:
            body = element("system-out", details)
        unique = f"{name} #{repeat}" if repeat > 1 else name
        yield element("testcase", "", [body], classname=f"{SUITE}.findings", name=unique)


def _check_case(check: CheckResult) -> Element:
    if check.status in ("skipped", "crashed"):
        body = element("skipped" if check.status == "skipped" else "error", message=check.reason)
    else:
        body = element("system-out", f"{check.status}: {check.reason}")
    return element(
        "testcase", "", [body], classname=f"{SUITE}.checks", name=check.id, time=check.seconds
    )
