"""The errors of a trial configure that no missing package explains."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from doctor.checkout import required_checkout
from doctor.checks.dependency import FIRST_PREFIX, OLD_POLICIES, old_policies
from doctor.checks.unforeseen import explain_output
from doctor.cmake.solver import Blocker, Solution
from doctor.cmake.switches import Switches
from doctor.cmake.transcript import Message
from doctor.cmake.trial import Trial, first_trial
from doctor.core.causes import finding
from doctor.core.check import Context
from doctor.core.model import Evidence, Finding, Fix
from doctor.fixes.advice import is_worked_around, options

# These can come from the trial's temp directory or read-only checkout, and not affect a real build.
_OUR_OWN_LIMITS = re.compile("No space left on device|Read-only file system|Disk quota exceeded")


def blockers(
    context: Context, trial: Trial, errors: Sequence[Message]
) -> tuple[list[Blocker], list[Message]]:
    """The errors of known kinds as blockers, and the rest."""
    switches = Switches(required_checkout(context), trial.cache)
    known, rest = [], []
    for error in errors:
        blocker = (
            _old_project(error)
            or _absent_module(trial, error)
            or _file_download(context, error, switches)
            or _refused_options(context, error, switches)
        )
        if blocker:
            evidence = required_checkout(context).evidence_at(error.text[:300], error.stack)
            known.append(replace(blocker, finding=replace(blocker.finding, evidence=(evidence,))))
        else:
            rest.append(error)
    return known, rest


def _old_project(error: Message) -> Blocker | None:
    return (
        Blocker(old_policies("a CMake file of this source")) if OLD_POLICIES in error.text else None
    )


def _absent_module(trial: Trial, error: Message) -> Blocker | None:
    """The lookup accepts any version of rocm-cmake, and an old one may lack a module."""
    module = re.search(r"find (?:requested|load) file: (ROCM\w+)", error.text)
    found = (lookup for lookup in trial.transcript.lookups if lookup.found)
    path = next((each.path for each in found if each.package.name == "rocm-cmake"), None)
    if not module or not path:
        return None
    summary = f"The rocm-cmake in {path} has no module {module[1]}."
    fix = Fix(f"Install the rocm-cmake of this source's ROCm release. {FIRST_PREFIX}")
    return Blocker(finding("dependency.version", summary, subject="rocm-cmake", fix=fix))


def _file_download(context: Context, error: Message, switches: Switches) -> Blocker | None:
    """An error of file(DOWNLOAD), or the tree's error about the STATUS that it returned."""
    if context.request.network or not error.stack or not switches.is_in_tree(error.stack[0]):
        return None
    call = error.stack[0]
    nearby = required_checkout(context).commands_in(call.file)
    tested = {word for each in switches.conditions((call,))[:1] for word in each.words}
    for command in reversed([command for command in nearby if command.line <= call.line]):
        words = {word.strip("${}") for word in command.arguments}
        if command.line != call.line and tested.isdisjoint(words):
            continue
        match command.name, *command.arguments:
            case "file", "DOWNLOAD", url, *_:
                summary = f"Configure downloads {url}, and fails without the internet."
                fix = Fix("Configure with a network, or install what it would download.")
                found = finding(
                    "network.download", summary, severity="warning", subject=url, fix=fix
                )
                return Blocker(found, [error.stack])
            case "list", "GET", status, *_:
                tested.add(status)
    return None


def _refused_options(context: Context, error: Message, switches: Switches) -> Blocker | None:
    if not error.is_the_trees or error not in first_trial(context).transcript.errors:
        return None
    typed = context.request.typed_options
    tested = switches.tested_by(switches.nearest_conditions(error.stack))
    if not (blamed := {name: typed[name] for name in tested if name in typed}):
        return None
    summary = f"Configure stops with {options(blamed)}."
    fix = Fix("Change the options as the message says.")
    found = finding("option.conflict", summary, subject=next(iter(blamed)), fix=fix)
    return Blocker(found, [error.stack], keep=typed)


def unfinished(context: Context, solved: Solution) -> Iterator[Finding]:
    """Warn if a missing dependency stopped CMake before it had looked for all the others."""
    if _lacks_something(context, solved) and (solved.errors or not solved.trial.reached_the_end):
        summary = (
            "CMake could not finish without the missing dependencies, so the source may need "
            "more than is listed. Its later errors may be only consequences."
        )
        evidence = _quoted(context, solved)
        yield finding("configure.incomplete", summary, severity="warning", evidence=evidence)


def unexplained(context: Context, solved: Solution) -> Iterator[Finding]:
    """Why the tree does not configure although nothing is missing."""
    if _lacks_something(context, solved) or not solved.plain or solved.plain.ok:
        return
    output, evidence = solved.plain.output, _quoted(context, solved)
    if limit := _OUR_OWN_LIMITS.search(output):
        summary = f"The doctor's private copy of the source did not configure: {limit[0]}."
        fix = Fix("Set TMPDIR to a directory with more room, or configure the source by hand.")
        yield finding(
            "configure.incomplete", summary, severity="warning", evidence=evidence, fix=fix
        )
        return
    fix = Fix("Start from CMake's message. No missing package explains it.")
    cause = "code.error" if "Parse error" in output else "unknown"
    found = explain_output(context, output) or finding(
        cause, "The source does not configure.", fix=fix
    )
    yield replace(found, evidence=evidence or found.evidence)


def _lacks_something(context: Context, solved: Solution) -> bool:
    earlier = (found for found in context.earlier_findings if found.severity == "error")
    return bool(solved.remaining) or not all(map(is_worked_around, earlier))


def _quoted(context: Context, solved: Solution) -> tuple[Evidence, ...]:
    tree = required_checkout(context)
    quoted = (tree.evidence_at(error.text[:300], error.stack) for error in solved.errors)
    return tuple(dict.fromkeys(quoted))[:3]
