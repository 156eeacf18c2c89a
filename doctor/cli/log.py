"""Find the root cause of a failed build or run in its log, and say how to fix it."""

import argparse
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from doctor.cli.options import add_format, add_system_options, open_system
from doctor.logs import OnProgress, analyse
from doctor.render import emit
from envs.support.errors import UsageError
from envs.support.redaction import safe

_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.2
_ERASE_LINE = "\r\x1b[K"
EXAMPLES = """
rocm-doctor log build.log
cmake --build build 2>&1 | rocm-doctor log -
rocm-doctor log build/ logs.zip --distro sles-15.7
JENKINS_USER=me JENKINS_TOKEN=... rocm-doctor log https://ci.example.org/job/ck/42/
rocm-doctor log run.log --probe --rules team-rules.toml
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "logs", nargs="*", metavar="FILE", help="a log, archive, build directory, Jenkins URL, or -"
    )
    add("--distro", metavar="NAME", help="word the fix for this distro, if the log shows none")
    add("--rules", type=Path, action="append", default=[], metavar="FILE", help="more rules")
    add("--probe", action="store_true", help="run the checks that tell possible causes apart")
    add("-v", "--verbose", action="store_true", help="show all evidence")
    add_format(parser)
    add_system_options(parser)


def run(args: argparse.Namespace) -> int:
    if not args.logs and sys.stdin.isatty():
        raise UsageError("name a log, or pipe one in (see rocm-doctor log --help)")
    if (args.env or args.image or args.rootfs or args.sysroot) and not args.probe:
        raise UsageError("--env, --image, --rootfs and --sysroot say where to --probe")
    distro = None
    if args.distro:
        from envs.catalog.distro import named

        distro = named(args.distro)
    with _progress() as on_progress:
        logs = args.logs or ["-"]
        report = analyse(logs, distro=distro, rule_files=args.rules, on_progress=on_progress)
    if args.probe:
        from doctor.confirmation import confirm

        with open_system(args) as runner:
            report = confirm(report, runner)
    emit(report, args.format, verbose=args.verbose)
    return report.exit_code


@contextmanager
def _progress() -> Iterator[OnProgress | None]:
    """On a terminal, a line that shows how much has been read, once reading takes a while."""
    first = due = time.monotonic() + _QUIET_SECONDS

    def show(name: str, done: int) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            due = now + _REDRAW_SECONDS
            size = os.path.getsize(name) if os.path.isfile(name) else 0
            total = f" of {size / 1e6:,.0f}" if size >= done else ""  # A packed file is smaller.
            line = f"Reading {safe(name)[-50:]}: {done / 1e6:,.0f}{total} MB"
            print(_ERASE_LINE + line, end="", file=sys.stderr, flush=True)

    try:
        yield show if sys.stderr.isatty() else None
    finally:
        if due > first:
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
