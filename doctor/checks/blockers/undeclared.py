"""Sources that use a name which the installed version of a dependency does not have.

Such a tree configures, and fails much later. A text search finds the sources that may be affected.
Nothing is reported until one of them has failed to compile with its real command.
"""

import json
import os
import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from doctor.checkout import Checkout, cpp_search, required_checkout
from doctor.checkout.files import LISTS
from doctor.checkout.removed_names import RemovedName, users_of_removed_names
from doctor.checks.release_advice import fitting_toolchain
from doctor.cmake.solver import Blocker
from doctor.cmake.switches import Switches
from doctor.cmake.transcript import Call, Stack
from doctor.cmake.trial import Trial, run_confined
from doctor.core.causes import finding
from doctor.core.check import Context, once
from doctor.core.model import Evidence, Fix
from doctor.core.probe import probe
from doctor.toolchain import required_toolchain
from envs.support.process import Completed

_TRIES_IN_EACH_DIRECTORY = 2
_SOURCES = (".cpp", ".cc", ".cxx", ".hip", ".cu")


class _Compile(NamedTuple):
    source: str
    command: str
    directory: Path
    lists: Path
    """The CMakeLists.txt of its target."""


def proven(context: Context, build_dir: Path, real_path: Callable[[str], str]) -> Iterator[Blocker]:
    tree = required_checkout(context)
    for removed, users in _suspects(context).items():
        by_directory: dict[str, list[_Compile]] = {}
        for step in _compiles(tree, build_dir, real_path):
            if step.source in users:
                top_directory = step.lists.relative_to(tree.root).parts[0]
                by_directory.setdefault(top_directory, []).append(step)
        refusal, broken = None, list[_Compile]()
        for steps in by_directory.values():
            if error := _refusal(context, removed, steps, refusal):
                refusal, broken = error, broken + steps
        if refusal:
            sources = os.path.relpath(broken[0].source, tree.top)
            sources += f" and {len(broken) - 1} more sources" if broken[1:] else ""
            advice = fitting_toolchain(context) if removed.cause == "rocm.too-new" else ""
            found = finding(
                removed.cause,
                f"The installed {removed.package} has no {removed.name}. Configure passes, "
                f"and the build fails later, at {sources}.",
                subject=removed.package,
                evidence=[tree.evidence(refusal.text, real_path(refusal.file or ""), refusal.line)],
                fix=Fix(removed.advice or advice),
            )
            stacks = [_added_at(tree, step.source, step.lists) for step in broken]
            yield Blocker(found, stacks, widest_first=True)


def presumed(context: Context, trial: Trial) -> Iterator[Blocker]:
    """What `proven` will probably find and an option might remove. It is never reported."""
    tree = required_checkout(context)
    switches = Switches(tree, trial.cache)
    for users in _suspects(context).values():
        for source in sorted(user for user in users if user.endswith(_SOURCES)):
            above = (directory / LISTS for directory in Path(source).parents)
            lists = next((path for path in above if path.exists()), tree.root / LISTS)
            stack = _added_at(tree, source, lists)
            if switches.ways_around(switches.conditions(stack)):
                yield Blocker(finding("unknown", "", subject=source), [stack], widest_first=True)


@once
def _suspects(context: Context) -> dict[RemovedName, set[str]]:
    """For each name that its header lacks here, the files that use it or include one that does."""
    tree = required_checkout(context)
    return {
        removed: cpp_search.with_includers(tree.files.paths, files)
        for removed, files in users_of_removed_names(tree).items()
        if not _is_declared(context, removed)
    }


def _is_declared(context: Context, removed: RemovedName) -> bool:
    tools = required_toolchain(context)
    source = context.runner.scratch / f"removed-{removed.word}.cpp"
    use = f"#ifndef {removed.word}\nusing ::{removed.name};\n#endif"
    source.write_text(f"#include <{removed.header}>\n{use}\n")
    includes = [f"-idirafter{prefix}/include" for prefix in tools.prefixes]
    argv = [tools.cxx, *tools.flags, *includes, "-D__HIP_PLATFORM_AMD__", "-xc++", "-fsyntax-only"]
    return probe(context, [*argv, "-w", source]).ok


def _compiles(tree: Checkout, build: Path, real_path: Callable[[str], str]) -> Iterator[_Compile]:
    for entry in json.loads((build / "compile_commands.json").read_bytes()):
        target = re.search(r" -o \"?(?:(\S+)/)?CMakeFiles/", entry["command"])
        directory = Path(entry["directory"])
        # Ninja runs every compiler in the top directory, and make in that of the target.
        own = target[1] if target and target[1] else os.path.relpath(directory, build)
        lists = Path(os.path.normpath(tree.root / own / LISTS))
        if lists.is_relative_to(tree.root):
            yield _Compile(real_path(entry["file"]), entry["command"], directory, lists)


def _refusal(
    context: Context, removed: RemovedName, steps: list[_Compile], known: Evidence | None
) -> Evidence | None:
    """A source that includes the file with a `known` error is not parsed, which saves seconds."""

    def run(step: _Compile, *flags: str) -> Completed:
        # The command's own -o would send the list of included files to that path.
        command = re.sub(r' -o ("[^"]+"|\S+)', "", step.command)
        argv = [*shlex.split(command), *flags, "-w", "--cuda-host-only"]
        return run_confined(context, argv, {}, step.directory)

    smallest = sorted(steps, key=lambda step: os.path.getsize(step.source))
    for step in smallest[:_TRIES_IN_EACH_DIRECTORY]:
        included = map(os.path.normpath, run(step, "-M").stdout.split()) if known else ()
        if known and os.path.normpath(known.file or "") in included:
            return known
        said = run(step, "-fsyntax-only", "-Wfatal-errors", "-fno-color-diagnostics").stderr
        if error := re.search(rf"(?m)^(.+?):(\d+):\d+: (.*error: .*\b{removed.word}\b.*)", said):
            return Evidence(error[3], os.path.join(step.directory, error[1]), int(error[2]))
    return None


def _added_at(tree: Checkout, source: str, lists: Path) -> Stack:
    name = os.path.basename(source)
    commands = tree.commands_in(str(lists))
    lines = (c.line for c in commands if any(os.path.basename(w) == name for w in c.arguments))
    return (Call(str(lists), next(lines, 0)),)
