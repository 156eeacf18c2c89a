"""What a source tree needs, read from the tree itself. Nothing here writes into it."""

from __future__ import annotations

from doctor.checkout.knowledge import PROJECT_NAMES
from doctor.checkout.location import Location, locate
from doctor.checkout.needs import Need
from doctor.checkout.tree import BoostLookup, Checkout, read_checkout
from doctor.cmake.cache import remembered_options
from doctor.core.check import Context, Request, Skip, once

__all__ = [
    "BoostLookup",
    "Checkout",
    "Location",
    "Need",
    "checkout",
    "locate",
    "projects",
    "read_checkout",
    "required_checkout",
]


@once
def checkout(context: Context) -> Checkout | None:
    """The tree that the user named, with the options that its configure step will see."""
    request = context.request
    if request.source is None:
        return None
    location = locate(request.source, request.project)
    remembered = remembered_options(request.build_dir, location.root) if request.build_dir else {}
    chosen = any(name in request.defines for name in ("GPU_TARGETS", "GPU_ARCHS"))
    defines = {**remembered, **({} if chosen else _targets(request)), **request.defines}
    return Checkout(location, defines, context.runner.environ)


def _targets(request: Request) -> dict[str, str]:
    """CK builds its tests, and so needs googletest, only when it is given GPU_TARGETS."""
    from doctor.targets import needs_gpu_archs

    targets = [str(target) for target in request.gpu_targets.targets]
    names = ("GPU_TARGETS", "GPU_ARCHS") if needs_gpu_archs(targets) else ("GPU_TARGETS",)
    return dict.fromkeys(names if targets else (), ";".join(targets))


def required_checkout(context: Context) -> Checkout:
    if found := checkout(context):
        return found
    raise Skip("no --source")


def projects(context: Context) -> tuple[str, ...]:
    """The projects that this run is about."""
    if found := checkout(context):
        return (found.project,)
    return (context.request.project,) if context.request.project else PROJECT_NAMES
