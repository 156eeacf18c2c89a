"""What keeps a source tree from building here, as trial configures show it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from doctor.checkout import checkout
from doctor.checkout.knowledge import package_named
from doctor.checks.blockers import cmake_errors, fetches, lookups
from doctor.checks.blockers.looking_ahead import LookingAhead
from doctor.checks.dependency import check_without_tree
from doctor.cmake.command import first_command, with_fixes
from doctor.cmake.solver import Judgement, Solution
from doctor.cmake.trial import Trial, first_trial
from doctor.core.check import Check, Context, Outcome, once
from doctor.core.model import Finding
from doctor.fixes.advice import options

PACKAGES = "dependency.packages"
# The check that reports each of these causes. PACKAGES reports all others.
_OWN_CHECKS = {
    "network.download": "network.downloads",
    "cmake.policy-minimum": "cmake.policies",
    "option.conflict": "option.values",
}
_AFTER = ("cxx.compiler", "cmake.version")


@once
def solution(context: Context) -> Solution:
    first_trial(context)
    command = with_fixes(first_command(context), context.earlier_findings)
    return LookingAhead(context, command, partial(_judge, context)).solve()


def _judge(context: Context, trial: Trial) -> Judgement:
    lacking, rest = lookups.blockers(context, trial)
    named, rest = cmake_errors.blockers(context, trial, rest)
    return Judgement([*lacking, *fetches.blockers(context, trial), *named], rest)


def blocker_findings(context: Context) -> list[Finding]:
    solved = solution(context)
    advised = partial(lookups.with_distro_package, context)
    removed = [_offering(advised(blocker), changes) for blocker, changes in solved.removed]
    findings = [*removed, *map(advised, solved.remaining)]
    findings = [found for found in findings if not lookups.is_reported_already(context, found)]
    findings = [_weighed_against_downloads(context, found) for found in findings]
    return [*findings, *cmake_errors.unfinished(context, solved)]


@once
def _tree_findings(context: Context) -> Sequence[Finding]:
    return [*blocker_findings(context), *cmake_errors.unexplained(context, solution(context))]


def _weighed_against_downloads(context: Context, found: Finding) -> Finding:
    """If the tree can download a missing package, only an offline build fails, so only warn."""
    fetched = {package_named(each.name).title for each in first_trial(context).transcript.downloads}
    if found.id != "dependency.missing" or found.subject not in fetched:
        return found
    return replace(
        found, severity="warning", summary=f"In a build without the internet: {found.summary}"
    )


def _offering(found: Finding, changes: dict[str, str]) -> Finding:
    if not changes:
        return found
    if found.id == "option.conflict":
        text = f"Also configure with {options(changes)}."
        return replace(found, fix=replace(found.fix, text=text, defines=changes))
    text = f"{found.fix.text} Or build without it: {options(changes)}."
    return replace(found, fix=replace(found.fix, text=text, without=changes))


def findings_of(context: Context, check_id: str) -> list[Finding]:
    return [f for f in _tree_findings(context) if _OWN_CHECKS.get(f.id, PACKAGES) == check_id]


def check_packages(context: Context) -> Outcome:
    if checkout(context) is None:
        return check_without_tree(context)
    findings = findings_of(context, PACKAGES)
    transcript = first_trial(context).transcript
    findings += lookups.remarks(context, transcript, {found.subject for found in findings})
    needed = (lookup.package for lookup in transcript.lookups if lookup.required)
    states = {package.title: True for package in needed if not package.checked_by}
    states |= {found.subject: False for found in findings if found.id == "dependency.missing"}
    return Outcome.of(findings, "CMake finds everything that the source needs", dependencies=states)


def check_downloads(context: Context) -> Outcome:
    return Outcome.of(findings_of(context, "network.downloads"), "configure downloads nothing")


def check_policies(context: Context) -> Outcome:
    return Outcome.of(findings_of(context, "cmake.policies"), "this CMake accepts the source")


CHECKS = (
    Check(PACKAGES, check_packages, after=_AFTER, configures=True, head_start=first_trial),
    Check("network.downloads", check_downloads, after=_AFTER, configures=True),
    Check("cmake.policies", check_policies, after=_AFTER, configures=True),
)
