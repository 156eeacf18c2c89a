"""Findings for a package that CMake does not find, and the lookups that need no trial configure."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

from doctor.checkout import projects, required_checkout
from doctor.checkout.knowledge import package_named, project_facts
from doctor.checkout.syntax import is_on, literal
from doctor.cmake.transcript import Lookup, lacked_dependency
from doctor.cmake.trial import look_up
from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome, Skip
from doctor.core.model import Finding, Fix, Severity
from doctor.fixes.advice import configure_with, distro_profile, install, options, sudo
from doctor.toolchain import required_toolchain

ANY_PREFIX = "If it is installed somewhere else, add its prefix to CMAKE_PREFIX_PATH."
FIRST_PREFIX = "Put its prefix first in CMAKE_PREFIX_PATH."
OLD_POLICIES = "Compatibility with CMake < 3.5 has been removed"


def describe(context: Context, who: str, lookup: Lookup) -> Finding:
    """The finding for a failed lookup. `who` is the project that needs the package."""
    package = lookup.package
    title, cause, evidence = package.title, package.cause, [lookup.complaint[:400]]
    if OLD_POLICIES in lookup.complaint:
        return old_policies(f"the package {title}")
    if lookup.complaint or (lookup.command == "find_package" and lookup.path):
        where = f"in {lookup.path}" if lookup.path else "that is installed"
        summary = f"{who} needs {title}, and the one {where} is incomplete."
        fix = _complete(context, lookup)
    elif lookup.versions and lookup.version:
        cause, seen = "dependency.version", ", ".join(lookup.versions)
        summary = f"{who} needs {title} {lookup.version}, and CMake finds only {seen}."
        fix = Fix(f"Install {title} {lookup.version}. {FIRST_PREFIX}")
    else:
        has_hip = package.comes_with_hip and required_toolchain(context).install
        # The distro's packages of these are from a different ROCm release than its HIP.
        unfit = distro_profile(context).get("without", ())
        is_unfit = has_hip or not set(package.install).isdisjoint(unfit)
        commands = () if is_unfit else install(context, *package.install)
        wanted = f"{title} {lookup.version}".strip()
        summary = f"{who} needs {wanted}, and CMake does not find it."
        advice = package.advice if package.advice and not commands else f"Install {title}."
        fix = Fix(f"{advice} {ANY_PREFIX}", commands)
    return finding(cause, summary, subject=title, evidence=evidence, fix=fix)


def old_policies(what: str) -> Finding:
    option = "CMAKE_POLICY_VERSION_MINIMUM"
    summary = f"This CMake refuses {what}, which was written for a CMake before 3.5."
    fix = configure_with({option: "3.5"})
    return finding("cmake.policy-minimum", summary, subject=option, fix=fix)


def _complete(context: Context, lookup: Lookup) -> Fix:
    """For an incomplete package. It may be the distro's own, so no command reinstalls it."""
    title = lookup.package.title
    if wanted := lacked_dependency(lookup.complaint):
        other = package_named(wanted)
        return Fix(f"Install {other.title}, which {title} needs.", install(context, *other.install))
    exports = {
        name: f"{lookup.path}/{lookup.name}{name}Targets.cmake" for name in lookup.components
    }
    absent = [name for name, path in exports.items() if not context.runner.exists(path)]
    if absent and re.search(r"Targets\.cmake|[Cc]omponent", lookup.complaint):
        return Fix(f"Install a {title} with the components {', '.join(absent)}. {FIRST_PREFIX}")
    return Fix(f"Reinstall {title}, or put a complete one first in CMAKE_PREFIX_PATH.")


def header_under_another_name(context: Context, lookup: Lookup, found: Finding) -> Finding:
    """For example, Debian installs half.hpp where MIOpen includes half/half.hpp."""
    package = lookup.package
    names = [
        name
        for name in package.lookups
        if name != lookup.name and posixpath.basename(name) == posixpath.basename(lookup.name)
    ]
    others = look_up(context, [f"find_path(OTHER_{n} {literal(it)})" for n, it in enumerate(names)])
    if not (header := next((f"{o.path}/{o.name}" for o in others if o.found), None)):
        return found
    summary = f"{package.title} is installed as {header}, but the source includes {lookup.name}."
    return replace(found, summary=summary, fix=_link_header(context, lookup, header))


def _link_header(context: Context, lookup: Lookup, header: str) -> Fix:
    """Make an installed header appear under the name that the source includes."""
    if header.endswith(f"/{lookup.name}"):
        return configure_with({lookup.variable: header.removesuffix(f"/{lookup.name}")})
    home = context.runner.environ.get("HOME", "")
    as_user = context.runner.is_host and not context.runner.is_root and home.startswith("/")
    include = f"{home}/.local/include" if as_user else "/usr/local/include"
    link = posixpath.join(include, lookup.name)
    steps = (["mkdir", "-p", posixpath.dirname(link)], ["ln", "-sf", header, link])
    commands = tuple(("" if as_user else sudo(context)) + shlex.join(step) for step in steps)
    defines = {lookup.variable: include} if as_user else {}
    then = f", and configure with {options(defines)}" if defines else ""
    return Fix(f"Link the header as {link}{then}.", commands, defines)


def check_without_tree(context: Context) -> Outcome:
    facts = [project_facts(name) for name in projects(context)]
    always = {text: each.title for each in facts[::-1] for text in each.always_needs}
    usually = [text for each in facts for text in each.usually_needs]
    if not always:
        raise Skip("no --source")
    lookups = look_up(context, [*always, *usually])
    needed, optional = lookups[: len(always)], lookups[len(always) :]
    # Without --project, the user may be building a project that does not need the package.
    severity: Severity = "error" if context.request.project else "warning"
    findings = [
        replace(describe(context, who, lookup), severity=severity)
        for lookup, who in zip(needed, always.values(), strict=False)
        if not lookup.found
    ]
    reason = "" if findings else f"found {_titles(needed)}"
    if context.request.project and (absent := [each for each in optional if not each.found]):
        summary = (
            f"Some releases of {facts[0].title} also use {_titles(absent)}, "
            "which CMake does not find."
        )
        fix = Fix("Pass --source to see which ones a checkout needs, and how to turn them off.")
        subject = "optional packages"
        findings.append(
            finding("dependency.missing", summary, severity="info", subject=subject, fix=fix)
        )
    return Outcome(reason, findings)


def _titles(lookups: Sequence[Lookup]) -> str:
    return ", ".join(dict.fromkeys(lookup.package.title for lookup in lookups))


def check_unstated(context: Context) -> Outcome:
    """What the sources include although no CMake file looks for it."""
    tree = required_checkout(context)
    needs = {
        text: reason
        for reason, text in tree.facts.unstated_needs.items()
        if is_on(tree.defines.get(reason, "")) or (tree.root / reason).is_file()
    }
    findings = (
        describe(context, f"Because of {reason}, {tree.title}", lookup)
        for lookup, reason in zip(look_up(context, list(needs)), needs.values(), strict=False)
        if not lookup.found
    )
    return Outcome.of(findings, "the sources include nothing else that is missing")


CHECKS = (Check("dependency.unstated", check_unstated, after=("cxx.compiler", "cmake.version")),)
