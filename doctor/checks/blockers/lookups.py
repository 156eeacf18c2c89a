"""The lookups that failed in a trial configure, and which of them the build cannot do without."""

import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from doctor.checkout import required_checkout
from doctor.checkout.knowledge import Package, package_named
from doctor.checks.dependency import ANY_PREFIX, describe, header_under_another_name
from doctor.cmake.solver import Blocker
from doctor.cmake.switches import Switches
from doctor.cmake.transcript import Lookup, Message, Stack, Transcript, lacked_dependency
from doctor.cmake.trial import Trial, first_trial
from doctor.core.causes import finding
from doctor.core.check import Context
from doctor.core.model import Evidence, Finding, Fix
from doctor.fixes.advice import configure_with, install
from doctor.fixes.unknown_packages import package_with
from doctor.toolchain.installs import prefix_of
from envs.queries.providers import Kind, Wanted

_KINDS: dict[str, Kind] = {
    "find_package": "cmake",
    "find_path": "header",
    "find_file": "header",
    "find_library": "library",
    "find_program": "program",
}


def blockers(context: Context, trial: Trial) -> tuple[list[Blocker], list[Message]]:
    """A blocker for each package that is needed and missing, and the errors that are left."""
    tree = required_checkout(context)
    switches = Switches(tree, trial.cache)
    lookups, errors = _with_unrecorded(trial.transcript, switches)
    present = {lookup.package for lookup in lookups if lookup.found}
    # FetchContent would supply these in a real build. A trial does not download them.
    fetched = {package_named(download.name) for download in trial.transcript.downloads}
    failed = [each for each in lookups if not each.found and each.package not in fetched]
    needs: dict[Package, list[tuple[Lookup, Stack]]] = {}
    for lookup in failed:
        package = lookup.package
        is_known_need = tree.project in package.required_by and "QUIET" not in lookup.arguments
        if lookup.required or lookup.aborts or (is_known_need and package not in present):
            needs.setdefault(package, []).append((lookup, lookup.stack))
    # An option may remove a lookup and leave something that links to the package.
    earlier = first_trial(context).transcript.lookups
    failed += [each for each in earlier if not each.found and each.package not in fetched]
    unexplained = []
    for error in errors:
        causes = [each for each in failed if _follows_from(error, each, switches)]
        if not causes:
            unexplained.append(error)
        for cause in causes if _lists_variables(error) else causes[:1]:
            if cause.package not in needs or cause not in lookups:
                stack = (*error.stack, *cause.stack) if cause in lookups else error.stack
                needs.setdefault(cause.package, []).append((cause, stack))
    found = [_blocker(context, uses, present) for uses in needs.values()]
    return found, unexplained


def _with_unrecorded(
    transcript: Transcript, switches: Switches
) -> tuple[list[Lookup], list[Message]]:
    """Some lookups leave only an error: pkg-config's, and those that come before project()."""
    lookups, errors = list(transcript.lookups), []
    for error in transcript.errors:
        command = switches.command_at(error.stack[0]) if error.stack else None
        if "pkg-config tool not found" in error.text:
            lookups.append(Lookup("find_package", ("PkgConfig",), error.stack, aborts=True))
        elif command and command.arguments and re.match("find_|pkg_(check|search)_", command.name):
            is_absent = re.search("(?i)not (be )?found|not find|None of the", error.text)
            complaint = "" if is_absent else error.text
            lookup = Lookup(command.name, command.arguments, error.stack)
            lookups.append(replace(lookup, complaint=complaint, aborts=True))
        else:
            errors.append(error)
    return lookups, errors


def _lists_variables(error: Message) -> bool:
    """Whether this is the one error in which CMake lists every NOTFOUND variable in use."""
    return "they are set to NOTFOUND" in error.text


def _follows_from(error: Message, lookup: Lookup, switches: Switches) -> bool:
    package = lookup.package
    names = {name.lower() for name in (lookup.name, package.title, package.targets) if name}
    if error.is_the_trees:
        conditions = switches.conditions(error.stack)
        tested = {name.lower() for name in switches.tested_by(conditions)}
        words = (word for each in conditions for word in each.words)
        targets = {part.lower() for word in words if "::" in word for part in word.split("::")}
        return lookup.variable.lower() in tested or not names.isdisjoint(targets)
    if _lists_variables(error):
        return lookup.variable in error.text.split()
    if absent := re.search(
        r'Unknown CMake command "(\w+)|find (?:requested|load) file: (\w+)', error.text
    ):
        # A package's commands and modules start with its name, as ROCMSetupVersion does.
        prefix = (absent[1] or absent[2])[:4].lower()
        return lookup.command == "find_package" and lookup.name.lower().startswith(prefix)
    linked = re.findall(r"([\w.+-]+)::([\w+-]+)", error.text)
    return any(part.lower() in names | {lookup.arguments[0].lower()} for t in linked for part in t)


def _blocker(
    context: Context, uses: list[tuple[Lookup, Stack]], present: Collection[Package]
) -> Blocker:
    tree, lookup = required_checkout(context), uses[0][0]
    package = lookup.package
    found = describe(context, tree.title, lookup)
    if found.id == "dependency.missing" and not lookup.complaint:
        found = _refined(context, lookup, found, is_present=package in present)
    found = replace(found, evidence=(tree.evidence_at(str(lookup), lookup.stack), *found.evidence))
    if is_reported_already(context, found):
        return Blocker(found)
    return Blocker(found, [stack for _, stack in uses], lookup=lookup)


def with_distro_package(context: Context, blocker: Blocker) -> Finding:
    """For a dependency that our tables do not know, ask the distro which package has it."""
    found, lookup = blocker.finding, blocker.lookup
    if not lookup or found.id != "dependency.missing" or lookup.complaint or lookup.path:
        return found
    wanted = Wanted(_KINDS.get(lookup.command, "pkg-config"), lookup.name)
    if lookup.package.install or not (known := package_with(context, wanted)):
        return found
    name, commands = known
    return replace(found, fix=Fix(f"Install the package {name}. {ANY_PREFIX}", commands))


def is_reported_already(context: Context, found: Finding) -> bool:
    """HIP, Boost and Python have checks of their own, which say more than "not found"."""
    lacked = {lacked_dependency(item.text) for item in found.evidence} - {""}
    family = package_named("hip" if "hip" in lacked else found.subject).checked_by
    earlier = [each for each in context.earlier_findings if each.severity == "error"]
    return bool(family) and any(
        e.id.startswith(f"{family}.") or e.subject in lacked for e in earlier
    )


def _refined(context: Context, lookup: Lookup, found: Finding, *, is_present: bool) -> Finding:
    """Improve the finding if the package is installed, but in a form that the lookup misses."""
    package = lookup.package
    if lookup.command == "find_path":
        return header_under_another_name(context, lookup, found)
    if lookup.command == "find_program":
        return _program_under_another_name(context, lookup, found)
    if is_present and "CONFIG" in lookup.arguments:
        summary = f"{package.title} is installed, but without the CMake package that is asked for."
        return replace(
            found, summary=summary, fix=Fix(f"Install a CMake build of it. {ANY_PREFIX}")
        )
    if package.name == "composable-kernel" and (pinned := required_checkout(context).pinned_ck):
        text = f"{found.fix.text} This source pins its commit {pinned}."
        return replace(found, fix=replace(found.fix, text=text))
    return found


def _program_under_another_name(context: Context, lookup: Lookup, found: Finding) -> Finding:
    """Without NAMES, as in `find_program(UNZIP lbunzip2 bunzip2)`, only the first is a name."""
    others = (word for word in lookup.arguments[2:] if word in lookup.package.programs)
    if not (path := next(filter(None, map(context.runner.which, others)), None)):
        return found
    summary = f"{path} is installed, but the source's lookup finds only {lookup.name}."
    return replace(found, summary=summary, fix=configure_with({lookup.variable: path}))


def remarks(context: Context, transcript: Transcript, reported: Collection[str]) -> list[Finding]:
    """Findings about lookups that do not stop configure."""
    return [
        found
        for lookup in transcript.lookups
        if lookup.package.title not in reported
        for remark in (_wrong_directory, _left_out, _other_ck)
        for found in remark(context, lookup, transcript)
    ]


def _wrong_directory(context: Context, lookup: Lookup, _: Transcript) -> Iterator[Finding]:
    """CMake does not verify -DHALF_INCLUDE_DIR=..., so a wrong path fails only when compiling."""
    package, variable = lookup.package, lookup.variable
    directory = context.request.defines.get(variable)
    if lookup.command != "find_path" or not directory or not package.required_by:
        return
    if not context.runner.exists(posixpath.join(directory, lookup.name)):
        yield finding(
            "dependency.missing",
            f"{variable} is {directory}, which holds no {lookup.name}.",
            severity="warning",  # the compiler may still find it in a directory of its own
            subject=package.title,
            evidence=[required_checkout(context).evidence_at(str(lookup), lookup.stack)],
            fix=Fix(f"Leave {variable} out, or name the directory that holds {lookup.name}."),
        )


def _left_out(context: Context, lookup: Lookup, transcript: Transcript) -> Iterator[Finding]:
    """An optional package is missing. The tree only prints a warning, which is easy to miss."""
    package = lookup.package
    if lookup.found or not (package.lookups and package.install):
        return
    switches = Switches(required_checkout(context), {})
    for warning in transcript.warnings:
        if any(lookup.variable in each.words for each in switches.conditions(warning.stack)):
            yield finding(
                "dependency.missing",
                f"{package.title} is not found, so the build leaves out what uses it.",
                severity="info",
                subject=package.title,
                evidence=[required_checkout(context).evidence_at(warning.text, warning.stack)],
                fix=Fix(f"Install {package.title} to use it.", install(context, *package.install)),
            )


def _other_ck(context: Context, lookup: Lookup, _: Transcript) -> Iterator[Finding]:
    """MIOpen's lookup takes any CK, although MIOpen is written against one commit."""
    if lookup.name != "composable_kernel" or not lookup.found:
        return
    pinned = required_checkout(context).pinned_ck or ""
    header = f"{prefix_of(lookup.path)}/include/ck/version.h"
    commit = re.search(r"CK_COMMIT_ID +([0-9a-f]{40})", context.runner.read_text(header) or "")
    if commit and re.fullmatch(r"[0-9a-f]{7,40}", pinned) and not commit[1].startswith(pinned):
        yield finding(
            "dependency.version",
            f"The installed CK is commit {commit[1][:12]}, and this source pins {pinned[:12]}.",
            severity="info",
            subject="composable_kernel",
            evidence=[Evidence(commit[0], header)],
            fix=Fix("If code that uses CK fails to compile, build the pinned commit."),
        )
