"""The report of `inspect`: the targets in each binary, and whether it loads on these GPUs."""

import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from doctor.binary.contents import Contents, read_contents
from doctor.core.causes import finding
from doctor.core.check import Context
from doctor.core.model import CheckResult, Finding, Fix, Report, Severity
from doctor.gpu.loading import load_fault
from doctor.targets.gpu_table import takes_xnack_setting
from doctor.targets.ids import Target, parse_id


def inspect_binaries(context: Context, paths: Sequence[Path], devices: Sequence[Target]) -> Report:
    findings: list[Finding] = []
    checks, described = [], []
    for path in paths:
        contents = read_contents(path)
        judged = devices if contents.bundles else ()
        faults = {device: _fault(context, path, contents, device) for device in judged}
        findings += filter(None, faults.values())
        checks.append(_check_result(path, contents, faults))
        described.append(_describe(path, contents, faults))
    return Report(tuple(findings), tuple(checks), {"binaries": described})


def _parse(text: str) -> Target:
    """An id that cannot be parsed is kept as it is, and so matches no GPU."""
    with contextlib.suppress(ValueError):
        return parse_id(text)
    return Target(text)


def _loadable(contents: Contents, device: Target) -> int:
    fitting = {text for text in contents.targets if _parse(text).runs_on(device)}
    return sum(count for held, count in contents.bundles.items() if held & fitting)


def _verdict(contents: Contents, device: Target) -> str:
    """If the device's XNACK mode is unknown, the answer may depend on it."""
    on = _loadable(contents, device._replace(xnack=device.xnack is not False))
    off = _loadable(contents, device._replace(xnack=device.xnack is True))
    if bool(on) != bool(off):
        return f"with XNACK {'on' if on else 'off'}"
    return {0: "no", contents.bundles.total(): "yes"}.get(min(on, off), "partly")


def _fault(context: Context, path: Path, contents: Contents, device: Target) -> Finding | None:
    severity: Severity = "warning" if contents.unread else "error"
    held = [_parse(text) for text in contents.targets]
    if fault := load_fault(context, path.name, held, device, severity):
        return fault
    loadable, total = _loadable(contents, device), contents.bundles.total()
    if loadable == total:
        return None
    return finding(
        "targets.no-code-object",
        f"Only {loadable} of the {total} bundles in {path.name} have code for {device}.",
        severity="warning",
        subject=device.processor,
        fix=Fix(
            "None is needed if the library picks its kernels by GPU, as Composable Kernel does. "
            f"Otherwise rebuild every source with {device.processor} among the targets."
        ),
    )


def _check_result(
    path: Path, contents: Contents, faults: dict[Target, Finding | None]
) -> CheckResult:
    name = f"targets.load:{path.name}"
    if not faults:
        return CheckResult(name, "skipped", "no GPU to try" if contents.bundles else "no GPU code")
    if fault := next(filter(None, faults.values()), None):
        return CheckResult(name, "failed", fault.summary)
    return CheckResult(name, "passed", f"loads on {', '.join(map(str, faults))}")


def _describe(path: Path, contents: Contents, devices: Iterable[Target]) -> dict[str, Any]:
    return {
        "path": str(path),
        "bundles": contents.bundles.total(),
        "targets": [
            {"target": text, "xnack": _xnack_mode(_parse(text)), "bundles": count}
            for text, count in contents.targets.items()
        ],
        "loads": {str(device): _verdict(contents, device) for device in devices},
        "unread": dict(contents.unread),
    }


def _xnack_mode(target: Target) -> str:
    if target.xnack is not None:
        return "on" if target.xnack else "off"
    return "any" if takes_xnack_setting(target.processor) else "unsupported"
