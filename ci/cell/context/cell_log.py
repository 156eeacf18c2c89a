"""A cell's log, and the doctor's reading of a part of it."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from doctor.core.model import Finding
from envs.catalog.distro import Distro
from envs.support.errors import ProductError
from envs.support.paths import make_scratch
from envs.support.redaction import safe

_LONGEST_LINE = 1 << 20


@dataclass(frozen=True)
class Mark:
    offset: int
    lines: int


class CellLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.aliases: Mapping[str, str] = {}
        """Paths as the tools print them, each with the path that the user knows."""
        path.unlink(missing_ok=True)
        self._file = path.open("ab", buffering=0)
        self._lines = 0
        self._unfinished = b""

    def close(self) -> None:
        self._file.close()

    def write(self, text: str) -> str:
        for alias, path in self.aliases.items():
            text = text.replace(alias, path)
        text = safe(text) + "\n"
        self._file.write(text.encode())
        self._lines += text.count("\n")
        return text

    def sink(self, on_text: Callable[[str], None]) -> Callable[[bytes], None]:
        """Takes a program's output. Only whole lines are written, so no secret is cut in two."""

        def take(chunk: bytes) -> None:
            whole, newline, self._unfinished = (self._unfinished + chunk).rpartition(b"\n")
            if newline:
                on_text(self.write(whole.decode(errors="replace")))
            if len(self._unfinished) > _LONGEST_LINE:
                self.finish_line()

        return take

    def finish_line(self) -> str:
        rest, self._unfinished = self._unfinished, b""
        return self.write(rest.decode(errors="replace")) if rest else ""

    def mark(self) -> Mark:
        return Mark(self._file.tell(), self._lines)

    def findings_since(self, mark: Mark, distro: Distro | None) -> list[Finding]:
        """Earlier parts are left out, since they hold faults that the cell has got past."""
        from doctor.logs import analyse

        scratch = make_scratch()
        try:
            with self.path.open("rb") as whole, (scratch / "part.log").open("wb") as part:
                whole.seek(mark.offset)
                shutil.copyfileobj(whole, part)
            findings = analyse([scratch / "part.log"], distro=distro).findings
        except ProductError:
            return []
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        return [self._in_whole_log(found, mark) for found in findings]

    def _in_whole_log(self, found: Finding, mark: Mark) -> Finding:
        evidence = (
            replace(item, file=str(self.path), line=item.line + mark.lines) if item.line else item
            for item in found.evidence
        )
        return replace(found, evidence=tuple(evidence))
