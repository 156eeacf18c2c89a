"""`--install-missing`: building in a layer that has the packages whose absence blocked the cell."""

from collections.abc import Callable
from dataclasses import replace

from ci.cell.context.job import Job
from ci.results import CellResult
from doctor.core.model import Finding
from envs.catalog.packages import installed_by

# One missing package can hide the next. This is far more than a real tree takes.
_MOST_ROUNDS = 8


def with_missing_packages(job: Job, attempt: Callable[[Job], CellResult]) -> CellResult:
    """Make the attempt again for as long as the doctor names packages that would unblock it.

    Each run starts from the plain environment, so a package that is no longer needed drops out.
    """
    result = attempt(job)
    if not job.options.install_missing:
        return result
    if job.environment.is_host:
        remark = "--install-missing never changes the host; `rocm-doctor fix --apply` does"
        return _remarked(result, remark) if result.status == "blocked" else result
    for _ in range(_MOST_ROUNDS):
        if not _add_advised_packages(job, result):
            break
        result = attempt(job)
    if added := job.environment.added_packages:
        return _remarked(replace(result, added_packages=added), f"added {', '.join(added)}")
    return result


def will_install(job: Job, found: Finding) -> bool:
    """Whether another attempt will add packages for this finding."""
    may_install = job.options.install_missing and not job.environment.is_host
    is_automatic = found.severity == "error" and not found.fix.manual
    advised = may_install and is_automatic and installed_by(found.fix.commands)
    return bool(advised and set(advised[1]).difference(job.environment.added_packages))


def _add_advised_packages(job: Job, result: CellResult) -> bool:
    """False if there is none that the environment does not have yet."""
    before = job.environment.added_packages
    for found in result.errors if result.status == "blocked" else ():
        if will_install(job, found) and (advised := installed_by(found.fix.commands)):
            job.environment = job.environment.with_packages(*advised)
    if new := [name for name in job.environment.added_packages if name not in before]:
        job.announce(f"trying again with {', '.join(new)}")
    return bool(new)


def _remarked(result: CellResult, remark: str) -> CellResult:
    return replace(result, reason="; ".join(filter(None, (result.reason, remark))))
