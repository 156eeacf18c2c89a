"""Remembering what the preprocessor showed, for as long as the files that it read are the same.

This works as ccache's direct mode does. It saves the host scan for every target but the first, and
every scan in a later run.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ci.cache import store
from ci.sharing.objects import SharedObjects
from ci.sharing.preprocessed import Preprocessed
from doctor.checkout.private_copy import file_state

# Stands for the cell's own folder, so that other cells can use the record.
_FOLDER = "\0"


@dataclass(frozen=True)
class Scan:
    found: Preprocessed
    depfile: str
    """The dependency file of the host side. Newer clangs write none for a device side."""


@dataclass(frozen=True)
class Scans:
    objects: SharedObjects
    scope: str
    """That of the cells which can share objects."""
    folder: Path
    changeable: tuple[str, ...]
    """The start of every path whose file can change. The rest belong to the environment's image."""
    context: str
    """Changes when a file is added, which may hide a header that was found before."""
    directory: Path | None
    """Holds the scans of earlier runs."""
    is_trusted: bool
    """An untrusted change can make the preprocessor say anything, so it leaves nothing there."""
    _digests: dict[tuple[str, str], str] = field(default_factory=dict)

    def recall(self, key: str) -> Scan | None:
        for record in self._records(key):
            with contextlib.suppress(OSError):
                if record["context"] == self.context and all(
                    self._content(self._here(name)) == content
                    for name, content in record["files"].items()
                ):
                    return Scan(Preprocessed(**record["found"]), self._here(record["depfile"]))
        return None

    def remember(self, key: str, scan: Scan, started_ns: int) -> None:
        with contextlib.suppress(OSError):
            names = {*scan.found.files, *_prerequisites(scan.depfile)}
            paths = (os.path.join(self.folder, "build", name) for name in names)
            files = [path for path in paths if path.startswith(self.changeable)]
            contents = {self._anywhere(path): self._content(path) for path in files}
            was_edited = any(os.stat(path).st_ctime_ns > started_ns for path in files)
            if was_edited or scan.found.names_its_folder:
                return
            found = {**vars(scan.found), "files": []}
            record = {"context": self.context, "files": contents, "found": found}
            record["depfile"] = self._anywhere(scan.depfile)
            self.objects.put(self.scope + key, json.dumps(record).encode())
            if self.directory and self.is_trusted and not scan.found.has_kernel:
                store.save(self.directory / f"{key}.json", record)

    def _records(self, key: str) -> Iterator[Any]:
        if from_this_run := self.objects.get(self.scope + key):
            yield json.loads(from_this_run)
        if self.directory and (earlier := store.load(self.directory / f"{key}.json")):
            yield earlier

    def _content(self, path: str) -> str:
        if not os.path.isfile(path):  # opening a named pipe would block
            raise FileNotFoundError(path)
        version = path, file_state(os.stat(path))
        if version not in self._digests:
            self._digests[version] = hashlib.sha256(Path(path).read_bytes()).hexdigest()[:32]
        return self._digests[version]

    def _anywhere(self, text: str) -> str:
        return text.replace(str(self.folder), _FOLDER)

    def _here(self, text: str) -> str:
        return text.replace(_FOLDER, str(self.folder))


def _prerequisites(depfile: str) -> list[str]:
    """The files after the colon, without the escapes of Make's syntax."""
    rule = depfile.replace("\\\n", " ").partition("\n")[0].partition(": ")[2]
    words = re.findall(r"(?:\\ |\S)+", rule)
    return [re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words]
