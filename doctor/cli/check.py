"""Can this machine build MIOpen or Composable Kernel, and if not, why? Nothing is changed."""

import argparse

from doctor.cli.options import (
    add_build_options,
    add_format,
    add_system_options,
    open_system,
    request_from,
)
from doctor.engine import diagnose
from doctor.render import emit

EXAMPLES = """
rocm-doctor --gpu-targets gfx90a
rocm-doctor --source ~/rocm-libraries --project miopen -D BUILD_TESTING=OFF
rocm-doctor --only boost,cxx --cxx /opt/rocm/llvm/bin/clang++
rocm-doctor --image rocm/dev-ubuntu-24.04:7.2 --format markdown
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_build_options(parser)
    add_system_options(parser)
    add_format(parser)
    parser.add_argument("-v", "--verbose", action="store_true", help="list every check")


def run(args: argparse.Namespace) -> int:
    request = request_from(args)
    with open_system(args) as runner:
        report = diagnose(runner, request)
    emit(report, args.format, verbose=args.verbose)
    return report.exit_code
