"""Reading what CMake printed during a trial configure, with the records of record.cmake."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from doctor.checkout.knowledge import Package, package_named
from doctor.checkout.syntax import argument_after, is_on

RECORDER = "record.cmake"
_MESSAGE = re.compile(
    r"^CMake (?P<kind>Error|Warning)(?: \(\w+\))?(?: (?:at|in) (?P<at>.*))?:(?P<same_line>.*)\n"
    r"(?P<body>(?:(?!Call Stack|CMake (?:Error|Warning)).+\n|\n(?= ))*)"
    r"\n*(?:Call Stack.*\n(?P<stack>(?:  .+\n)*))?",
    re.MULTILINE,
)
_CALL = re.compile(r"(.*?)(?::(\d+)(?: \((\w+)\))?)?")
# A tree that redefines find_package() calls _find_package() in it. Only the outer call counts.
_NOT_THE_TREES_CALL = re.compile(rf"{RECORDER}|:DEFERRED|\(_(find_\w+|message)\)$")
_UNUSED = "Manually-specified variables were not used by the project:"
_LOADS_A_PACKAGE = ("find_package", "pkg_check_modules", "pkg_search_module")
_KEYWORDS = re.compile(
    r"CONFIG|MODULE|NO_\w+|QUIET|EXACT|GLOBAL|NAMES|HINTS|PATHS|PATH_SUFFIXES|OPTIONAL_COMPONENTS"
)


class Call(NamedTuple):
    file: str
    line: int
    command: str = ""


Stack = tuple[Call, ...]
"""The innermost call first."""


@dataclass(frozen=True)
class Message:
    text: str
    stack: Stack
    is_the_trees: bool = False
    """True if the tree printed it with message(). False for an error from CMake itself."""


@dataclass(frozen=True)
class Lookup:
    command: str
    arguments: tuple[str, ...]
    stack: Stack
    found: bool = False
    path: str = ""
    """The package's CMake directory, or the result of find_path and the like."""
    versions: tuple[str, ...] = ()
    """The installed versions that CMake considered."""
    complaint: str = ""
    """Why a package that is installed does not load."""
    aborts: bool = False
    """Loading the package raises an error, so configure fails even if the lookup is optional."""

    def __str__(self) -> str:
        return f"{self.command}({' '.join(self.arguments)})"

    @property
    def variable(self) -> str:
        """The variable that tells the tree the result."""
        return self.arguments[0] + ("_FOUND" if self.command in _LOADS_A_PACKAGE else "")

    @property
    def name(self) -> str:
        if self.command == "find_package":
            return self.arguments[0]
        keywords = ("NAMES", "REQUIRED", "QUIET", "IMPORTED_TARGET", "GLOBAL")
        names = (word for word in self.arguments[1:] if word not in keywords)
        return re.split("[<>=]", next(names, self.arguments[0]))[0]

    @property
    def package(self) -> Package:
        return package_named(self.name, is_program=self.command == "find_program")

    @property
    def required(self) -> bool:
        return "REQUIRED" in self.arguments

    @property
    def version(self) -> str:
        second = "".join(self.arguments[1:2])
        return second if self.command == "find_package" and second[:1].isdigit() else ""

    @property
    def components(self) -> tuple[str, ...]:
        listed, is_listing = [], False
        for word in self.arguments[1:]:
            if word in ("COMPONENTS", "REQUIRED") or _KEYWORDS.fullmatch(word):
                is_listing = word in ("COMPONENTS", "REQUIRED")
            elif is_listing:
                listed.append(word)
        return tuple(listed)


@dataclass(frozen=True)
class Download:
    name: str
    details: tuple[str, ...]
    """The arguments of its FetchContent_Declare."""
    stack: Stack

    def detail(self, keyword: str) -> str:
        return argument_after(keyword, self.details)

    @property
    def variable(self) -> str:
        """The option that names a local copy."""
        return f"FETCHCONTENT_SOURCE_DIR_{self.name.upper()}"

    @property
    def address(self) -> str:
        return next(filter(None, map(self.detail, ("GIT_REPOSITORY", "URL", "SVN_REPOSITORY"))), "")


@dataclass
class Transcript:
    lookups: list[Lookup] = field(default_factory=list)
    """Only the tree's own lookups, without those that a package makes while it is loaded."""
    downloads: list[Download] = field(default_factory=list)
    errors: list[Message] = field(default_factory=list)
    warnings: list[Message] = field(default_factory=list)
    last_values: Mapping[str, str] = field(default_factory=dict)
    unused_options: list[str] = field(default_factory=list)


def read_transcript(stderr: str, real_path: Callable[[str], str] = str) -> Transcript:
    """`real_path` turns a path in the private copy into the same path in the checkout."""
    transcript = Transcript(unused_options=unused_options(stderr))
    troubles: dict[Stack, str] = {}
    for kind, fields, stack in _events(stderr, real_path):
        if lookup_stack := _enclosing_lookup(stack, is_lookup=kind == "lookup"):
            if trouble := _trouble(kind, fields):
                troubles.setdefault(lookup_stack, trouble)
        elif kind == "lookup":
            transcript.lookups.append(_lookup(fields, stack, troubles.pop(stack, "")))
        elif kind == "download":
            details = tuple(fields["details"].split(";"))
            transcript.downloads.append(Download(fields["name"], details, stack))
        elif kind in ("fatal", "error"):
            transcript.errors.append(Message(fields["text"], stack, kind == "fatal"))
        elif kind == "warning":
            transcript.warnings.append(Message(fields["text"], stack))
        elif kind == "end":
            transcript.last_values = fields
    # These lookups left no record: CMake stopped inside them, or they are pkg-config's.
    transcript.errors += [Message(text, stack) for stack, text in troubles.items()]
    return transcript


def unused_options(output: str) -> list[str]:
    listed = re.search(rf"{_UNUSED}\s*?\n((?: +\S+\n)+)", output)
    return listed[1].split() if listed else []


def _events(
    stderr: str, real_path: Callable[[str], str]
) -> Iterator[tuple[str, dict[str, str], Stack]]:
    for found in _MESSAGE.finditer(stderr):
        lines = [found["at"] or "", *(found["stack"] or "").splitlines()]
        calls = (_CALL.fullmatch(line.strip()) for line in lines if line)
        stack = tuple(
            Call(real_path(call[1]), int(call[2] or 0), (call[3] or "").lower())
            for call in calls
            if call and not _NOT_THE_TREES_CALL.search(call[0])
        )
        body = found["same_line"] + "\n" + found["body"]
        if record := re.match(r"\s*@(\w+)\n", body):
            yield record[1], dict(re.findall(r"(?m)^ +(\w+)=(.*)", body)), stack
        else:
            yield found["kind"].lower(), {"text": " ".join(body.split())}, stack


def _enclosing_lookup(stack: Stack, *, is_lookup: bool) -> Stack:
    """The stack of the tree's lookup, if this happened while a package was being loaded."""
    outer = [n for n, call in enumerate(stack) if call.command in _LOADS_A_PACKAGE]
    return stack[outer[-1] :] if outer and (outer[-1] > 0 or not is_lookup) else ()


def _trouble(kind: str, fields: Mapping[str, str]) -> str:
    if kind == "lookup":
        needed = _lookup(fields, (), "")
        is_fatal = needed.required and not needed.found
        return f"It fails because dependency {needed.name} could not be found." if is_fatal else ""
    return fields["text"] if kind in ("fatal", "error") else ""


def _lookup(fields: Mapping[str, str], stack: Stack, trouble: str) -> Lookup:
    lookup = Lookup(
        fields["command"],
        tuple(fields["arguments"].split(";")),
        stack,
        found=is_on(fields["found"]),
        path=fields["path"] if is_on(fields["path"]) else "",
        versions=tuple(dict.fromkeys(filter(None, fields.get("versions", "").split(";")))),
        complaint=" ".join(fields.get("complaint", "").split()),
    )
    if trouble:
        return replace(lookup, found=False, complaint=" ".join(trouble.split()), aborts=True)
    return lookup


def lacked_dependency(complaint: str) -> str:
    """The package that another one has failed to find. Empty if CMake complains of other things."""
    lacked = re.search(r"because dependency (\S+)", complaint)
    return lacked[1] if lacked else ""
