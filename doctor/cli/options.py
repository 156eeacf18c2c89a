"""The flags that several subcommands share."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from doctor.core.check import Request
from doctor.render import FORMATS
from doctor.targets.typed import read_targets
from envs.runners.base import Runner, Variables
from envs.runners.host import HostRunner
from envs.runners.sysroot import SysrootRunner
from envs.support.commandline import parse_defines, split_list
from envs.support.errors import UsageError


def add_format(parser: argparse.ArgumentParser, formats: Sequence[str] = FORMATS) -> None:
    parser.add_argument(
        "--format", type=str.lower, choices=formats, default="text", help="(default: text)"
    )


def add_build_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the build").add_argument
    add("--project", type=_project, help="miopen, ck or cmake (default: as --source shows)")
    add("--source", type=Path, metavar="DIR", help="a checkout, or the rocm-libraries monorepo")
    add("--build-dir", type=Path, metavar="DIR", help="the build directory, to see if it is stale")
    add("--gpu-targets", default="", metavar="LIST", help="such as gfx90a,gfx1100 or MI300X")
    add("--cxx", metavar="PATH", help="the C++ compiler (default: CXX, else ROCm's)")
    add("-D", dest="defines", action="append", default=[], metavar="NAME=VALUE", help="as in CMake")
    add("--no-configure", action="store_true", help="run none of the source's CMake files")
    add("--require-gpu", action="store_true", help="make a missing GPU an error")
    add("--only", default="", metavar="PREFIX,...", help="run only these checks, such as boost,cxx")
    add(
        "--deadline",
        type=float,
        default=Request.deadline,
        metavar="SECONDS",
        help="time for each check; 15 times that for each configure (default: %(default)s)",
    )


def add_system_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("where to look (default: this machine)")
    one_of = group.add_mutually_exclusive_group().add_argument
    one_of("--env", metavar="NAME", help="an environment of the matrix; see rocm-ci env list")
    one_of("--image", metavar="REF", help="a container image, which needs no Python")
    one_of("--rootfs", type=Path, metavar="DIR", help="a root filesystem, through bubblewrap")
    one_of("--sysroot", type=Path, metavar="DIR", help="a saved machine; nothing is run")
    group.add_argument("--engine", default="auto", help="bubblewrap, podman, docker or apptainer")
    group.add_argument("--config", type=Path, metavar="FILE", help="the rocm-ci.toml for --env")
    group.add_argument("--rocm-version", metavar="X.Y", help="the ROCm to give --env")
    group.add_argument(
        "--mount",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="mount a directory of this machine there, read-only",
    )
    group.add_argument(
        "--setenv",
        action="append",
        default=[],
        metavar="NAME[=VALUE]",
        help="set a variable there, or unset it",
    )


def request_from(args: argparse.Namespace) -> Request:
    if not 0 < args.deadline < 1e6:
        raise UsageError("--deadline must be a positive number of seconds")
    if args.source and not args.source.is_dir():
        raise UsageError(f"--source {args.source} is not a directory")
    typed, presets = parse_defines(args.defines), {}
    if args.env:
        from doctor.cli.sandboxes import named_environment

        presets = named_environment(args).defines
    return Request(
        project=args.project,
        source=args.source and args.source.resolve(),
        build_dir=args.build_dir and args.build_dir.resolve(),
        gpu_targets=read_targets(args.gpu_targets),
        cxx=os.path.abspath(args.cxx) if args.cxx and "/" in args.cxx else args.cxx,
        defines={**presets, **typed},
        presets=presets.keys() - typed.keys(),
        configure=not args.no_configure,
        require_gpu=args.require_gpu,
        only=tuple(split_list(args.only)),
        deadline=args.deadline,
    )


def _project(typed: str) -> str:
    name = "".join(filter(str.isalnum, typed.lower()))
    return "ck" if name == "composablekernel" else name


def open_system(
    args: argparse.Namespace, *, variables: Variables | None = None, writable: bool = False
) -> Runner:
    assignments = (item.partition("=") for item in args.setenv)
    typed = {name: value if equals else None for name, equals, value in assignments}
    variables = {**typed, **(variables or {})}
    if args.sysroot:
        return SysrootRunner(args.sysroot, variables)
    if args.env or args.image or args.rootfs:
        from doctor.cli.sandboxes import open_isolated

        return open_isolated(args, variables, writable=writable)
    return HostRunner(variables)
