"""The packages that the tree looks up, and those that it downloads."""

from __future__ import annotations

import glob
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from doctor.checkout import checkout, needs, projects
from doctor.checkout.knowledge import (
    Package,
    package_named,
    package_of,
    project_facts,
    stated_lookup,
)
from doctor.checkout.language.trace import Lookup
from doctor.checkout.language.values import known, split
from doctor.checkout.probe import Answer, Answers, ask_cmake
from doctor.checkout.survey import Survey, said_about, survey
from doctor.checks.downloads import check_downloads
from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome, Skip
from doctor.core.model import Evidence, Finding, Fix, Severity
from doctor.fixes.advice import install, options

_AFTER = ("cxx.compiler", "cmake.version")
_ANY_PREFIX = "If it is installed somewhere else, add its prefix to CMAKE_PREFIX_PATH."
_FIRST_PREFIX = "Put its prefix first in CMAKE_PREFIX_PATH."
_OLD_POLICIES = "Compatibility with CMake < 3.5 has been removed"


def check_packages(context: Context) -> Outcome:
    if checkout(context) is None:
        return _check_without_tree(context)
    found = survey(context)
    unmet = found.unmet(found.trace)
    findings = [
        _unmet(context, found, package, lookups)
        for package, lookups in unmet.items()
        if not _wants_hip(found, lookups[0])
    ]
    findings += [
        *_left_out(context, found),
        *_misplaced(context, found),
        *_other_ck(context, found),
        *_missing_modules(context, found),
    ]
    needed = [look for look in found.trace.lookups if needs.is_required(look, found.tree.project)]
    states = {p.title: p not in unmet for p in needs.by_package(needed) if not p.checked_elsewhere}
    reason = "" if unmet else f"found {', '.join(states)}" if states else "nothing more is needed"
    return Outcome(reason, findings, {"dependencies": states})


def _wants_hip(found: Survey, lookup: Lookup) -> bool:
    """A package that fails for want of HIP is not at fault, and another check reports HIP."""
    answer = found.answer(lookup)
    return bool(
        answer and not found.has("hip") and re.search(r"dependency hip\b", answer.complaint)
    )


def _unmet(context: Context, found: Survey, package: Package, lookups: list[Lookup]) -> Finding:
    tree, without = found.tree, found.without(package)
    lookup = next((look for look in lookups if not look.quiet), lookups[0])
    answer = found.answer(lookup) or Answer(False)
    result = _describe(context, tree.facts.title, lookup, answer, has_hip=found.has("hip"))
    if result.id == "dependency.missing" and not answer.complaint:
        result = _refine(context, found, lookup, result)
    # A search path that could not be worked out may be where the tree finds it.
    severity: Severity = "error" if lookup.fully_known else "warning"
    return replace(
        result,
        severity=severity,
        evidence=(tree.evidence(str(lookup), lookup.site), *result.evidence),
        fix=needs.offering(result.fix, without),
    )


def _describe(context: Context, who: str, lookup: Lookup, answer: Answer, has_hip: bool) -> Finding:
    package = package_of(lookup)
    title = package.title
    commands = () if package.comes_with_hip and has_hip else install(context, *package.install)
    cause, evidence = package.cause, [answer.complaint]
    if _OLD_POLICIES in answer.complaint:
        cause, summary = "cmake.policy-minimum", f"CMake refuses the package {title} as too old."
        defines = {"CMAKE_POLICY_VERSION_MINIMUM": "3.5"}
        fix = Fix(f"Configure with {options(defines)}.", defines=defines)
    elif answer.complaint:
        summary = f"{who} needs {title}, and the one in {answer.path} is incomplete."
        fix = _complete(context, lookup, answer)
    elif answer.refused_versions:
        cause, seen = "dependency.version", ", ".join(answer.refused_versions)
        summary = f"{who} needs {title} {lookup.version}, and CMake finds only {seen}."
        fix = Fix(f"Install {title} {lookup.version}. {_FIRST_PREFIX}")
    else:
        wanted = f"{title} {lookup.version}".strip()
        summary = f"{who} needs {wanted}, and CMake does not find it."
        advice = package.advice if package.advice and not commands else f"Install {title}."
        fix = Fix(f"{advice} {_ANY_PREFIX}", commands)
    return finding(cause, summary, subject=title, evidence=evidence, fix=fix)


def _complete(context: Context, lookup: Lookup, answer: Answer) -> Fix:
    """No command installs the package itself: it may be the distro's that falls short."""
    title = package_of(lookup).title
    if wanted := re.search(r"because dependency (\S+) could not", answer.complaint):
        other = package_named(wanted[1])
        return Fix(f"Install {other.title}, which {title} needs.", install(context, *other.install))
    exports = {
        name: f"{answer.path}/{lookup.name}{name}Targets.cmake" for name in lookup.components
    }
    absent = [name for name, path in exports.items() if not context.runner.exists(path)]
    if absent and re.search(r"Targets\.cmake|[Cc]omponent", answer.complaint):
        return Fix(f"Install a {title} with the components {', '.join(absent)}. {_FIRST_PREFIX}")
    return Fix(f"Reinstall {title}, or put a whole one first in CMAKE_PREFIX_PATH.")


def _refine(context: Context, found: Survey, lookup: Lookup, result: Finding) -> Finding:
    """Say more where the package is there after all, in a form that this lookup does not take."""
    package = package_of(lookup)
    if lookup.command == "find_path" and (header := found.elsewhere(lookup)):
        summary = (
            f"{package.title} is installed as {header}, but the source includes {lookup.name}."
        )
        return replace(result, summary=summary, fix=_show_header(context, lookup, header))
    if lookup.command == "find_package" and lookup.config_only and found.has(package.name):
        summary = f"{package.title} is installed, but without the CMake package that is asked for."
        return replace(
            result, summary=summary, fix=Fix(f"Install a CMake build of it. {_ANY_PREFIX}")
        )
    if package.name == "composable-kernel" and (pinned := found.tree.pinned_ck):
        text = f"{result.fix.text} This source pins its commit {pinned}."
        return replace(result, fix=replace(result.fix, text=text))
    return result


def _show_header(context: Context, lookup: Lookup, header: str) -> Fix:
    """Make an installed header appear under the name that the source includes."""
    if header.endswith(f"/{lookup.name}"):
        defines = {lookup.variable: header.removesuffix(f"/{lookup.name}")}
        return Fix(f"Configure with {options(defines)}.", defines=defines)
    home = context.runner.environ.get("HOME", "")
    as_user = context.runner.is_host and not context.runner.is_root and home.startswith("/")
    include = f"{home}/.local/include" if as_user else "/usr/local/include"
    link = posixpath.join(include, lookup.name)
    sudo = "" if as_user or context.runner.is_root else "sudo "
    commands = (
        sudo + shlex.join(["mkdir", "-p", posixpath.dirname(link)]),
        sudo + shlex.join(["ln", "-sf", header, link]),
    )
    defines = {lookup.variable: include} if as_user else {}
    then = f", and configure with {options(defines)}" if defines else ""
    return Fix(f"Link the header as {link}{then}.", commands, defines)


def _misplaced(context: Context, found: Survey) -> Iterator[Finding]:
    """CMake believes -DHALF_INCLUDE_DIR=..., and only the compiler finds that it is wrong."""
    for lookup in found.trace.lookups:
        package, folder = package_of(lookup), dict(lookup.settings).get(lookup.variable, "")
        if lookup.command != "find_path" or found.tree.project not in package.required_by:
            continue
        names = [word for word in lookup.arguments if word in package.lookups]
        if folder and not any(context.runner.exists(f"{folder}/{name}") for name in names):
            yield finding(
                "dependency.missing",
                f"{lookup.variable} is {folder}, which holds no {lookup.name}.",
                severity="warning",  # the compiler may still find it in a folder of its own
                subject=package.title,
                evidence=[found.tree.evidence(str(lookup), lookup.site)],
                fix=Fix(
                    f"Leave {lookup.variable} out, or name the folder that holds {lookup.name}."
                ),
            )


def _left_out(context: Context, found: Survey) -> Iterator[Finding]:
    """What the tree does without, saying so in a warning that is easily missed."""
    unmet = found.unmet(found.trace)
    for package, lookups in needs.by_package(found.failed(found.trace)).items():
        warning = said_about(lookups[-1], found.trace, found.trace.warnings)
        if warning and package.install and package not in unmet:
            yield finding(
                "dependency.missing",
                f"{package.title} is not found, so the build leaves out what uses it.",
                severity="info",
                subject=package.title,
                evidence=[found.tree.evidence(*warning)],
                fix=Fix(f"Install {package.title} to have it.", install(context, *package.install)),
            )


def _other_ck(context: Context, found: Survey) -> Iterator[Finding]:
    """MIOpen's lookup takes any CK, although it is written against one commit."""
    pinned = found.tree.pinned_ck or ""
    lookup = next((look for look in found.trace.lookups if look.name == "composable_kernel"), None)
    answer = found.answer(lookup) if lookup else None
    if not answer or not answer.found or not re.fullmatch(r"[0-9a-f]{7,40}", pinned):
        return
    header = answer.path.rpartition("/cmake/")[0].rpartition("/lib")[0] + "/include/ck/version.h"
    commit = re.search(r"CK_COMMIT_ID +([0-9a-f]{40})", context.runner.read_text(header) or "")
    if commit and not commit[1].startswith(pinned):
        yield finding(
            "dependency.version",
            f"The installed CK is commit {commit[1][:12]}, and this source pins {pinned[:12]}.",
            severity="info",
            subject="composable_kernel",
            evidence=[Evidence(commit[0], header)],
            fix=Fix("If code that uses CK fails to compile, build the pinned commit."),
        )


def _missing_modules(context: Context, found: Survey) -> Iterator[Finding]:
    """The lookup takes a rocm-cmake of any age, which then lacks a module."""
    answered = found.answers.by_lookup.items()
    answer = next(
        (a for look, a in answered if a.found and package_of(look).name == "rocm-cmake"), None
    )
    if answer is None or not answer.module_folders:
        return
    folders = [*answer.module_folders, *split(found.trace.values.get("CMAKE_MODULE_PATH", ""))]
    if not known("".join(folders)):
        return
    paths = context.runner.glob(*(f"{glob.escape(folder)}/ROCM*.cmake" for folder in folders))
    present = {posixpath.basename(path) for path in (*paths, *found.tree.files.scripts)}
    for name, site in found.trace.modules:
        if name.startswith("ROCM") and site.certain and f"{name}.cmake" not in present:
            yield finding(
                "dependency.version",
                f"The rocm-cmake in {answer.path} has no module {name}.",
                subject="rocm-cmake",
                evidence=[found.tree.evidence(f"include({name})", site)],
                fix=Fix(f"Install the rocm-cmake of this source's ROCm release. {_FIRST_PREFIX}"),
            )
            return


def _check_without_tree(context: Context) -> Outcome:
    facts = [project_facts(name) for name in projects(context)]
    always = {stated_lookup(text): each.title for each in facts[::-1] for text in each.always_needs}
    usually = [stated_lookup(text) for each in facts for text in each.usually_needs]
    if not always:
        raise Skip("no --source")
    answers = Answers()
    ask_cmake(context, [*always, *usually], answers, prefixes=["/opt/rocm"])
    failed = {lookup: answer for lookup, answer in answers.by_lookup.items() if not answer.found}
    # With no project named, the one that needs it may not be the one that the user builds.
    severity: Severity = "error" if context.request.project else "warning"
    findings = [
        replace(_describe(context, who, lookup, failed[lookup], has_hip=True), severity=severity)
        for lookup, who in always.items()
        if lookup in failed
    ]
    reason = "" if findings else f"found {_titles(list(always))}"
    if context.request.project and (optional := [lookup for lookup in usually if lookup in failed]):
        findings.append(_usually_needed(facts[0].title, optional))
    return Outcome(reason, findings)


def _usually_needed(who: str, lookups: Sequence[Lookup]) -> Finding:
    return finding(
        "dependency.missing",
        f"Some releases of {who} also use {_titles(lookups)}, which CMake does not find.",
        severity="info",
        subject="optional packages",
        fix=Fix("Give --source to learn which ones a checkout needs, and how to do without them."),
    )


def _titles(lookups: Sequence[Lookup]) -> str:
    return ", ".join(package.title for package in needs.by_package(lookups))


CHECKS = (
    Check("dependency.packages", check_packages, after=_AFTER),
    Check("network.downloads", check_downloads, after=_AFTER),
)
