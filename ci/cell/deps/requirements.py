"""Reading a requirements.txt in the format of cget, the tool that ROCm's libraries use for it."""

from __future__ import annotations

import argparse
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from envs.support.datafile import read_text
from envs.support.errors import UsageError

FILE = "requirements.txt"
BUILT_IN_LAYOUTS = ("header", "subdir", "binary")
_GITHUB = "https://github.com"


@dataclass(frozen=True)
class Requirement:
    name: str
    source: Path | str | None
    """A URL, or a local directory or archive. None: it is a cget recipe, such as `boost@1.83`."""
    ref: str | None
    """Set if `source` is a git repository."""
    checksum: str
    """Of an archive, as in `sha256:0a08...`."""
    layout: Path | str | None
    """From -X: one of BUILT_IN_LAYOUTS, or a file that takes the place of CMakeLists.txt."""
    defines: Mapping[str, str]
    has_own_requirements: bool


class _LineParser(argparse.ArgumentParser):
    def __init__(self) -> None:
        super().__init__(add_help=False)
        self.add_argument("package", nargs="?")
        self.add_argument("-D", "--define", action="append", default=[])
        for short, long in (("-H", "--hash"), ("-X", "--cmake"), ("-f", "--file")):
            self.add_argument(short, long)
        for spellings in (("-t", "--test"), ("-b", "--build"), ("--ignore-requirements",)):
            self.add_argument(*spellings, action="store_true")

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def read_requirements(
    file: Path, on_read: Callable[[Path], None], within: Sequence[Path] = ()
) -> Iterator[Requirement]:
    """`on_read` is told of each local file and directory before it is used, and may refuse it."""
    on_read(file)
    if file.resolve() in within:
        raise UsageError(f"{file} includes itself")
    for number, line in enumerate(read_text(file).splitlines(), 1):
        try:
            given = _LineParser().parse_args(shlex.split(line, comments=True))
            requirement = _requirement(given, file.parent) if given.package else None
        except ValueError as error:
            raise UsageError(f"{file}:{number}: {error}") from None
        if given.file:
            yield from read_requirements(
                file.parent / given.file, on_read, (*within, file.resolve())
            )
        elif requirement:
            for path in (requirement.source, requirement.layout):
                if isinstance(path, Path):
                    on_read(path)
            yield requirement


def _requirement(given: argparse.Namespace, directory: Path) -> Requirement:
    *alias, package = given.package.split(",", 1)
    if given.hash and not re.fullmatch(r"(md5|sha1|sha256|sha512):[0-9a-fA-F]+", given.hash):
        raise ValueError(f"-H {given.hash} is not a checksum, such as sha256:0a08...")
    source, ref = _source(package, directory, has_checksum=bool(given.hash))
    return Requirement(
        alias[0] if alias else re.sub(r"@[^@/]*$", "", package),
        source,
        ref,
        (given.hash or "").lower(),
        _layout(given.cmake, directory) if source else None,
        {name: value for name, _, value in (text.partition("=") for text in given.define)},
        not given.ignore_requirements,
    )


def _source(
    package: str, directory: Path, *, has_checksum: bool
) -> tuple[Path | str | None, str | None]:
    if (local := directory / package.removeprefix("file://")).exists():
        return local, None
    if git := re.fullmatch(r"(\w+://.+\.git|file://[^@]+(?=@))(?:@(.+))?", package):
        return git[1], git[2] or "HEAD"
    if "://" in package:
        return package, None
    name, _, ref = package.partition("@")
    if ref and "/" in name and (directory / name).is_dir():
        return (directory / name).as_uri(), ref
    if re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
        if has_checksum:  # which is that of GitHub's archive
            return f"{_GITHUB}/{name}/archive/{ref or 'HEAD'}.tar.gz", None
        return f"{_GITHUB}/{name}.git", ref or "HEAD"
    if "/" in name:
        raise ValueError(f"{package} is no directory, URL or OWNER/REPOSITORY")
    return None, None


def _layout(given: str | None, directory: Path) -> Path | str | None:
    if not given or given in BUILT_IN_LAYOUTS:
        return given
    if not (directory / given).is_file():
        raise ValueError(f"-X {given} is not a file, nor one of {', '.join(BUILT_IN_LAYOUTS)}")
    return directory / given
