"""Find the root cause of a failed build or run in its log, and say how to mend it."""

import argparse
import sys
from pathlib import Path

from doctor.cli.options import add_format, add_place_options, open_place
from doctor.logs import analyse
from doctor.render import emit
from envs.support.errors import UsageError

EXAMPLES = """
rocm-doctor log build.log
cmake --build build 2>&1 | rocm-doctor log -
rocm-doctor log build/ logs.zip --distro sles-15.7
JENKINS_USER=me JENKINS_TOKEN=... rocm-doctor log https://ci.example.org/job/ck/42/
rocm-doctor log run.log --probe --rules team-rules.toml
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("logs", nargs="*", metavar="FILE", help="a log, archive, build folder, Jenkins URL, or -")
    add("--distro", metavar="NAME", help="word the fix for this distro, if the log shows none")
    add("--rules", type=Path, action="append", default=[], metavar="FILE", help="more rules")
    add("--probe", action="store_true", help="run the checks that tell possible causes apart")
    add("-v", "--verbose", action="store_true", help="show all evidence")
    add_format(parser)
    add_place_options(parser)


def run(args: argparse.Namespace) -> int:
    if not args.logs and sys.stdin.isatty():
        raise UsageError("name a log, or pipe one in (see rocm-doctor log --help)")
    if (args.env or args.image or args.rootfs or args.sysroot) and not args.probe:
        raise UsageError("--env, --image, --rootfs and --sysroot say where to --probe")
    distro = None
    if args.distro:
        from envs.catalog.distro import named

        distro = named(args.distro)
    report = analyse(args.logs or ["-"], distro=distro, rule_files=args.rules)
    if args.probe:
        from doctor.logs.confirmation import settle

        with open_place(args) as runner:
            report = settle(report, runner)
    emit(report, args.format, verbose=args.verbose)
    return report.exit_code
