"""A likely cause for a failure that no ordinary rule explains.

Fallback rules have wide patterns, such as "any HIP status". Those would fit many harmless lines, so
they see only the error lines of a run that is already known to have failed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from doctor.logs.hits import Hit, quote
from doctor.logs.lines import same_quotes
from doctor.logs.messages import Message
from doctor.logs.rules import Rank, RuleSet
from doctor.logs.surroundings import complaints_before, ends_job

_REACH_LINES = 30
_CONTINUATION_LINES = 2


def with_likely_cause(root: Hit, faults: Sequence[Hit], rules: RuleSet) -> Hit:
    """The root with the cause of the first fallback rule that fits, or else unchanged."""
    if root.rule.vague:
        exact = _explained(root, " ".join(_error_lines(root)), rules)
        return exact if exact and exact.cause != root.cause else root
    if root.cause != "unknown" or root.rule.fix:
        return root
    later = (
        hit
        for hit in faults
        if hit.rank == Rank.UNEXPLAINED and 0 < hit.line - root.line <= _REACH_LINES
    )
    by_errors = (_explained(hit, " ".join(_error_lines(hit)), rules) for hit in (root, *later))
    return next(filter(None, by_errors), None) or _by_earlier_complaint(root, rules) or root


def _explained(hit: Hit, text: str, rules: RuleSet) -> Hit | None:
    for rule, match in rules.fallback_matches(same_quotes(text)):
        if not rule.near or (hit.scene and rule.near.search(hit.scene.nearby)):
            values = {"subject": rule.subject, **match.groupdict("")}
            return replace(hit, rule=rule, cause=rule.cause, values=values)
    return None


def _by_earlier_complaint(root: Hit, rules: RuleSet) -> Hit | None:
    """Many programs give their reason as a remark or a warning, and then say only "giving up"."""
    for line in complaints_before(root.scene) if root.scene else ():
        if found := _explained(root, line.text, rules):
            found.evidence = [quote(root.evidence[0].file or "", line), *root.evidence]
            return found
    return None


def _error_lines(hit: Hit) -> Iterator[str]:
    """The message with the lines that finish its sentence, or else what the failed command said."""
    if not hit.scene or hit.rank == Rank.EXIT:
        yield from (item.text for item in hit.evidence[:2])
        return
    message = Message(hit.scene)
    yield message.text
    if not message.is_joined and message.text.endswith((":", ",", "'")):
        following = hit.scene.after(_CONTINUATION_LINES)
        yield from (line.text for line in takewhile(lambda line: not ends_job(line), following))
