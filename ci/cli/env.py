"""List, show, build, verify, enter or prune the environments that cells run in."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ci.matrix import values
from ci.matrix.cell import Cell, parse_cell
from ci.matrix.config import Config, load_config
from envs.build.containerfile import apptainer_definition, containerfile
from envs.build.inventory import current_keys, every_key, everything_built
from envs.build.opening import prepare
from envs.build.setup_steps import recipe_for
from envs.catalog.definition import Environment, project_extras, require_supported
from envs.runners.container_engines import ENGINES
from envs.support.configfile import CONFIG_FILE
from envs.support.errors import UsageError
from envs.support.redaction import safe

SCHEMA = 1
EXAMPLES = """
rocm-ci env list
rocm-ci env show sles-15.7 --rocm-version 6.4.3 --project miopen > Containerfile
rocm-ci env build debian-13,almalinux-9 --engine podman
rocm-ci env verify sles-15.7,almalinux-9,ubuntu-24.04
rocm-ci env shell miopen/sles-15.7/gfx90a --source ~/MIOpen
rocm-ci env shell debian-sid --command 'hipcc --version'
rocm-ci env prune --dry-run
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def action(name: str, act: Callable[[argparse.Namespace], int]) -> argparse.ArgumentParser:
        lines = (f"  {line}" for line in EXAMPLES.splitlines() if f" env {name}" in line)
        own = actions.add_parser(
            name,
            help=act.__doc__,
            description=act.__doc__,
            epilog="\n".join(["examples:", *lines]),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        own.add_argument("--config", type=Path, metavar="FILE", help=f"default: ./{CONFIG_FILE}")
        own.set_defaults(act=act)
        return own

    listing = action("list", _list)
    listing.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    show, build, shell = action("show", _show), action("build", _build), action("shell", _shell)
    show.add_argument("name", metavar="NAME")
    show.add_argument("--apptainer", action="store_true", help="as an Apptainer definition")
    build.add_argument("names", nargs="+", metavar="NAME")
    shell.add_argument("name", metavar="NAME|CELL", help="a cell's id adds its project's needs")
    for own in (show, build, shell):
        own.add_argument("--project", help="also install what only this project needs")
        own.add_argument("--rocm-version", metavar="VERSION", help="from AMD's repositories")
    for own in (show, build):
        own.add_argument("--source", type=_folder, metavar="DIR", help="as for this checkout")
    verify = action("verify", _verify)
    verify.add_argument("names", nargs="*", metavar="NAME", help="default: as --list prints")
    verify.add_argument("--list", action="store_true", help="only print their names")
    verify.add_argument("--rocm-version", metavar="LIST", help="default: each one's own")
    verify.add_argument("--out", type=_folder, metavar="DIR", help="for results, reports and logs")
    for own in (build, verify, shell):
        own.add_argument("--engine", type=str.lower, choices=ENGINES, help="default: auto")
    _add_shell_arguments(shell.add_argument)
    prune = action("prune", _prune)
    prune.add_argument("names", nargs="*", metavar="NAME", help="every build of these")
    prune.add_argument("--all", action="store_true", help="every environment and build folder")
    prune.add_argument("--dry-run", action="store_true", help="only say what would go")


def _add_shell_arguments(add: Callable[..., object]) -> None:
    add("-c", "--command", help="run this in place of an interactive shell")
    add("--source", metavar="DIR", help="a checkout, mounted read-only")
    add(
        "--mount",
        dest="mounts",
        action="append",
        type=_folder,
        metavar="DIR",
        help="another folder to read",
    )
    add("--base", metavar="GIT_REF", help="take rocm-ci.toml from there, as the run did")
    add("--gpu", action="store_true", help="pass the GPU devices in")
    add("--network", action="store_true", help="allow the network, which cells do not have")


def _folder(typed: str) -> Path:
    return values.path(typed, Path.cwd())


def run(args: argparse.Namespace) -> int:
    return int(args.act(args))


def _list(args: argparse.Namespace) -> int:
    """Name every environment, and say which are built."""
    built = everything_built()
    rows = []
    for environment in load_config(args.config).environments.values():
        keys = current_keys(environment)
        kinds = sorted({item.kind for item in built if item.key in keys})
        rows.append((environment, kinds))
    if args.format == "json":
        described = [{**_describe(environment), "built": kinds} for environment, kinds in rows]
        print(json.dumps({"schema": SCHEMA, "environments": described}))
        return 0
    width = max(len(environment.name) for environment, _ in rows)
    print(f"{'NAME':{width}}  ROCM   BUILT  ABOUT")
    for environment, kinds in rows:
        columns = f"{environment.rocm_version or '-':5}  {'yes' if kinds else '-':5}"
        print(safe(f"{environment.name:{width}}  {columns}  {environment.about}"))
    return 0


def _describe(environment: Environment) -> dict[str, object]:
    return {
        "name": environment.name,
        "about": environment.about,
        "image": environment.image,
        "embedded": environment.is_embedded,
        "rocm_version": environment.rocm_version,
    }


def _show(args: argparse.Namespace) -> int:
    """Print an environment's Containerfile."""
    config = load_config(args.config)
    environment = config.environments[_one(config, "envs", args.name)]
    if environment.is_host:
        raise UsageError(f"{environment.name} is this machine, so it has no Containerfile")
    require_supported(environment, args.rocm_version)
    recipe = recipe_for(environment, *_contents(config, environment, args))
    render = apptainer_definition if args.apptainer else containerfile
    print(safe(render(recipe, list(environment.profile.get("secrets", ())))), end="")
    return 0


def _build(args: argparse.Namespace) -> int:
    """Build environments ahead of the first run."""
    config = load_config(args.config)
    chosen = [config.environments[name] for name in config.read_axis("envs", args.names)]
    for environment in chosen:
        require_supported(environment, args.rocm_version)
    for environment in (environment for environment in chosen if not environment.is_host):
        version, extras = _contents(config, environment, args)
        engine = args.engine or config.run.get("engine", "auto")
        ready = prepare(environment, engine=engine, rocm_version=version, extras=extras)
        print(safe(f"{environment.name}: {ready.image}"), flush=True)
    return 0


def _verify(args: argparse.Namespace) -> int:
    """Build environments, and the canary project in each, and report what is wrong with them."""
    from ci.cli.run_flags import report_dropped, request_from
    from ci.run.execution import execute

    config = load_config(args.config)
    # A -stock environment has a C++ library that is too old for the canary, on purpose.
    names = config.read_axis("envs", args.names) or [
        name
        for name, environment in config.environments.items()
        if not environment.is_host and not name.endswith("-stock")
    ]
    if args.list:
        print(*names, sep="\n")
        return 0
    axes = {"envs": names, "projects": ["canary"], "gpu_targets": ["gfx90a"]}
    axes |= {"rocm_versions": [args.rocm_version]} if args.rocm_version else {}
    given = request_from(args)
    request = replace(given, typed_axes=axes, options={**given.options, "depth": "full"})
    settings = request.settings()
    plan = request.plan(settings)
    report_dropped(plan)
    return execute(plan.cells, settings).exit_code


def _shell(args: argparse.Namespace) -> int:
    """Open a shell where a cell runs, with the same folders."""
    from ci.cli.run_flags import request_from
    from ci.run.shell import open_shell

    settings = request_from(args).settings()
    config = settings.config
    if "/" in args.name:
        if args.project or args.rocm_version:
            raise UsageError("a cell's id already gives its project and its ROCm version")
        cell = parse_cell(args.name, config)
    else:
        project = _one(config, "projects", args.project) if args.project else "canary"
        version = args.rocm_version and values.rocm_version(args.rocm_version)
        cell = Cell(project, _one(config, "envs", args.name), (), rocm_version=version)
    return open_shell(cell, settings, args.command, gpu=args.gpu, network=args.network)


def _prune(args: argparse.Namespace) -> int:
    """Remove outdated environments, and the build folders of checkouts that are gone."""
    from ci.cache.workspaces import unwanted_workspaces

    config, built = load_config(args.config), everything_built()
    if args.all:
        unwanted = built
    elif args.names:
        named = (config.environments[name] for name in config.read_axis("envs", args.names))
        keys = set().union(*map(every_key, named))
        unwanted = [item for item in built if item.key in keys]
    else:
        keys = set().union(*map(current_keys, config.environments.values()))
        unwanted = [item for item in built if item.key not in keys]
    folders = [] if args.names and not args.all else unwanted_workspaces(every=args.all)
    removals = [(f"{item.key} ({item.kind})", item.remove) for item in unwanted]
    removals += [(f"{folder.path} (for {folder.origin})", folder.remove) for folder in folders]
    for name, remove in removals:
        verb = "would remove" if args.dry_run else "removed" if remove() else "in use, kept"
        print(safe(f"{verb}: {name}"), flush=True)
    if not removals:
        others = f" {len(built)} current, which --all would remove." if built else ""
        print(f"Nothing to remove.{others}")
    return 0


def _one(config: Config, axis: str, typed: str) -> str:
    names = config.read_axis(axis, [typed])
    if len(names) != 1:
        raise UsageError(f"give one name, not {typed!r}")
    return str(names[0])


def _contents(
    config: Config, environment: Environment, args: argparse.Namespace
) -> tuple[str | None, tuple[str, ...]]:
    """The ROCm version and the further needs that a cell with these flags would get."""
    from doctor.checkout import locate
    from doctor.checkout.default_rocm import default_rocm

    project = _one(config, "projects", args.project) if args.project else None
    if args.source:
        project = locate(args.source, project).project
    version = args.rocm_version or default_rocm(environment, args.source, project)
    return version, project_extras(environment, project) if project else ()
