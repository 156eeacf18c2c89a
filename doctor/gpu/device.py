"""One GPU, and the severity of faults that only matter when programs run on it."""

from typing import NamedTuple

from doctor.core.check import Context
from doctor.core.model import Severity


class Gpu(NamedTuple):
    """A field is None if its value is unknown."""

    node: int
    target: str = ""
    """Empty if unknown."""
    name: str | None = None
    uuid: str | None = None
    render_minor: int | None = None
    sramecc: bool | None = None
    shared_memory: bool | None = None
    """The driver offers shared virtual memory, without which XNACK cannot be set."""
    large_bar: bool | None = None
    denied: bool = False
    """The device cgroup keeps it from this process, so nothing more is known of it."""


def run_time_severity(context: Context, otherwise: Severity = "warning") -> Severity:
    """A fault that affects only running programs is an error only with --require-gpu."""
    return "error" if context.request.require_gpu else otherwise
