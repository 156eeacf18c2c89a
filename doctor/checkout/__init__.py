"""What can be read from a source tree without running it."""

from doctor.checkout.cmake_cache import remembered_options
from doctor.checkout.knowledge import PROJECT_NAMES
from doctor.checkout.location import Location, locate
from doctor.checkout.stated_facts import Checkout, read_checkout
from doctor.core.check import Context, Skip, once

__all__ = [
    "Checkout",
    "Location",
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
    return Checkout(location, {**remembered, **request.defines})


def required_checkout(context: Context) -> Checkout:
    if found := checkout(context):
        return found
    raise Skip("no --source")


def projects(context: Context) -> tuple[str, ...]:
    """The projects that this run is about."""
    if found := checkout(context):
        return (found.project,)
    return (context.request.project,) if context.request.project else PROJECT_NAMES
