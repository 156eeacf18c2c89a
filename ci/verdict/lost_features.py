"""A cell can pass by leaving something out. If the base builds it, the change has broken it.

For example, a change misspells `find_package(rocMLIR)`. Its cell then turns MIOPEN_USE_MLIR off and
passes, while the base configures with that option on.
"""

from collections.abc import Iterator
from dataclasses import replace

from ci.results import CellResult, Judgement
from ci.verdict.outcome import label
from doctor.checkout.syntax import is_on
from doctor.core.causes import finding
from doctor.core.model import Finding, Fix

_BEFORE_CONFIGURE = ("environment", "doctor")
_ADVICE = "Correct the change. If it needs something new, add that to the environment first."


def may_have_lost_features(head: CellResult) -> bool:
    return _was_skipped(head) or any(_features_turned_off(head))


def with_lost_features(head: CellResult, base: CellResult) -> CellResult:
    """`head` has its verdict already. It becomes a new failure if it builds less than the base."""
    if not (lost := tuple(_lost(head, base))):
        return head
    new = [Judgement(label(found), "new") for found in lost]
    return replace(
        head,
        status=head.status if head.is_red else "failed",
        stage=head.stage if head.is_red or _was_skipped(head) else "configure",
        findings=(*lost, *(found for found in head.findings if found not in lost)),
        verdict="new",
        verdict_reason="The base builds something that the change does not.",
        judgements=(*new, *(item for item in head.judgements if item not in new)),
    )


def _lost(head: CellResult, base: CellResult) -> Iterator[Finding]:
    if _was_skipped(head) and base.stage not in _BEFORE_CONFIGURE:
        summary = f"The base builds this cell, but with the change {head.reason}."
        yield finding("code.error", summary, fix=Fix("Keep it, or drop the variant first."))
    for cause in _features_turned_off(head):
        # An option that the base does not have is a new feature, which nobody has lost.
        off = ((name, is_on(value)) for name, value in cause.fix.without.items())
        if names := [name for name, value in off if base.switches.get(name, value) != value]:
            summary = (
                f"The change loses a feature that the base builds ({', '.join(names)}). "
                f"{cause.summary}"
            )
            lost = finding("code.error", summary, subject=cause.subject, fix=Fix(_ADVICE))
            yield replace(lost, evidence=cause.evidence)


def _features_turned_off(cell: CellResult) -> Iterator[Finding]:
    return (f for f in cell.findings if f.fix.without and (f.subject or f.id) in cell.disabled)


def _was_skipped(cell: CellResult) -> bool:
    """Its variant needs an option or a file that the tree does not have."""
    return cell.status == "skipped" and cell.stage in _BEFORE_CONFIGURE
