"""What can be read from a checkout's files without running CMake, such as its version."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from doctor.checkout import cpp_search
from doctor.checkout.files import LISTS, Files, read_text
from doctor.checkout.knowledge import project_facts
from doctor.checkout.location import Location, locate
from doctor.checkout.syntax import Command, Condition, argument_after, is_on, read_commands
from doctor.core.model import Evidence
from envs.support.versions import version_of

_DECLARED_OPTION = re.compile(
    r'(?i)\boption[ \t]*\(\s*(\w+)(?:\s+"[^"]{0,500}"\s+(\w+))?'
    r'|\bset[ \t]*\(\s*(\w+)\s+"?([^\s"]{0,200})"?\s+CACHE\s+(?!INTERNAL)'
)


class Checkout:
    def __init__(self, location: Location, defines: Mapping[str, str]) -> None:
        self.project = location.project
        self.root = location.root
        self.top = location.top
        self.monorepo = location.monorepo
        self.defines = {name.partition(":")[0]: value for name, value in defines.items()}
        self.facts = project_facts(location.project)
        self.files = Files(location.root)
        self.commands_in = cache(lambda path: list(read_commands(path)))

    def read(self, name: str) -> str:
        """The text of a file below `root`. Empty if there is none."""
        return read_text(self.root / name)

    def evidence(self, text: str, file: str, line: int | None) -> Evidence:
        shown = os.path.relpath(file, self.top) if Path(file).is_relative_to(self.top) else file
        return Evidence(text, shown, line or None)

    def evidence_at(self, text: str, stack: Iterable[tuple[str, int, str]]) -> Evidence:
        """Points at the innermost call that is in the tree, and not in one of CMake's modules."""
        own = (call for call in stack if Path(call[0]).is_relative_to(self.top))
        return next((self.evidence(text, file, line) for file, line, _ in own), Evidence(text))

    def commands_with(self, text: str) -> Iterator[Command]:
        """The commands of every CMake file that contains `text`. No other file is parsed."""
        for path, script in self.files.scripts.items():
            if text in script or text.upper() in script:
                yield from self.commands_in(path)

    @property
    def top_script(self) -> str:
        """The text of the top CMakeLists.txt, without its comments."""
        return self.files.scripts.get(str(self.root / LISTS), "")

    @cached_property
    def top_level(self) -> list[Command]:
        """The top CMakeLists.txt and the files it includes, without what is switched off."""
        return [c for c in self._whole_top_level if self.is_reached(c) is not False]

    @cached_property
    def _whole_top_level(self) -> list[Command]:
        modules = {Path(path).stem: path for path in self.files.scripts if path.endswith(".cmake")}

        def follow(path: str, around: tuple[Condition, ...]) -> Iterator[Command]:
            for command in self.commands_in(path):
                yield (command := replace(command, conditions=around + command.conditions))
                is_include = command.name == "include" and self.is_reached(command) is not False
                for name in command.arguments[:1] if is_include else ():
                    if module := modules.pop(Path(name).stem, None):
                        yield from follow(module, command.conditions)

        return list(follow(str(self.root / LISTS), ()))

    def stated(self, name: str, *first_arguments: str) -> list[Command]:
        """Top-level commands such as `set(CMAKE_CXX_STANDARD ...)`."""
        size = len(first_arguments)
        return [
            command
            for command in self.top_level
            if command.name == name and command.arguments[:size] == first_arguments
        ]

    def is_reached(self, command: Command) -> bool | None:
        """Whether CMake runs it. None if a condition is more complex than `if(BUILD_TESTING)`."""
        answers = []
        for words, holds in command.conditions:
            value = self.option_value(words[0]) if len(words) == 1 else ""
            answers.append(is_on(value) == holds if value else None)
        return False if False in answers else None if None in answers else True

    def option_value(self, name: str) -> str:
        """What the user gave, else the default. Empty where only CMake could tell."""
        return self.defines.get(name) or self.options.get(name, "")

    def _value_after(self, command: Command, keyword: str) -> str:
        """The argument after `keyword`. For `${NAME}`, the value that the top level gives NAME."""
        value = argument_after(keyword, command.arguments)
        if named := re.fullmatch(r"\$\{(\w+)\}", value):
            given = [c.arguments[1] for c in self.stated("set", named[1]) if c.arguments[1:]]
            return self.defines.get(named[1]) or next(iter(given), "")
        return value

    @cached_property
    def title(self) -> str:
        """What to call the project in a sentence."""
        named = (name for command in self.stated("project") for name in command.arguments[:1])
        return self.facts.title or next((name for name in named if "$" not in name), "The project")

    @cached_property
    def version(self) -> str | None:
        commands = (*self.stated("rocm_setup_version"), *self.stated("project"))
        values = (self._value_after(command, "VERSION") for command in commands)
        return next((value for value in values if value[:1].isdigit()), None)

    @cached_property
    def rocm_release(self) -> str | None:
        """The ROCm release that the tree was written for. A development tree may be newer."""
        changelog = self.read("CHANGELOG.md")
        releases = re.findall(r"(?m)^#.{0,80}?ROCm[ -](\d{1,2}\.\d+)", changelog)
        own = version_of(self.version)
        releases += [r for first, r in self.facts.releases.items() if version_of(first) <= own]
        releases += [r for word, r in self.facts.release_marks.items() if self.has(word)]
        return max(releases, key=version_of, default=None)

    @property
    def cmake_minimum(self) -> str | None:
        certain = filter(self.is_reached, self.stated("cmake_minimum_required"))
        asked = (self._value_after(command, "VERSION").partition("...")[0] for command in certain)
        return max(asked, key=version_of, default=None)

    @property
    def cxx_standard(self) -> int | None:
        name = "CMAKE_CXX_STANDARD"
        chosen = [
            self._value_after(c, name) for c in self.stated("set", name) if self.is_reached(c)
        ]
        value = chosen[-1] if chosen else self.defines.get(name, "")
        return int(value) if re.fullmatch(r"[12]\d", value) else None

    @property
    def needs_cxx20(self) -> bool:
        return (self.cxx_standard or 0) >= 20

    @cached_property
    def languages(self) -> tuple[str, ...]:
        later = (c for c in self.commands_with("enable_language") if c.name == "enable_language")
        first = self.stated("project")[:1]
        named = {word for command in first for word in command.arguments[1:]}
        if named.isdisjoint(("C", "CXX", "HIP", "NONE")):
            named = {"C", "CXX"}
        named.update(word for c in later if self.is_reached(c) is not False for word in c.arguments)
        return tuple(language for language in ("C", "CXX", "HIP") if language in named)

    @cached_property
    def options(self) -> dict[str, str]:
        """Every cache option with its default, which is empty where only CMake could tell."""
        found: dict[str, str] = {}
        for text in self.files.scripts.values():
            for option, default, variable, value in _DECLARED_OPTION.findall(text):
                name, value = option or variable, default or value
                found[name] = value if "$" not in value and found.get(name, value) == value else ""
        return found

    def has(self, name: str) -> bool:
        """Whether the tree mentions an option. Some, such as GPU_ARCHS, it never declares."""
        return name in self.words

    @cached_property
    def words(self) -> frozenset[str]:
        templates = (read_text(path) for path in self.files.paths if path.endswith(".in"))
        text = "\n".join((*self.files.scripts.values(), *templates))
        words = set(re.findall(r"\w+", text))
        if re.search(r"(?i)find_package\s*\(\s*hip\b", text):
            words |= {"GPU_TARGETS", "AMDGPU_TARGETS"}  # HIP's package reads these
        if "CTest" in words:
            words.add("BUILD_TESTING")
        return frozenset(words)

    def paths_used(self) -> Iterator[tuple[Path, Command]]:
        """The directories that the top level adds and the files that it includes by path."""
        for command in self._whole_top_level:
            if command.name in ("add_subdirectory", "include") and command.arguments:
                path = re.sub(r"^\$\{\w+_(SOURCE|LIST)_DIR\}/", "", command.arguments[0])
                is_beside = "LIST_DIR}" in command.arguments[0]
                start = Path(command.file).parent if is_beside else self.root
                if "$" not in path and (command.name != "include" or "/" in path):
                    yield Path(os.path.normpath(start / path)), command

    @cached_property
    def library_use(self) -> cpp_search.LibraryUse:
        """From the sources that these options build, which leaves out tests that are off."""
        unused = tuple(f"{path}/" for path, c in self.paths_used() if self.is_reached(c) is False)
        return cpp_search.library_use(p for p in self.files.paths if not p.startswith(unused))

    @cached_property
    def pinned_ck(self) -> str | None:
        """The commit or tag of Composable Kernel that MIOpen's requirements.txt names."""
        text = self.read("requirements.txt")
        found = re.search(r"(?im)^[ \t]*[\w-]+/composable_kernel@(\w[\w./-]*)", text)
        return found[1] if found else None


def read_checkout(
    source: Path, project: str | None = None, defines: Mapping[str, str] | None = None
) -> Checkout:
    return Checkout(locate(source, project), defines or {})
