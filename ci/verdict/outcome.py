"""What a set of results means as a whole: an exit code, and one line that gives the cause."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, get_args

from ci.results import CellResult, Coverage, TestResult
from doctor.core.model import Finding

FailOn = Literal["any", "new"]
FAIL_ON: tuple[FailOn, ...] = get_args(FailOn)

PASSED, FAILED, INFRASTRUCTURE = 0, 1, 3
_LONGEST_LABEL = 500
DIAGNOSTIC = re.compile(r"(?:[^:]*/)?([^/:]+:\d+(?::\d+)?: .+)")


def is_acceptable(cell: CellResult) -> bool:
    return cell.status == "passed" or (cell.status == "skipped" and bool(cell.reason))


def was_cut_short(cell: CellResult) -> bool:
    """The cell says nothing about the code, and another attempt may pass."""
    return cell.status == "interrupted" or cell.hit_infrastructure


def is_old_failure(cell: CellResult) -> bool:
    return cell.is_red and cell.verdict == "pre-existing"


def is_partly_checked(cell: CellResult) -> bool:
    """Some of the change since the base has not been through the compiler."""
    coverage = cell.coverage or Coverage()
    return bool(coverage.unchecked or coverage.gaps or cell.uncompiled_changes)


def built_nothing(cells: Sequence[CellResult]) -> bool:
    """Every cell was skipped before its build. One that only lacked a GPU has built."""
    return all(cell.status == "skipped" and cell.stage != "test" for cell in cells)


def exit_code(
    results: Sequence[CellResult], fail_on: FailOn = "any", require_coverage: bool = False
) -> int:
    """Under "new", only failures that were shown to be pre-existing are let through."""
    against = [cell for cell in results if not is_acceptable(cell)]
    if fail_on == "new":
        against = [cell for cell in against if not is_old_failure(cell)]
    if require_coverage:
        against += filter(is_partly_checked, results)
    if against:
        return INFRASTRUCTURE if all(map(was_cut_short, against)) else FAILED
    return FAILED if not results or (require_coverage and built_nothing(results)) else PASSED


def worst_first(cells: Sequence[CellResult]) -> list[CellResult]:
    """The cells that did not pass, starting with those that a change's author has to look at."""
    troubled = (cell for cell in cells if not is_acceptable(cell))
    return sorted(troubled, key=lambda c: (is_old_failure(c), was_cut_short(c), c.verdict != "new"))


def label(failure: Finding | TestResult) -> str:
    """A failure in one line. A compile error is given in the compiler's own words."""
    if isinstance(failure, TestResult):
        return f"test {failure.name}"
    quoted = failure.evidence[0].text[:_LONGEST_LABEL] if failure.evidence else ""
    diagnostic = DIAGNOSTIC.match(quoted) if failure.id == "code.error" else None
    return f"{failure.id}: {diagnostic[1] if diagnostic else failure.summary}"


def cause_of(cell: CellResult) -> str:
    """Why the cell did not pass, in one line. A new failure goes before an old one."""
    new = [item.what for item in cell.judgements if item.verdict == "new"]
    errors = [label(error) for error in cell.errors]
    tests = [label(test) for test in cell.tests if test.status == "failed"]
    stopped = f"{cell.status} at {cell.stage}" if cell.stage else cell.status
    return " ".join([*new, *errors, *tests, cell.reason or stopped][0].split())


def tally(cells: Sequence[CellResult]) -> str:
    """For example: "5 passed (1 fixed), 3 failed (1 new, 2 pre-existing)"."""
    parts = []
    for status, count in Counter(cell.status for cell in cells).most_common():
        verdicts = Counter(str(cell.verdict) for cell in cells if cell.status == status)
        notable = ("new", "unknown", "pre-existing", "fixed")
        detail = [f"{verdicts[name]} {name}" for name in notable if verdicts[name]]
        partly = sum(
            c.status == status and is_acceptable(c) and is_partly_checked(c) for c in cells
        )
        detail += [f"{partly} partly checked"] if partly else []
        parts.append(f"{count} {status}" + (f" ({', '.join(detail)})" if detail else ""))
    if not cells:
        return "no cell ran"
    return ", ".join(parts) + (", so nothing was built" if built_nothing(cells) else "")


def headline(cells: Sequence[CellResult]) -> str:
    troubled = worst_first(cells)
    first = f". {troubled[0].id}: {cause_of(troubled[0])}" if troubled else ""
    return tally(cells) + first
