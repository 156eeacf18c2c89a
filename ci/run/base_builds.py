"""Building failed cells on the merge base, in a tree of its own, and remembering how it went."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ci.cache import store
from ci.matrix.cell import Cell
from ci.matrix.settings import Settings
from ci.matrix.values import Source
from ci.resources.progress import say
from ci.results import CellResult, read_results, write_results
from ci.run.scheduler import run_cells
from ci.source.commit_trees import exported
from ci.source.history import merge_base, repository_of
from ci.verdict.comparison import judged, without_base
from ci.verdict.lost_features import may_have_lost_features
from ci.verdict.outcome import was_cut_short
from envs.support.configfile import CONFIG_FILE
from envs.support.errors import ProductError, UsageError


def judge(
    cells: Sequence[Cell], results: Sequence[CellResult], settings: Settings
) -> list[CellResult]:
    """Give each result its verdict, building the failed cells on the merge base.

    A passing cell is `fixed` if the base's result is in the cache, or with `--base-cells all`.
    If it has turned a feature off, the base is configured, to see whether it has that feature.
    """
    if all(result.verdict for result in results):  # judged on the nodes that ran them
        return list(results)
    base = _Base(settings)
    every_cell = settings.base_cells == "all"
    by_id = {cell.id: cell for cell in cells}
    undecided = [head for head in results if not head.verdict and not was_cut_short(head)]
    known = {head.id: seen for head in undecided if (seen := base.known(by_id[head.id], head))}
    unknown = [head for head in undecided if head.id not in known]
    to_build = [h for h in unknown if h.is_red or every_cell or base.may_be_fixed(by_id[h.id], h)]
    to_configure = [h for h in unknown if h not in to_build and may_have_lost_features(h)]
    try:
        if to_build or to_configure:
            known |= base.build(by_id, to_build, to_configure)
        why_not = ""
    except ProductError as error:
        why_not = f"The base could not be built: {error}"
    return [head if head.verdict else base.verdict(head, known, why_not) for head in results]


class _Base:
    def __init__(self, settings: Settings) -> None:
        if not settings.source.folder or not settings.base:
            raise UsageError("--base needs --source")
        self._settings, self._source = settings, settings.source.folder.resolve()
        self._repository = repository_of(self._source)
        self._commit = merge_base(self._repository, settings.base)
        self._folder = store.area("bases") / store.digest(self._repository.top)
        self._changes = set(settings.changes or ())

    def known(self, cell: Cell, head: CellResult) -> CellResult | None:
        """The base's result, if it can be had without a build."""
        if not self._is_built_by(cell, head):
            return head  # the change does not reach this cell, so the base's result is the same
        before, changes = self._recall(head)
        if before is None or not self._is_sealed(cell):
            return None
        tried = tuple(store.load(self._memo(head) / "sources.json") or ())
        is_same_change = head.depth != "smoke" or changes == self._changes
        is_same_sample = tried == head.failed_sources and (bool(tried) or is_same_change)
        if not head.is_red:
            return before if head.depth != "smoke" or changes <= self._changes else None
        # The machine may have broken since that run, and the change must not be blamed for it.
        is_the_code = all(error.blame == "code" for error in head.errors)
        is_old = judged(head, before).verdict == "pre-existing"
        return before if is_old or (is_same_sample and is_the_code and not head.tests) else None

    def may_be_fixed(self, cell: Cell, head: CellResult) -> bool:
        """Whether the base once failed, in a cell whose remembered result has to be confirmed."""
        before, _ = self._recall(head)
        return bool(before and before.is_red) and not self._is_sealed(cell)

    def _is_sealed(self, cell: Cell) -> bool:
        """Whether only the commit and the environment go into a build, so that its result lasts."""
        run = self._settings
        is_host = run.config.environments[cell.env].is_host
        return not (run.mounts or run.network or is_host or run.is_chain(cell))

    def build(
        self,
        by_id: Mapping[str, Cell],
        to_build: Sequence[CellResult],
        to_configure: Sequence[CellResult],
    ) -> dict[str, CellResult]:
        cells = [by_id[head.id] for head in (*to_build, *to_configure)]
        # If only compiles have failed, the base is tried on those alone.
        only = {head.id: head.failed_sources for head in to_build if head.failed_sources}
        only |= {head.id: () for head in to_configure}
        out = self._folder / f"out-{store.digest(self._settings.out.absolute())}"
        say(f"building {len(cells)} of the cells on the merge base {self._commit[:12]}, in {out}")
        with exported(self._repository, self._commit, self._folder) as tree:
            source = Source(tree / self._source.relative_to(self._repository.top))
            settings = self._settings.of_the_base()
            results = run_cells(cells, replace(settings, source=source, out=out, only_sources=only))
            for head, result in zip(to_build, results, strict=False):
                self._remember(head, result)
        if any(result.status == "interrupted" for result in results):
            raise KeyboardInterrupt
        return {result.id: result for result in results}

    def verdict(
        self, head: CellResult, known: Mapping[str, CellResult], why_not: str
    ) -> CellResult:
        if why_not and head.id not in known:
            return without_base(head, why_not)
        result = judged(head, known.get(head.id))
        if result.verdict == "pre-existing" and (shared := self._shared_with_the_change(head)):
            return without_base(head, f"The base fails in the same way, but it too used {shared}.")
        return result

    def _is_built_by(self, cell: Cell, head: CellResult) -> bool:
        top = self._repository.top
        built = Path(head.source or top)
        overlaps = built.is_relative_to(top) or top.is_relative_to(built)
        if self._settings.alters_cmake_options(cell):
            return True
        return not cell.recipe.bundled and (overlaps or self._settings.is_chain(cell))

    def _shared_with_the_change(self, head: CellResult) -> str | None:
        """Something that the base's build used too, and that may hold the change."""
        if head.project.endswith("-client") and (self._settings.mounts or head.env == "host"):
            return "the installed library, which may have been built with the change"
        if edits := self._settings.shared_edits:
            return f"the new {CONFIG_FILE} ({', '.join(edits)})"
        return None

    def _memo(self, head: CellResult) -> Path:
        """The name of the head's build folder stands for its toolchain, options and variables."""
        run = self._settings
        smoke = run.config.project(head.project).smoke
        folder = Path(head.build_dir or "").parent.name
        shape = (head.id, folder, run.depth, smoke, run.strict, run.require_gpu, head.shard)
        tests = (run.tests, run.exclude_tests, run.test_labels, run.exclude_test_labels)
        work = (run.build_target, tests, run.artifacts, run.step, run.config.steps)
        return self._folder / "results" / store.digest(self._commit, shape, work)

    def _remember(self, head: CellResult, result: CellResult) -> None:
        if head.build_dir and not was_cut_short(result):
            memo = self._memo(head)
            memo.mkdir(parents=True, exist_ok=True)
            write_results(memo, [result])
            store.save(memo / "sources.json", head.failed_sources)
            store.save(memo / "changes.json", sorted(self._changes))

    def _recall(self, head: CellResult) -> tuple[CellResult | None, set[str]]:
        memo = self._memo(head)
        changes = None if self._settings.fresh else store.load(memo / "changes.json")
        try:
            return (None, set()) if changes is None else (read_results(memo)[0], set(changes))
        except UsageError:
            return None, set()
