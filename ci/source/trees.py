"""Which tree a cell builds: a folder, a clone, or one of our own projects."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ci.matrix.cell import Cell
from ci.matrix.recipes import BUNDLED_PROJECTS, recipes
from ci.matrix.settings import Settings
from ci.matrix.values import Source
from ci.source.clones import Clone
from doctor.checkout import Location, locate, read_checkout
from doctor.checkout.private_git import git_directory
from envs.support.errors import InfrastructureError, UsageError

STANDALONE_CK = "https://github.com/ROCm/composable_kernel.git"


def tree_of(folder: Path, project: str) -> Location:
    if recipes()[project].bundled:
        return Location("cmake", folder, folder, monorepo=False)
    location = locate(folder, project)
    return replace(location, root=location.root.resolve())


def with_history(top: Path) -> list[Path]:
    """The folders that a build reads.

    A git worktree keeps its history in the main repository. A clone made with --reference, as on
    many CI agents, borrows objects from another.
    """
    own = git_directory(top)
    shared = own.parent.parent if own.parent.name == "worktrees" else own
    if not (objects := shared / "objects").is_dir():
        return [top]
    alternates = objects / "info/alternates"
    lines = os.fsdecode(alternates.read_bytes()).splitlines() if alternates.is_file() else []
    borrowed = [(objects / line).resolve() for line in lines if line]
    return [top, *([shared] if (top / ".git").is_file() else []), *borrowed]


class Sources(ExitStack):
    """The trees of one run. Each clone is fetched once, and stays as it is until the run ends."""

    def __init__(self, settings: Settings, say: Callable[[str], None]) -> None:
        super().__init__()
        self._settings, self._say = settings, say
        self._lock = threading.Lock()
        self._opened: set[Path] = set()
        self._failures: dict[tuple[Path, int], InfrastructureError] = {}

    def trees(self, cell: Cell, attempt: int = 0) -> dict[str, Location]:
        """Every project that the cell builds, in the order of building."""
        if not self._settings.is_chain(cell):
            return {cell.project: self._tree(cell.project, cell.recipe.folders, attempt)}
        both = (*cell.recipe.folders, *recipes()["ck"].folders)
        miopen = self._tree(cell.project, both, attempt)
        installs = self._settings.depth in ("full", "test") and not self._settings.build_target
        clients = ("ck-client", "miopen-client") if installs else ()
        return {
            "ck": self._ck_for(miopen, attempt),
            cell.project: miopen,
            **{client: self._tree(client, (), attempt) for client in clients},
        }

    def clone(self, url: str, ref: str | None, folders: Sequence[str], attempt: int = 0) -> Path:
        run = self._settings
        is_untrusted = run.change_id and (url, ref) == (str(run.source.location), run.source.ref)
        clone = Clone(url, ref, tuple(dict.fromkeys(folders)), run.base if is_untrusted else None)
        with self._lock:
            # One failure answers for every cell, or each would wait out the same dead server.
            if failure := self._failures.get((clone.path, attempt)):
                raise failure
            if clone.path not in self._opened:
                try:
                    clone.open(self, self._say)
                except InfrastructureError as error:
                    self._failures[clone.path, attempt] = error
                    raise
                self._opened.add(clone.path)
        return clone.path

    def check(self, project: str) -> None:
        """Refuse what can be seen to be wrong without fetching anything."""
        if folder := self._origin(project).folder:
            tree_of(folder, project)

    def _tree(self, project: str, folders: Sequence[str], attempt: int) -> Location:
        return self._tree_at(self._origin(project), project, folders, attempt)

    def _origin(self, project: str) -> Source:
        given, recipe = self._settings.source, recipes()[project]
        own = self._settings.config.project(project).source
        if recipe.bundled:
            return Source(BUNDLED_PROJECTS / project)
        if given.folder:
            try:
                return Source(tree_of(given.folder, project).root)
            except UsageError:
                if not own.location:
                    raise
                return own
        location = given.location or own.location or recipe.upstream
        if not location:
            raise UsageError(f"--project {project} needs --source")
        return Source(location, given.ref or own.ref)

    def _ck_for(self, miopen: Location, attempt: int) -> Location:
        own, folders = self._settings.config.project("ck").source, recipes()["ck"].folders
        if own.folder or (own.location and own.ref):
            return self._tree_at(own, "ck", folders, attempt)
        sibling = miopen.top / folders[0]
        pinned = read_checkout(miopen.root, "miopen").pinned_ck
        if ref := own.ref or pinned:
            return self._tree_at(Source(own.location or STANDALONE_CK, ref), "ck", folders, attempt)
        if (sibling / "CMakeLists.txt").exists():
            return tree_of(sibling, "ck")
        raise UsageError(
            f"{miopen.root} pins no CK commit and has no CK beside it. "
            "Set source under [project.ck] in rocm-ci.toml."
        )

    def _tree_at(
        self, source: Source, project: str, folders: Sequence[str], attempt: int
    ) -> Location:
        folder = source.folder or self.clone(str(source.location), source.ref, folders, attempt)
        return tree_of(folder, project)
