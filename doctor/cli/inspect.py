"""List the GPU targets and XNACK modes in an object, archive, library, program or code object,
and say whether it will load on this machine's GPUs. Exit 1 if it will not."""

import argparse
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from doctor.binary.inspection import inspect_binaries
from doctor.cli.options import add_format
from doctor.core.check import Context, Request
from doctor.core.model import Report
from doctor.gpu.xnack_mode import device_targets
from doctor.render import emit
from doctor.render.terminal import BLANK, Line, prose, show
from doctor.render.text import finding_lines
from doctor.targets.typed import named_targets
from envs.runners.host import HostRunner
from envs.runners.sysroot import SysrootRunner

EXAMPLES = """
rocm-doctor inspect /opt/rocm/lib/librocrand.so
rocm-doctor inspect build/lib/libdevice_conv_operations.a --gpu-targets MI300X
HSA_XNACK=1 rocm-doctor inspect ./app --sysroot gpu-node --format json
"""
_VERDICTS = {
    "yes": ("Loads on", "green"),
    "partly": ("Loads in part on", "yellow"),
    "no": ("Does not load on", "red"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("binaries", type=Path, nargs="+", metavar="BINARY")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--gpu-targets", default="", metavar="LIST", help="check it for these GPUs instead")
    instead("--sysroot", type=Path, metavar="DIR", help="check it for a saved machine instead")
    add_format(parser)


def run(args: argparse.Namespace) -> int:
    named = named_targets(args.gpu_targets)
    with SysrootRunner(args.sysroot) if args.sysroot else HostRunner() as runner:
        context = Context(runner, Request())
        report = inspect_binaries(context, args.binaries, named or device_targets(context))
    if args.format == "text":
        show(_lay_out(report))
    else:
        emit(report, args.format)
    return report.exit_code


def _lay_out(report: Report) -> Iterator[Line]:
    for index, binary in enumerate(report.facts["binaries"]):
        yield from [BLANK] if index else []
        yield from _binary_lines(binary)
    for finding in report.findings:
        yield from (BLANK, *finding_lines(finding))


def _binary_lines(binary: Mapping[str, Any]) -> Iterator[Line]:
    yield from prose(binary["path"], style="bold")
    for held in binary["targets"]:
        details = f"XNACK {held['xnack']}, in {held['bundles']} of {binary['bundles']} bundles"
        yield from prose(details, indent=2, label=f"{held['target']:<24} ")
    for reason, count in binary["unread"].items():
        yield from prose(f"{count} not read: {reason}", indent=2, style="yellow")
    for device, verdict in binary["loads"].items():
        words, style = _VERDICTS.get(verdict, (f"Loads only {verdict} on", "yellow"))
        yield from prose(f"{words} {device}.", indent=2, style=style)
    if binary["targets"] and not binary["loads"]:
        yield from prose("No GPU here to check it against. Name one with --gpu-targets.", indent=2)
    elif not binary["targets"] and not binary["unread"]:
        yield from prose("No GPU code.", indent=2)
