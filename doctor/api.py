"""The Python API: what `rocm-doctor check` and `log` do, returning data and printing nothing."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from doctor.core.check import Request
from doctor.core.model import CheckResult, Configure, Evidence, Finding, Fix, Report
from doctor.core.schema import report_to_json as to_json
from doctor.engine import diagnose
from doctor.logs import analyse
from doctor.targets.typed import read_targets
from envs.catalog.distro import named
from envs.runners.host import HostRunner
from envs.runners.sysroot import SysrootRunner
from envs.support.errors import ProductError

__all__ = [
    "CheckResult",
    "Configure",
    "Evidence",
    "Finding",
    "Fix",
    "ProductError",
    "Report",
    "check",
    "read_logs",
    "to_json",
]


def check(
    *,
    project: str | None = None,
    source: str | Path | None = None,
    build_dir: str | Path | None = None,
    gpu_targets: str | Sequence[str] = (),
    cxx: str | None = None,
    defines: Mapping[str, str] | None = None,
    require_gpu: bool = False,
    only: str | Sequence[str] = (),
    sysroot: str | Path | None = None,
    configure: bool = True,
) -> Report:
    """Check this machine, or the saved one in `sysroot`. Bad input raises ProductError."""
    request = Request(
        project=project,
        source=Path(source).resolve() if source else None,
        build_dir=Path(build_dir).resolve() if build_dir else None,
        gpu_targets=read_targets(
            gpu_targets if isinstance(gpu_targets, str) else ",".join(gpu_targets)
        ),
        cxx=cxx,
        defines=dict(defines or {}),
        require_gpu=require_gpu,
        configure=configure,
        only=(only,) if isinstance(only, str) else tuple(only),
    )
    with SysrootRunner(Path(sysroot)) if sysroot else HostRunner() as runner:
        return diagnose(runner, request)


def read_logs(*paths: str | Path, distro: str | None = None) -> Report:
    """Find the causes in logs. `distro`, such as "sles-15.7", words the fixes."""
    return analyse(paths, distro=named(distro) if distro else None)
