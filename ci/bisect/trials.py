"""Building one cell at one commit after another, and keeping the results for a later resumption."""

from dataclasses import replace
from pathlib import Path

from ci.cache import store
from ci.matrix.cell import Cell
from ci.matrix.settings import Settings
from ci.matrix.values import Source
from ci.results import CellResult, read_results
from ci.run.scheduler import run_cells
from ci.source.commit_trees import exported
from ci.source.history import Repository
from ci.verdict.outcome import was_cut_short


class Trials:
    """Each commit gets a results folder inside `folder`."""

    def __init__(
        self, cell: Cell, settings: Settings, repository: Repository, source: Path, bad: str
    ) -> None:
        self.cell, self.settings = cell, settings
        self._repository, self._inside = repository, source.relative_to(repository.top)
        # One tree for all commits, so that each build starts from the objects of the last.
        self._tree_folder = store.area("bases") / f"bisect-{store.digest(repository.top)}"
        request = (cell.id, bad, settings.flags(), settings.config.raw, settings.only_sources)
        self.folder = settings.out / f"bisect-{store.digest(request)}"
        self._progress = self.folder / "progress.json"
        self._finished: list[str] = [] if settings.fresh else store.load(self._progress) or []

    def has_result(self, commit: str) -> bool:
        return commit in self._finished and self._out(commit).is_dir()

    def result(self, commit: str) -> CellResult:
        if not self.has_result(commit):
            self._build(commit)
        # Always from the file, where secrets are masked, so that all results can be compared.
        return read_results(self._out(commit))[0]

    def finish(self) -> None:
        """The machine may change, so only an unfinished bisection is resumed."""
        self._progress.unlink(missing_ok=True)

    def _build(self, commit: str) -> None:
        with exported(self._repository, commit, self._tree_folder) as tree:
            source, out = Source(tree / self._inside), self._out(commit)
            settings = replace(self.settings, source=source, out=out, fresh=False)
            (result,) = run_cells([self.cell], settings)
        if result.status == "interrupted":
            raise KeyboardInterrupt
        if not was_cut_short(result):
            self._finished.append(commit)
            store.save(self._progress, self._finished)

    def _out(self, commit: str) -> Path:
        return self.folder / commit[:12]
