"""The one catalogue of causes, shared by checks and log rules. One data file per family."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from doctor.core.model import Blame, Evidence, Finding, Fix, Severity
from envs.support.datafile import read_bundled
from envs.support.errors import unknown

CATALOGUE = Path(__file__).parents[1] / "data" / "causes"


@dataclass(frozen=True)
class Cause:
    id: str
    title: str
    blame: Blame
    explanation: str
    fix: str
    needs: tuple[str, ...] = ()
    """What to install, by the names that the distro files map to packages."""


@cache
def _family(name: str) -> dict[str, Cause]:
    path = CATALOGUE / f"{name}.toml"
    entries = read_bundled(path) if name.isalpha() and path.exists() else {}
    for entry in entries.values():
        entry |= {key: " ".join(entry[key].split()) for key in ("explanation", "fix")}
        entry["needs"] = tuple(entry.get("needs", ()))
    return {cause_id: Cause(cause_id, **entry) for cause_id, entry in entries.items()}


def all_causes() -> dict[str, Cause]:
    families = (_family(path.stem) for path in sorted(CATALOGUE.glob("*.toml")))
    return {cause_id: cause for family in families for cause_id, cause in family.items()}


def find_cause(cause_id: str) -> Cause | None:
    return _family(cause_id.partition(".")[0]).get(cause_id)


def cause(cause_id: str) -> Cause:
    if found := find_cause(cause_id):
        return found
    raise unknown("cause", cause_id, all_causes())


def finding(
    cause_id: str,
    summary: str,
    *,
    severity: Severity = "error",
    subject: str = "",
    evidence: Iterable[str | Evidence] = (),
    fix: Fix | None = None,
) -> Finding:
    """A finding with the catalogue's blame, and its advice unless a more exact `fix` is known."""
    entry = cause(cause_id)
    quoted = tuple(Evidence(item) if isinstance(item, str) else item for item in evidence if item)
    return Finding(cause_id, severity, entry.blame, summary, fix or Fix(entry.fix), subject, quoted)
