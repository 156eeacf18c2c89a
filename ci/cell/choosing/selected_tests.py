"""`--tests` and its kin: which tests CTest selects, and what has to be built for them."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ci.cell.context.ending import Ended
from ci.cell.context.job import Job
from ci.cell.folder.build_folder import BuildFolder
from ci.cell.model.build_graph import BuildGraph
from ci.matrix.run_options import OPTIONS, RunOptions
from doctor.checkout.files import read_text
from doctor.checkout.syntax import Command, read_commands
from doctor.core.causes import finding
from doctor.core.model import Fix
from envs.runners.base import Runner
from envs.support.errors import nearest

_CTEST_FLAGS = {
    "tests": "-R",
    "exclude_tests": "-E",
    "test_labels": "-L",
    "exclude_test_labels": "-LE",
}
# gtest_discover_tests and Catch2 learn a program's tests by running it. Until it is built, one
# test of this name stands for them all.
_PLACEHOLDER = re.compile(r"([\w.+-]+)_NOT_BUILT")
_SEPARATORS = re.compile(r"""[\s"'=;:()]+""")


def has_filter(options: RunOptions) -> bool:
    return bool(_filters(options))


def goals(job: Job, folder: BuildFolder) -> list[str] | None:
    """What the selected tests run or read. None if that cannot be told."""
    declared = _Declarations(folder)
    try:
        tests = _listed(job, folder, job.runner, _filters(job.options))
    except Ended:  # CTest has run an outdated program, which this build may well repair
        return None
    tests = [test for test in tests if not _property(test, "DISABLED")]
    needs = [declared.needs(test) for test in tests if test["name"] in declared.words]
    unlisted = [] if folder.component.named_targets else declared.discovering_programs
    if not needs and not declared.discovering_programs and folder.component.is_main:
        raise nothing_selected(job, folder, job.runner)
    if unlisted:
        job.announce(
            f"{len(unlisted)} test program(s) name their tests only once they are built, so all "
            "of them are built. --build-target limits them."
        )
    if not all(needs) and not folder.component.named_targets:
        return None
    return sorted({*unlisted, *(goal for each in needs for goal in each)})


def ctest_arguments(
    job: Job, folder: BuildFolder, built: Sequence[str], runner: Runner
) -> list[str] | None:
    """The arguments that run the selection once the goals in `built` are made. None: it is empty.

    With named targets, tests of other programs are left out, even if an earlier run built those.
    """
    filters = _filters(job.options)
    if not filters and not folder.component.named_targets:
        return []
    selected = _listed(job, folder, runner, filters)
    if not folder.component.named_targets:
        return filters if selected else None
    declared, graph = _Declarations(folder), folder.model.graph
    made = {edge.goal for edge in graph.upstream(built)}
    names = {
        test["name"]
        for test in selected
        if (needs := declared.needs(test)) <= made and (needs or filters)
    }
    every = _listed(job, folder, runner, []) if filters else selected
    numbers = [str(number) for number, test in enumerate(every, 1) if test["name"] in names]
    # In a file, since thousands of numbers are too long for a command line. 0,0,0 is no range.
    (runner.scratch / "tests.txt").write_text(f"0,0,0,{','.join(numbers)}\n")
    return ["-I", str(runner.scratch / "tests.txt")] if numbers else None


def nothing_selected(job: Job, folder: BuildFolder, runner: Runner) -> Ended:
    options, tests = job.options, _listed(job, folder, runner, [])
    given = {name: value for name in _CTEST_FLAGS if (value := getattr(options, name))}
    asked = [f"{OPTIONS[name].spellings[0]} '{value}'" for name, value in given.items()]
    asked += [f"--build-target {name}" for name in folder.component.named_targets]
    summary = f"none of the {len(tests)} tests is selected by {' '.join(asked)}"
    if options.tests and (guess := nearest(options.tests, (test["name"] for test in tests))):
        summary += f". Nearest: {guess}"
    if options.test_labels:
        labels = {label for test in tests for label in _property(test, "LABELS")}
        summary += f". Labels: {', '.join(sorted(labels)) or 'none'}"
    fix = Fix(f"Correct the selection. `ctest -N` in {folder.build} lists the tests.")
    return Ended("blocked", finding("request.no-match", summary, subject="tests", fix=fix))


def _filters(options: RunOptions) -> list[str]:
    patterns = {flag: getattr(options, name) for name, flag in _CTEST_FLAGS.items()}
    return [word for flag, pattern in patterns.items() if pattern for word in (flag, pattern)]


def _listed(job: Job, folder: BuildFolder, runner: Runner, filters: Sequence[str]) -> list[Any]:
    """CTest adds the tests that set up a selected test's fixtures."""
    argv = [folder.program("ctest"), "--show-only=json-v1", *filters]
    done = runner.run(argv, variables=folder.variables, cwd=folder.build)
    job.check()
    if not done.ok:
        mark = job.log.mark()
        job.log.write(done.stderr)
        raise job.failure(mark, "CTest could not list the tests")
    return list(json.loads(done.stdout)["tests"])


def _property(test: Any, name: str) -> Any:
    return next((each["value"] for each in test.get("properties", ()) if each["name"] == name), ())


class _Declarations:
    """The tests as CMake wrote them down. CTest's own list has no command for an unbuilt one."""

    def __init__(self, folder: BuildFolder) -> None:
        self._folder, self._graph = folder, folder.model.graph
        self.words: dict[str, list[str]] = {}
        """The command and the properties of each test."""
        self.discovering_programs: list[str] = []
        for command in _test_commands(folder.build):
            first, *rest = command.arguments
            if command.name in ("add_test", "set_tests_properties"):
                self.words.setdefault(first, []).extend(rest)
            elif command.name == "include" and folder.model.holds(first):
                self.discovering_programs += dict.fromkeys(_PLACEHOLDER.findall(read_text(first)))

    def needs(self, test: Any) -> set[str]:
        words = self.words.get(test["name"]) or test.get("command")
        if not words:
            return set(_goals_among(self._graph, _PLACEHOLDER.findall(test["name"])))
        # MIOpen's tests are scripts that start the program, as in `cmake -P test_conv.cmake`.
        scripts = (w for w in words if w.endswith(".cmake") and self._folder.model.holds(w))
        texts = [*words, *map(read_text, scripts)]
        pieces = (piece for text in texts for piece in _SEPARATORS.split(text))
        return set(_goals_among(self._graph, {*words, *pieces}))


def _test_commands(directory: Path) -> Iterator[Command]:
    for command in read_commands(str(directory / "CTestTestfile.cmake")):
        if command.name == "subdirs":
            yield from _test_commands(directory / command.arguments[0])
        elif command.arguments:
            yield command


def _goals_among(graph: BuildGraph, words: Iterable[str]) -> Collection[str]:
    """The programs and generated files that these words name.

    Of a custom target, only the programs are taken. Building the target itself may run the test.
    """
    found = set()
    for edge in filter(None, (graph.step_for(word) for word in words)):
        if edge.rule == "phony":
            found |= {earlier.goal for earlier in graph.upstream(edge.outputs) if earlier.links}
        elif edge.rule != "RERUN_CMAKE":
            found.add(edge.goal)
    return found
