"""Install advice for a dependency that our tables do not know, from the distro's own index."""

import re

from doctor.core.check import Context
from doctor.fixes.advice import after_repair, distro, sudo
from doctor.toolchain.installs import installs
from envs.catalog.packages import install_by_name
from envs.queries.providers import Provider, Wanted, providers

_PART_OF_ROCM = re.compile(r"(?i)(lib)?(roc(?!ks)|hip|miopen|migraphx|rccl|amd|hsa|composable)")
_SHARE_OF_DEADLINE = 0.7


def package_with(context: Context, wanted: Wanted) -> tuple[str, tuple[str, ...]] | None:
    """The name of the package that provides it, and the install commands. None if unknown."""
    found = distro(context)
    if not found or not found.manager or not context.runner.runs_programs:
        return None
    seconds = context.request.deadline * _SHARE_OF_DEADLINE
    candidates = providers(context.runner, found.manager, wanted, seconds) or []
    if not (best := next((it for it in candidates if _fits(context, wanted, it)), None)):
        return None
    commands = install_by_name(found.manager, [best.package], sudo(context))
    return best.package, after_repair(context, commands)


def _fits(context: Context, wanted: Wanted, provider: Provider) -> bool:
    """A ROCm library must come from where the machine's ROCm came from, or releases would mix."""
    rocm = next(iter(installs(context)), None)
    if rocm is None or rocm.root == "/usr":
        return not provider.is_from_amd
    if not provider.is_from_amd:
        return not _PART_OF_ROCM.match(wanted.name)
    if provider.origin.startswith("/"):
        return provider.origin.startswith(f"{rocm.root}/")
    # From 7.11 on, one repository has several releases, and the names tell them apart.
    series = rocm.root.partition("/core-")[2]
    return rocm.root.startswith("/opt/rocm") and series in provider.package
