"""Guessing which options make CMake skip a command. A trial configure then tests the guess."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile
from pathlib import Path

from doctor.checkout import Checkout
from doctor.checkout.cmake_cache import Entry
from doctor.checkout.files import LISTS
from doctor.checkout.syntax import Command, Condition, is_on
from doctor.cmake.transcript import Call, Stack

Changes = dict[str, str]

_NEGATIVE_NAME = re.compile(r"(^|_)(DISABLE|NO|SKIP|WITHOUT)(_|$)")
_NO_FEATURE = re.compile(r"CMAKE_|FETCHCONTENT_|ROCM_DOCTOR_|BUILD_SHARED_LIBS$")
_BOOLEAN = re.compile(r"ON|OFF|TRUE|FALSE|YES|NO|0|1", re.IGNORECASE)
# For example, the option A decides the variable B, which decides the variable C in `if(C)`.
_MOST_STEPS_TO_AN_OPTION = 3


def switch_values(cache: Mapping[str, Entry]) -> dict[str, bool]:
    """The project's own on/off options in a CMake cache."""
    return {
        name: is_on(value)
        for name, (kind, value, _) in cache.items()
        if kind == "BOOL" or (kind != "INTERNAL" and _BOOLEAN.fullmatch(value))
        if not _NO_FEATURE.match(name)
    }


class Switches:
    """The on/off options of a configured tree."""

    def __init__(self, tree: Checkout, cache: Mapping[str, Entry]) -> None:
        self._tree = tree
        self._values = switch_values(cache)

    def command_at(self, call: Call) -> Command | None:
        commands = self._tree.commands_in(call.file) if self.is_in_tree(call) else ()
        return next((command for command in commands if command.line == call.line), None)

    def is_in_tree(self, call: Call) -> bool:
        return Path(call.file).is_relative_to(self._tree.top)

    def conditions(self, stack: Stack) -> list[Condition]:
        """The conditions of every `if` that leads to a call, the innermost first."""
        commands = [*filter(None, map(self.command_at, stack))]
        commands += self._added_by(os.path.dirname(stack[-1].file)) if stack else []
        return [condition for command in commands for condition in command.conditions[::-1]]

    def nearest_conditions(self, stack: Stack) -> list[Condition]:
        """The condition of the innermost `if`, and for an `elseif` those of the branches above."""
        conditions = self.conditions(stack)
        return [*conditions[:1], *takewhile(lambda each: not each.holds, conditions[1:])]

    def ways_around(self, conditions: Iterable[Condition]) -> list[Changes]:
        """Sets of options to try. Each only turns features off, to make one condition fail."""
        ways: list[Changes] = []
        for words, holds in conditions:
            off = self._turned_off(self._names_in(words))
            needs_all = ("OR" if holds else "AND") in words
            ways += [] if needs_all else [{name: value} for name, value in off.items()]
            ways.append(off)
        return [way for index, way in enumerate(ways) if way and way not in ways[:index]]

    def tested_by(self, conditions: Iterable[Condition]) -> list[str]:
        """The variables in the conditions, and those from which the tree computes them."""
        return self._names_in(word for condition in conditions for word in condition.words)

    def _names_in(self, words: Iterable[str], steps: int = _MOST_STEPS_TO_AN_OPTION) -> list[str]:
        names = list(dict.fromkeys(re.findall(r"[A-Za-z_][\w-]*", " ".join(words))))
        computed = [name for name in names if steps and name not in self._values]
        inputs = [
            word
            for command in self.commands_setting(computed)
            for words in (command.arguments[1:], *(c.words for c in command.conditions[-1:]))
            for word in words
        ]
        return list(dict.fromkeys(names + self._names_in(inputs, steps - 1))) if inputs else names

    def commands_setting(self, names: Iterable[str]) -> Iterator[Command]:
        """By convention a command names its result first, as in `set(NAME ...)`."""
        for name in names:
            if len(name) > 3 and not name.startswith("CMAKE_"):
                for command in self._tree.commands_with(name):
                    if command.arguments[:1] == (name,) and command.name != "message":
                        yield command

    def _turned_off(self, names: Iterable[str]) -> Changes:
        off = {name: bool(_NEGATIVE_NAME.search(name)) for name in names if name in self._values}
        return {name: "ON" if to else "OFF" for name, to in off.items() if self._values[name] != to}

    def _added_by(self, directory: str) -> list[Command]:
        """The add_subdirectory() commands that lead to a directory, the innermost first."""
        tree = self._tree
        for parent in (*Path(directory).parents, tree.root):
            if not parent.is_relative_to(tree.top) or tree.root == Path(directory):
                continue
            included = tree.stated("add_subdirectory") if parent == tree.root else ()
            for command in (*tree.commands_in(str(parent / LISTS)), *included):
                if command.name == "add_subdirectory" and _leads_to(command, parent, directory):
                    return [command, *self._added_by(str(parent))]
        return []


def _leads_to(command: Command, parent: Path, directory: str) -> bool:
    """A variable in the path may stand for anything."""
    path = re.sub(r"^\$\{\w+_DIR\}/", "", "".join(command.arguments[:1]))
    pattern = re.sub(r"\\\$\\\{.*?\\\}", ".*", re.escape(os.path.normpath(parent / path)))
    return re.fullmatch(pattern, directory) is not None
