"""Save a machine's GPU set-up for --sysroot. No secret, user name or host name is saved."""

import argparse
import shlex
from pathlib import Path

from doctor.cli.options import add_system_options, open_system
from doctor.core.check import Context, Request
from doctor.machines.saving import capture
from envs.support.redaction import safe

EXAMPLES = """
rocm-doctor capture gpu-node
srun --gpus 1 rocm-doctor capture gpu-node
rocm-doctor capture in-image --image rocm/dev-ubuntu-24.04:7.2
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new or empty directory")
    add_system_options(parser)


def run(args: argparse.Namespace) -> int:
    with open_system(args) as runner:
        count = capture(Context(runner, Request()), args.folder)
    print(safe(f"Saved {count} files. Read them anywhere with:"))
    print(safe(f"  rocm-doctor --sysroot {shlex.quote(str(args.folder))}"))
    return 0
