"""Why a cell cannot be built, as far as that is known before anything runs."""

from collections.abc import Callable
from functools import cache, partial

from ci.matrix.cell import Cell
from ci.matrix.recipes import Variant, recipes
from ci.matrix.settings import Settings
from ci.matrix.values import Targets, matches
from doctor.targets.ck_limits import unsupported_reason
from doctor.targets.gpu_table import supports_xnack, takes_xnack_setting
from envs.catalog import definition


def obstacle_finder(settings: Settings) -> Callable[[Cell], str | None]:
    """The function that it returns looks at each environment and checkout only once."""
    environments = settings.config.environments
    of_env = cache(lambda env, version: definition.unsupported_reason(environments[env], version))
    of_targets = cache(partial(_target_obstacle, settings))

    def obstacle(cell: Cell) -> str | None:
        of_variants = (_variant_obstacle(cell, variant) for variant in settings.variants(cell))
        return (
            of_env(cell.env, cell.rocm_version)
            or of_targets(cell.project, cell.targets)
            or next(filter(None, of_variants), None)
        )

    return obstacle


def _target_obstacle(settings: Settings, project: str, targets: Targets) -> str | None:
    def reason(release: str | None) -> str | None:
        each = (unsupported_reason(project, target.processor, release) for target in targets)
        return next(filter(None, each), None)

    source = settings.source
    if not reason(None) or source.needs_clone or settings.config.project(project).source.location:
        return None  # only the doctor can judge a tree that is not fetched yet
    if not source.folder or recipes()[project].bundled:
        return reason(None)
    from doctor.checkout import read_checkout

    release = read_checkout(settings.base_outline or source.folder, project).rocm_release
    return reason(release) if release else None


def _variant_obstacle(cell: Cell, variant: Variant) -> str | None:
    if not matches(cell.project, variant.projects):
        return f"the {variant.name} variant is only for {', '.join(variant.projects)}"
    if not any(matches(str(target), variant.gpu_targets) for target in cell.targets):
        return f"the {variant.name} variant is only for {', '.join(variant.gpu_targets)}"
    for target in cell.targets if variant.xnack else ():
        if target.xnack is False or supports_xnack(target.processor) is False:
            return f"the {variant.name} variant needs XNACK, which {target} does not have"
        if not takes_xnack_setting(target.processor):
            return f"the {variant.name} variant needs xnack+, which {target} does not take"
    return None
