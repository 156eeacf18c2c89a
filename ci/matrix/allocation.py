"""What a cell should be given by a cluster or an agent."""

from dataclasses import dataclass

from ci.matrix.cell import Cell
from ci.matrix.recipes import recipes
from ci.matrix.settings import Settings

_SMOKE_CORES = 4


@dataclass(frozen=True)
class Needs:
    gpu: bool
    cores: int
    memory_mb: int


def needs(cell: Cell, settings: Settings) -> Needs:
    chain = settings.is_chain(cell)
    recipe = recipes()["ck"] if chain else cell.recipe
    is_short = settings.depth in ("configure", "smoke") and not chain
    cores = settings.jobs or (min(recipe.cores, _SMOKE_CORES) if is_short else recipe.cores)
    memory_mb = settings.memory >> 20 if settings.memory else cores * recipe.job_megabytes + 500
    tests = settings.depth == "test" and not settings.shard
    return Needs(tests or any(step.gpu for step in settings.steps(cell)), cores, memory_mb)
