"""Choosing what `--failed` builds again, and which results of the last run still hold."""

from collections.abc import Sequence
from dataclasses import replace

from ci.matrix.cell import Cell, parse_cell
from ci.matrix.settings import Settings
from ci.resources.progress import say
from ci.results import CellResult, read_results
from ci.source.state import revision, state_of
from ci.source.trees import Sources
from ci.verdict.outcome import is_acceptable
from envs.support.errors import ProductError

_OUTDATED = "This result is from before the source changed."


def still_to_run(cells: Sequence[Cell], settings: Settings) -> tuple[list[Cell], list[CellResult]]:
    """Those of the cells that did not pass on today's source, and the results of all others."""
    earlier = read_results(settings.out)
    with Sources(settings, say) as sources:
        passes = filter(is_acceptable, earlier)
        outdated = {result.id for result in passes if _is_outdated(result, settings, sources)}
    wanted = outdated | {result.id for result in earlier if not is_acceptable(result)}
    again = {cell.id: cell for cell in cells if cell.id in wanted}
    if count := len(outdated & again.keys()):
        say(f"the source has changed, so {count} of the cells that passed will be built again too")
    kept = [result for result in earlier if result.id not in again]
    return list(again.values()), [_carried(result, result.id in outdated) for result in kept]


def _is_outdated(result: CellResult, settings: Settings, sources: Sources) -> bool:
    if not result.source_state:  # an older release wrote it
        return False
    try:
        trees = sources.trees(parse_cell(result.id, settings.config)).values()
    except ProductError:
        return True
    return state_of(revision(tree.top, settings.out) for tree in trees) != result.source_state


def _carried(result: CellResult, is_outdated: bool) -> CellResult:
    """A cell that passed on an earlier state of the source counts as not having run."""
    carried = replace(result, carried_over=True)
    return replace(carried, status="interrupted", reason=_OUTDATED) if is_outdated else carried
