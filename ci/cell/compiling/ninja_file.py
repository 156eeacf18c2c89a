"""Writing a Ninja file that adds scans and front-end checks to the steps that CMake wrote."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Literal

from ci.cell.folder.build_folder import BuildFolder
from ci.cell.folder.cmake_hooks import COMPILE_LAUNCHER
from ci.cell.model.compile_db import Compile

Action = Literal["compile", "check", "scan", "preprocess"]
"""`check` runs only the compiler's front end, and `scan` lists what a source includes."""
JUDGING: tuple[Action, ...] = ("compile", "check")
"""The actions that can fail, and so say whether a source is sound."""

_FILE, _GOAL = "rocm-ci.ninja", "rocm-ci-goal"
_SCAN_FAILED = "the scan failed"
_RULES = f"""
rule compile
  command = $run -MD -MT $out -MF $out.d
  description = Building kernel object $out
  depfile = $out.d
  deps = gcc
rule check
  command = $run -MD -MT $out -MF $out.d && touch $out
  description = Checking $out
  depfile = $out.d
  deps = gcc
rule scan
  command = ($run) > $out 2>&1 || echo {_SCAN_FAILED} > $out
  description = Scanning $out
rule preprocess
  command = ($run) > $out 2> /dev/null || true
  description = Scanning $out
"""
_ORDER_EDGE = re.compile(r"^build cmake_object_order_depends_target_.*", re.MULTILINE)
_EDGE = re.compile(r"^build ((?:[^ :$]|\$.)+).*\n(?:  .*\n)*", re.MULTILINE)
_GCC = re.compile(r"(?:\S*[/-])?(?:gcc|g\+\+|cc|c\+\+)(?:-[\d.]+)? ")
_HEADER_LINE = re.compile(r"^\.+ (.+)", re.MULTILINE)
_MAKE_WORD = re.compile(r"(?:\\[ #]|\S)+")


def output_of(item: Compile, action: Action) -> str:
    others = {"check": item.stamp, "scan": item.scan, "preprocess": item.preprocessed}
    return others.get(action, item.output)


def arguments(
    folder: BuildFolder,
    action: Action,
    compiles: Sequence[Compile],
    targets: Sequence[str] = (),
    is_ordered: bool = False,
) -> list[str]:
    """Ninja's arguments for these steps and targets.

    It starts checks in the order given, and with `is_ordered` also the compiles that CMake wrote.
    """
    included = "build.ninja" if targets else _lighter_build_file(folder, compiles)
    if is_ordered and action == "compile":
        included = _reordered(folder, included, compiles)
    lines = [f"include {included}"]
    is_known = folder.model.graph.has_target
    added = (item for item in compiles if not is_known(output_of(item, action)))
    lines += [_RULES, *(_edge(folder, action, item) for item in added)]
    goals = (*targets, *(output_of(item, action) for item in compiles))
    lines.append(f"build {_GOAL}: phony {_escaped(goals)}\n")
    (folder.build / _FILE).write_text("\n".join(lines), errors="surrogateescape")
    return ["-f", _FILE, _GOAL]


def scanned_files(folder: BuildFolder, item: Compile) -> set[str] | None:
    """The files that a finished scan has found on the host and device sides. None: not known."""
    text = os.fsdecode((folder.build / item.scan).read_bytes())
    if not text or text.startswith(_SCAN_FAILED):
        return None
    words = (re.sub(r"\\(?=[ #])|\$(?=\$)", "", word) for word in _MAKE_WORD.findall(text))
    return set(map(folder.model.graph.path, {*words, *_HEADER_LINE.findall(text)}))


def _edge(folder: BuildFolder, action: Action, item: Compile) -> str:
    """It waits for the same generated files as the step that makes the object."""
    graph = folder.model.graph

    def names(paths: Iterable[str]) -> str:
        return _escaped(graph.maker[p].goal if p in graph.maker else p for p in paths)

    edge = graph.step_for(item.output)
    inputs, waits_for = (edge.inputs, edge.waits_for) if edge else ([item.file], [])
    launcher = shlex.quote(str(folder.path / COMPILE_LAUNCHER))
    run = " && ".join(f"{launcher} {command}" for command in _commands(action, item)) or "true"
    output = _escaped([output_of(item, action)])
    return (
        f"build {output}: {action} {names(inputs)} || {names(waits_for)}\n"
        f"  run = {run.replace('$', '$$')}"
    )


def _commands(action: Action, item: Compile) -> list[str]:
    if action == "scan":
        # Newer versions of clang print nothing for -M on the device side, but do for -H.
        return _preprocessor_commands(item, "-M", on_device="-H")
    if action == "preprocess":
        # -dD and -dI keep #define and #include lines, which may be all that a branch holds.
        return _preprocessor_commands(item, "-E -dD -dI")
    return [_check_command(item) if action == "check" else item.command]


def _check_command(item: Compile) -> str:
    """For HIP, the compiler's driver runs the front end for the host and for each target."""
    mode = "-fsyntax-only" if item.is_c_family else f"-o {shlex.quote(item.stamp)}"
    # clang warns that -c has no effect here. An old GCC may refuse the flag that silences this.
    quiet = "" if _GCC.match(item.command) else "-Wno-unused-command-line-argument"
    return f"{item.flags} {quiet} {mode} -c {shlex.quote(item.file)}"


def _preprocessor_commands(item: Compile, mode: str, on_device: str = "") -> list[str]:
    if not item.is_c_family:
        return []
    both = ("--cuda-host-only", f"--cuda-device-only {on_device}")
    sides = both if item.has_device_side else ("",)
    return [f"{item.flags} -w {side} {mode} {shlex.quote(item.file)}" for side in sides]


def _lighter_build_file(folder: BuildFolder, compiles: Sequence[Compile]) -> str:
    """Every object of a target waits for all of its generated files, which can take minutes.

    In the file that this names, it waits for one of the recipe's `smoke_skips` only if needed.
    """
    patterns = folder.component.recipe.smoke_skips
    if not patterns:
        return "build.ninja"
    generated = {item.file for item in compiles if not item.is_below(folder.component.tree.root)}

    def is_needed(word: str) -> bool:
        is_costly = any(fnmatchcase(word, pattern) for pattern in patterns)
        return not is_costly or _is_included(folder, word, generated)

    def lighten(edge: re.Match[str]) -> str:
        return " ".join(filter(is_needed, re.split(r"(?<!\$) ", edge[0])))

    rules = (folder.build / "build.ninja").read_text(errors="surrogateescape")
    lighter = _ORDER_EDGE.sub(lighten, rules)
    (folder.build / "lighter.ninja").write_text(lighter, errors="surrogateescape")
    return "lighter.ninja"


def _reordered(folder: BuildFolder, name: str, compiles: Sequence[Compile]) -> str:
    """Ninja starts the steps that are ready in the order in which it has read them."""
    rank = {_escaped([item.output]): number for number, item in enumerate(compiles)}
    rules = (folder.build / name).read_text(errors="surrogateescape")
    edges = [edge for edge in _EDGE.finditer(rules) if edge[1] in rank]
    in_order = iter(sorted(edges, key=lambda edge: rank[edge[1]]))
    rules = _EDGE.sub(lambda edge: (next(in_order) if edge[1] in rank else edge)[0], rules)
    (folder.build / "ordered.ninja").write_text(rules, errors="surrogateescape")
    return "ordered.ninja"


def _is_included(folder: BuildFolder, name: str, sources: Collection[str]) -> bool:
    path = folder.model.graph.path(name)
    users = folder.model.includes.distances([path], computed=False) if sources else {}
    return not users.keys().isdisjoint(sources)


def _escaped(paths: Iterable[str]) -> str:
    return " ".join(re.sub(r"[$ :]", r"$\g<0>", path) for path in paths)
