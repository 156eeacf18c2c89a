"""Which sources can include a file, going by the text of their #include lines.

Conditions and search paths are ignored, so the answer holds too many sources rather than too few.
It saves scanning thousands of sources that cannot be affected. It also covers what Ninja
does not know: its dependency files list only the host side of a HIP source, and only the headers
that were found, not those that would be found now.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

_NAMED = re.compile(
    rb"(?:include|include_next|import|embed|incbin)[ \t]*\(?[ \t]*\\?[\"<]([^\">\n\\]+)"
)
_COMPUTED = re.compile(
    rb"#[ \t]*include(?:_next)?(?:[ \t]+[A-Za-z_]\w*[ \t]*(?:\(|/|\r?$)|[ \t]*\\)", re.M
)
_PROBED = re.compile(rb"__has_include(?:_next)?[ \t]*\([ \t]*[\"<]([^\">\n]+)")
_FORCED = re.compile(r"-(?:include|imacros)(?!-pch) ?(?:-Xclang )?\"?((?<=\")[^\"]+|[^\s\"]+)")
_ANY_FILE = "*"


class Includes:
    def __init__(self, files: Iterable[str], links: Mapping[str, str]) -> None:
        """`files` can be included. `links` has symbolic links, each with its real path."""
        self._links = links
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path in (*files, *links):
            self._by_name[os.path.basename(path)].append(path)
        self._includers: dict[str, set[str]] = defaultdict(set)
        self.files: set[str] = set()
        """The sources that were added, and all that they can include."""
        self.probed: set[str] = set()
        """The last part of each name in a __has_include, which a compiler's scan may not list."""

    def add(self, source: str, command: str = "") -> None:
        queue = [source, *self._record(source, _FORCED.findall(command))]
        while queue:
            if (path := queue.pop()) not in self.files:
                self.files.add(path)
                text = _read(path)
                self.probed.update(os.path.basename(os.fsdecode(n)) for n in _PROBED.findall(text))
                queue += self._record(path, _included_names(text))

    def distances(self, paths: Iterable[str], *, computed: bool = True) -> dict[str, int]:
        """These files and all that can include them, with the number of #include lines between.

        With `computed`, a line such as `#include CONFIG_HEADER` counts as including any file.
        """
        found = dict.fromkeys(paths, 0)
        level = set(found)
        distance = 0
        while level:
            names = {name for path in level for name in self._names_for(path)}
            names |= {_ANY_FILE} if computed else set()
            level = {
                user for name in names for user in self._includers.get(name, ())
            } - found.keys()
            distance += 1
            found |= dict.fromkeys(level, distance)
        return found

    def is_named(self, path: str) -> bool:
        return any(name in self._includers for name in self._names_for(path))

    def _record(self, includer: str, names: Iterable[str]) -> list[str]:
        """Note what `includer` includes, and return the files that these names can mean."""
        files: list[str] = []
        for name in names:
            ending = os.path.normpath(name).rpartition("../")[2].lstrip("/")
            is_new = ending not in self._includers
            self._includers[ending].add(includer)
            files += self._by_name.get(os.path.basename(name), ()) if is_new else ()
            if name.startswith(("/", "..")) or not self._by_name.get(os.path.basename(name)):
                beside = os.path.normpath(os.path.join(os.path.dirname(includer), name))
                files += [beside] if os.path.isfile(beside) else []
        return files

    def _names_for(self, path: str) -> Iterator[str]:
        """For /a/b/c.h: c.h, b/c.h and a/b/c.h, and the same for each link that leads there."""
        aliases = (
            link + path.removeprefix(real)
            for link, real in self._links.items()
            if path == real or path.startswith(f"{real}/")
        )
        for parts in (spelling.split("/") for spelling in (path, *aliases)):
            yield from ("/".join(parts[start:]) for start in range(1, len(parts)))


def _included_names(text: bytes) -> list[str]:
    names = [os.fsdecode(name) for name in _NAMED.findall(text) if b"\0" not in name]
    return [*names, _ANY_FILE] if _COMPUTED.search(text) else names


def _read(path: str) -> bytes:
    """Leave the access time alone: it tells which files the build itself has read."""
    try:
        is_ours = os.stat(path).st_uid == os.geteuid()
        flags = os.O_RDONLY | os.O_NONBLOCK | (os.O_NOATIME if is_ours else 0)
        with open(os.open(path, flags), "rb") as file:
            return file.read() if os.path.isfile(path) else b""
    except OSError:
        return b""
