"""Whether the checkout is complete: its shared directories, large files and submodules."""

import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from doctor.checkout import Checkout, required_checkout, unpulled
from doctor.checkout.syntax import Command
from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome
from doctor.core.model import Evidence, Finding, Fix, Severity
from doctor.fixes.advice import install, options

_SHOWN_FILES = 5


def check_layout(context: Context) -> Outcome:
    tree = required_checkout(context)
    facts = {
        "project": tree.project,
        "version": tree.version,
        "root": str(tree.root),
        "monorepo": tree.monorepo,
        "cmake_minimum": tree.cmake_minimum,
        "cxx_standard": tree.cxx_standard,
    }
    reason = f"{tree.title} {tree.version or ''}".strip() + f" in {tree.root}"
    if tree.monorepo and not context.request.project:
        reason += "; use --project to choose another"
    return Outcome.of(_left_out_of_monorepo(context, tree), reason, checkout=facts)


def _left_out_of_monorepo(context: Context, tree: Checkout) -> Iterator[Finding]:
    """The projects include shared files, which a sparse checkout of one project lacks."""
    for path, command in tree.paths_used() if tree.monorepo else ():
        folder = path.parent if command.name == "include" else path
        is_shared = folder.is_relative_to(tree.top) and not folder.is_relative_to(tree.root)
        is_needed = tree.is_reached(command) and "OPTIONAL" not in command.arguments
        if is_shared and is_needed and not folder.exists():
            name = os.path.relpath(folder, tree.top)
            add = ["git", "-C", str(tree.top), "sparse-checkout", "add", name]
            yield finding(
                "dependency.missing",
                f"The build uses {name} of the monorepo, which this checkout lacks.",
                subject=name,
                evidence=[tree.evidence(f"uses {name}", command.file, command.line)],
                fix=_in_clone(context, tree, "Add that directory to the checkout.", "git", [add]),
            )


def check_large_files(context: Context) -> Outcome:
    tree = required_checkout(context)
    findings = []
    if pointers := unpulled.lfs_pointers(tree.files):
        git = ["git", "-C", str(tree.top), "lfs"]
        pull = [[*git, "install", "--local"], [*git, "pull"]]
        fix = _in_clone(context, tree, "Pull them with Git LFS.", "git-lfs", pull)
        findings.append(_not_pulled(tree, "Git LFS", pointers, fix))
    if outputs := unpulled.missing_dvc_outputs(tree.files):
        folder = os.path.commonpath([os.path.dirname(path) for path in outputs])
        pull = [["dvc", "--cd", str(tree.top), "pull", "--recursive", folder]]
        fix = _in_clone(context, tree, "Pull them with DVC.", "dvc", pull)
        findings.append(_not_pulled(tree, "DVC", outputs, fix))
    return Outcome.of(findings, "no large file is missing")


def _not_pulled(tree: Checkout, tool: str, paths: list[str], fix: Fix) -> Finding:
    needed = [
        path for path in paths if not any(map(partial(fnmatch, path), tree.facts.optional_data))
    ]
    # MIOpen unpacks every archive among its kernels, and bzip2 fails on a pointer.
    fatal = [path for path in needed if fnmatch(path, "*/src/kernels/*.bz2")]
    severity: Severity = "error" if fatal and tool == "Git LFS" else "warning"
    shown = [os.path.relpath(path, tree.top) for path in dict.fromkeys(fatal + needed + paths)]
    count = "1 file was" if len(paths) == 1 else f"{len(paths)} files were"
    outlook = "" if needed else " The build passes, but MIOpen compiles those kernels on first use."
    return finding(
        "source.lfs-pointer",
        f"{count} not pulled from {tool}.{outlook}",
        severity=severity,
        subject=os.path.basename(shown[0]),
        evidence=[Evidence("not pulled", path) for path in shown[:_SHOWN_FILES]],
        fix=fix,
    )


def _in_clone(
    context: Context, tree: Checkout, text: str, tool: str, steps: Sequence[Sequence[str]]
) -> Fix:
    if not (tree.top / ".git").exists():
        return Fix("This is not a git clone. Source archives lack these files, so use git clone.")
    # Any other environment sees the tree read-only, so the commands are for the user's own machine.
    here = context.runner.is_host
    setup = install(context, tool) if here and not context.runner.which(tool) else ()
    return Fix(text, (*setup, *map(shlex.join, steps)), manual=not here)


def check_submodules(context: Context) -> Outcome:
    tree = required_checkout(context)
    return Outcome.of(_empty_submodules(context, tree), "no submodule is empty")


def _empty_submodules(context: Context, tree: Checkout) -> Iterator[Finding]:
    folders = (f for top in (tree.top, tree.root) for f in unpulled.empty_submodules(top))
    for folder in list(dict.fromkeys(folders))[:50]:
        uses = [command for path, command in tree.paths_used() if path.is_relative_to(folder)]
        if not uses and tree.root not in folder.parents:
            continue  # it belongs to another project of the monorepo
        name = os.path.relpath(folder, tree.top)
        update = ["git", "-C", str(tree.top), "submodule", "update", "--init", "--recursive"]
        fix = _in_clone(context, tree, "Check the submodules out.", "git", [update])
        severity, outlook = _weigh(tree, folder, uses)
        if severity == "error" and all(use.conditions and use.conditions[-1].holds for use in uses):
            without = {use.conditions[-1].words[0]: "OFF" for use in uses}
            text = f"{fix.text} Or build without it: {options(without)}."
            fix = replace(fix, text=text, without=without)
        yield finding(
            "source.submodule",
            f"The submodule {name} is empty, {outlook}.",
            severity=severity,
            subject=name,
            evidence=[tree.evidence(f"uses {name}", use.file, use.line) for use in uses[:1]],
            fix=fix,
        )


def _weigh(tree: Checkout, folder: Path, uses: Sequence[Command]) -> tuple[Severity, str]:
    reached = [tree.is_reached(use) for use in uses]
    if any(reached):
        return "error", "and the build needs it"
    as_paths = (f"{folder.name}/", f"{folder.parent.name}/{folder.name}")
    is_named = any(path in text for text in tree.files.scripts.values() for path in as_paths)
    if None in reached or (is_named and not uses):
        return "warning", "and the build may need it"
    return "info", "but these options do not use it"


CHECKS = (
    Check("source.layout", check_layout),
    Check("source.large-files", check_large_files),
    Check("source.submodules", check_submodules),
)
