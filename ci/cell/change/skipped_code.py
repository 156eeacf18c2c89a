"""Finding edits that no compiler has seen, because an #if leaves them out in this cell.

For example, a typo under `#if MIOPEN_USE_MLIR` compiles without a word where that feature is off.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from ci.cell.change.folder_check import FolderCheck
from ci.cell.context.job import Job
from ci.cell.model.branches import Branch, edited_branches, kept_lines
from envs.support.listing import some_of


def gaps(job: Job, checks: Sequence[FolderCheck]) -> Iterator[str]:
    """Only an edit inside an #if costs anything: sources are preprocessed until one keeps it."""
    skipped: dict[str, set[Branch]] = {}
    edits_in = cache(partial(_edited, job))
    for check in checks:
        for path, name in check.affected.changed.items():
            edited = skipped.get(name, edits_in(Path(check.folder.real(path))))
            if not edited or not (readers := check.passed_readers_of(path)):
                continue
            skipped[name] = edited
            outputs = check.preprocessed(readers)
            while skipped[name] and (text := next(outputs, None)) is not None:
                lines = list(kept_lines(text, path))
                skipped[name] = {each for each in skipped[name] if not any(map(each.holds, lines))}
    if where := [f"{name}:{each.opening}" for name in skipped for each in sorted(skipped[name])]:
        yield f"No source was found to compile the edit under the #if or #else at {some_of(where)}"


def _edited(job: Job, path: Path) -> set[Branch]:
    if not job.change or not job.change.base or path.is_symlink() or not path.is_file():
        return set()
    if b"endif" not in (new := path.read_bytes()):
        return set()
    old = job.change.base.copy_of(path)
    return edited_branches(old.read_bytes() if old else b"", new)
