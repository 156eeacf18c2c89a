"""Whether a log proves a cause, or only suggests it."""

from doctor.core.model import Confidence
from doctor.logs.hits import Hit
from doctor.logs.rules import Rank
from doctor.logs.subjects import Subject, recognise
from doctor.logs.wording import advice_for


def confidence_of(hit: Hit) -> Confidence:
    if hit.rule.confidence or hit.severity == "info":
        return hit.rule.confidence or "certain"
    if hit.inferred or hit.cause == "unknown" or hit.cause in hit.rule.candidates:
        return "likely"
    # The candidates of a stated cause are what may lie behind it, and do not put it in doubt.
    is_stated = hit.rank <= Rank.GENERAL or (hit.rank != Rank.SYMPTOM and not hit.rule.candidates)
    return "certain" if is_stated and (hit.rule.is_users or not _is_deduced(hit)) else "likely"


def _is_deduced(hit: Hit) -> bool:
    """The line shows an effect, and other causes have the same one."""
    # An unheard-of program or library may be a piece of a broken command, or the build's own.
    is_unheard_of = hit.rule.transient and hit.rank == Rank.GENERAL and not hit.rule.fix
    if is_unheard_of and hit.cause == "dependency.missing":
        return recognise(hit.subject) == Subject()
    return advice_for(hit.cause).is_deduced
