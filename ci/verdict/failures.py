"""A cell's failures, in a form that stays the same when lines shift or the tree moves."""

import posixpath
import re
from dataclasses import dataclass, replace

from ci.results import CellResult
from ci.verdict.outcome import DIAGNOSTIC, label
from doctor.core.model import Finding

_LONGEST_MESSAGE = 1000
_MOST_QUOTED = 5
_CUT = "..."
_POSITION = re.compile(r"(?::\d+){1,2}:?$")
_NOISE = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"^\s*\[?\s*\d+/\d+\]? (?:Test +#\d+: )?", ""),  # Ninja's or CTest's progress
        (r"^(?:CMake Error at )?[^:]*/(?=[^/:]+:\d)", ""),  # a folder, even with spaces in it
        (r"(?<![^\s'\"`(=\u2018])[^\s'\"`(=\u2018]*/", ""),  # other folders
        (r"(\.\w+|Makefile)(?::\d+)+", r"\1"),
        (r"\b(line|column) \d+", r"\1"),
        (r"-[0-9a-f]{6}(\.\w+)\b|\bcc\w{6}(\.[os])\b", r"\1\2"),  # a compiler's temporary files
        (r"\b0x[0-9a-fA-F]+\b|==\d+==", "#"),  # addresses, and a sanitizer's process id
        (r"\b\d+(?:\.\d+)? ?(?:ms|s|sec|seconds)\b", "#"),
        (r"[\u2018\u2019`]", "'"),  # GCC's quotes follow the locale
        (r"^CMake Error at ", ""),
        (r"\s+", " "),
    )
)


@dataclass(frozen=True)
class Failure:
    label: str
    cause: str
    subject: str
    file: str = ""
    """Relative to the source tree. Absolute if the results do not give that tree's path."""
    message: str = ""
    """Empty for a fault that is the same wherever it shows."""
    line: str = ""
    """Tells two equal errors of one build apart. It is never compared with another build's."""

    def is_like(self, other: "Failure") -> bool:
        if (self.cause, self.subject) != (other.cause, other.subject):
            return False
        if not self.message or not other.message:
            return True
        same_words = _is_same_message(self.message, other.message)
        return same_words and _is_same_file(self.file, other.file)


def failures_of(cell: CellResult) -> list[Failure]:
    """Its errors, except those that only say that a test failed. Tests are compared by name."""
    tests_failed = any(test.status == "failed" for test in cell.tests)
    repeats = ("code.error", "unknown") if tests_failed else ()
    errors = (error for error in cell.errors if error.id not in (*repeats, "step.failed"))
    return [failure for error in errors for failure in _failures(error, cell)]


def _failures(finding: Finding, cell: CellResult) -> list[Failure]:
    fault = Failure(label(finding), finding.id, _normalise(finding.subject, cell))
    quoted = [item.text[:_LONGEST_MESSAGE] for item in finding.evidence] or [finding.summary]
    if finding.blame in ("code", "unknown"):
        # CMake gives the file on one line and the message on the next.
        text = " ".join(quoted[:2]) if quoted[0].startswith("CMake Error") else quoted[0]
        first = _at(fault, _whole_path(finding.place, text), text, cell)
        # Every use of one undeclared name is in the same finding, and a change may have added one.
        return [first, *_each_error(fault, quoted[1:], cell)]
    # A fault of the environment, such as a missing header, is one finding for all sources. If it
    # quotes every source, each is compared, so a change that adds one more has a new error.
    if len(quoted) >= _MOST_QUOTED or cell.stage != "build":
        return [fault]
    return _each_error(fault, quoted, cell) or [fault]


def _each_error(fault: Failure, quoted: list[str], cell: CellResult) -> list[Failure]:
    errors = (text for text in quoted if DIAGNOSTIC.match(text) and "error: " in text)
    return [_at(fault, text.partition(":")[0], text, cell) for text in errors]


def _at(fault: Failure, file: str, text: str, cell: CellResult) -> Failure:
    position = re.search(r"\w:(\d+)", text)
    line = position[1] if position else ""
    return replace(fault, file=_relative(file, cell), message=_normalise(text, cell), line=line)


def _normalise(text: str, cell: CellResult) -> str:
    text = text[:_LONGEST_MESSAGE]
    for folder in filter(None, (cell.build_dir, cell.source)):
        text = text.replace(folder, "/")
    for pattern, replacement in _NOISE:
        text = pattern.sub(replacement, text)
    return text.strip()


def _is_same_message(one: str, other: str) -> bool:
    """A long line is quoted in part, and where it is cut depends on the length of its paths."""
    short, long = sorted((one, other), key=len)
    start = short.rpartition(" ")[0] if short.endswith(_CUT) else ""
    return one == other or (bool(start) and long.startswith(start))


def _whole_path(file: str, message: str) -> str:
    """A finding may hold only a part of a long path, or of one with spaces. The message has all."""
    leading = message.removeprefix("CMake Error at ").partition(":")[0]
    return leading if file and file in leading else file


def _relative(file: str, cell: CellResult) -> str:
    path = _POSITION.sub("", file[:_LONGEST_MESSAGE])
    if path.startswith("../") and cell.build_dir:  # as a compiler cache spells sources
        path = posixpath.join(cell.build_dir, path)
    path = posixpath.normpath(path) if path else ""
    for folder, name in ((cell.build_dir, "<build>/"), (cell.source, "")):
        if folder and path.startswith(prefix := folder.rstrip("/") + "/"):
            return name + path.removeprefix(prefix)
    return path


def _is_same_file(one: str, other: str) -> bool:
    if one.startswith(("/", "../")) or other.startswith(("/", "../")):
        return posixpath.basename(one) == posixpath.basename(other)
    return one == other
