"""Whose header is missing: a package's, which can be installed, or the project's own."""

import re
from dataclasses import replace

from doctor.logs.hits import Hit
from doctor.logs.log_setting import LogSetting
from doctor.logs.rules import Rule
from doctor.logs.shapes import Shape
from doctor.logs.subjects import Subject, recognise

_INSTALLED = Shape(
    r"^/(?:usr|opt/rocm[^/]*)/(?:\S+/)?include/|/rocm[\d.-]*/include/|-packages/|^<built-in>"
)
_NEVER_A_PACKAGES = Shape(r"^\.\.?/|^(?:src|inc|include)/|\.(?:inc|inl|pb\.h)$|^config\.h")
_SHARED_LETTERS = 5
"""Two file names that start with this many equal letters are taken to be of one project."""


def judge_missing_header(hit: Hit, setting: LogSetting) -> Hit | None:
    """None if the hit is about something else, or the header is of a known package."""
    if hit.rule.cause != "dependency.missing" or not hit.place_line or hit.rule.fix:
        return None
    known = recognise(hit.subject)
    if known.cause == "dependency.missing" and _is_own(hit.subject, hit.place.replace("\\", "/")):
        rule = Rule(
            "code.error",
            rank=hit.rank,
            blame="unknown",
            summary="{location} does not find {subject}, which seems to be the project's own",
            fix="Run git submodule update --init, and configure in an empty build directory. If "
            "the build generates the header, look for an earlier error of that step. Otherwise fix "
            "the #include or the include directories in the source, or update to a newer version. "
            "If it is another package's after all, install that package.",
            candidates=("code.error", "source.submodule", "cmake.stale-cache", hit.cause),
        )
        return replace(hit, rule=rule, cause=rule.cause)
    if known != Subject():
        return None
    fix = (
        "Install the development package (-dev or -devel) that has {subject}, or add its prefix to "
        "CMAKE_PREFIX_PATH. For MIOpen, install_deps.cmake builds the dependencies. If the header "
        "is the project's own, run git submodule update --init, and correct the #include or the "
        "include directories in the source."
    )
    suspects = ("dependency.missing", "code.error", "source.submodule")
    return replace(hit, rule=replace(hit.rule, fix=fix, candidates=suspects))


def _is_own(header: str, including: str) -> bool:
    if _INSTALLED.search(including):
        return False  # An installed header that lacks another is a fault of the installation.
    *folders, file = including.lower().split("/")
    package = re.split(r"[/._]", header.lower().lstrip("_"))[0]
    # A folder deep in a tree is often named after the library that it calls, as in src/gpu/rocblas.
    own_folders = re.split(r"/(?:src|source|lib|library)/", "/".join(folders) + "/", maxsplit=1)
    is_named_alike = header.lower()[:_SHARED_LETTERS] == file[:_SHARED_LETTERS]
    return bool(
        _NEVER_A_PACKAGES.search(header)
        or package in re.split(r"[/_-]", own_folders[0] or "/".join(folders))
        or (is_named_alike and not file.startswith(package))
    )
