"""`junit.xml`: a test case for each cell, and one for each of its tests."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from ci.reports import cell_wording
from ci.reports.cell_wording import measured, notable_verdict, total_seconds, verdicts_in
from ci.reports.next_commands import next_commands
from ci.results import CellResult
from ci.verdict.outcome import cause_of, is_acceptable, label
from doctor.render.junit import document, element


def render(cells: Sequence[CellResult]) -> str:
    tests = [case for cell in cells for case in _test_cases(cell)]
    return document("rocm-ci", [*map(_cell_case, cells), *tests])


def _cell_case(cell: CellResult) -> Element:
    body = []
    if not is_acceptable(cell):
        tag = "failure" if cell.is_red and not cell.hit_infrastructure else "error"
        kind = cell.errors[0].id if cell.errors else cell.status
        message = _with_verdict(notable_verdict(cell), cause_of(cell))
        body.append(element(tag, "\n".join(_account(cell)), type=kind, message=message))
    elif cell.status == "skipped":
        body.append(element("skipped", message=cell.reason))
    remarks = (cell_wording.status(cell), *cell_wording.notes(cell), cell_wording.origin(cell))
    body.append(element("system-out", "\n".join(filter(None, remarks))))
    return _case(f"rocm-ci.{cell.project}", cell.id, total_seconds(cell), body)


def _test_cases(cell: CellResult) -> Iterator[Element]:
    # Jenkins takes what follows the last dot for the class, which would split "sles-15.7".
    classname, verdict_on = f"ctest.{cell.id.replace('.', '_')}", verdicts_in(cell)
    for test in cell.tests:
        body = [element("skipped")] if test.status == "skipped" else []
        if test.status == "failed":
            message = _with_verdict(verdict_on(test), "the test failed")
            body = [element("failure", test.output, message=message)]
        yield _case(classname, test.name, measured(test.seconds), body)


def _case(classname: str, name: str, seconds: float, body: list[Element]) -> Element:
    return element("testcase", "", body, classname=classname, name=name, time=f"{seconds:.3f}")


def _with_verdict(verdict: str, message: str) -> str:
    return f"[{verdict}] {message}" if verdict else message


def _account(cell: CellResult) -> Iterator[str]:
    if cell.verdict_reason:
        yield cell.verdict_reason
    for error in cell.errors:
        yield from (label(error), *(f"  | {item.text}" for item in error.evidence))
        yield from (f"  Fix: {error.fix.text}", *(f"    {line}" for line in error.fix.commands))
    yield from (f"{title}: {command}" for title, command in next_commands(cell).items())
