"""The flags that `plan` and `run` share, and the plan and settings that they come to."""

import argparse
import sys
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path

from ci.matrix import values
from ci.matrix.config import AXES, CHOICES, QUANTITIES, Axes, Config, load_config
from ci.matrix.plan import DEFAULT_OUT, Plan, Settings, make_plan, parse_cell, plan_of
from ci.matrix.recipes import recipes, shipped_variants
from envs.support.commandline import parse_defines
from envs.support.configfile import CONFIG_FILE
from envs.support.errors import UsageError, unknown
from envs.support.redaction import safe

_AXIS_FLAGS = {
    "projects": ("--project", ", ".join(recipes())),
    "envs": ("--env", "environments; `rocm-ci env list` names them"),
    "gpu_targets": ("--gpu-targets", "one cell for each; gfx908+gfx1030 is one cell for both"),
    "variants": ("--variant", f"{', '.join(shipped_variants())}; debug+static combines two"),
    "rocm_versions": ("--rocm-version", "ROCm releases from AMD's repositories"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    matrix = parser.add_argument_group("the matrix (a LIST has commas between its entries)")
    for axis, (flag, about) in _AXIS_FLAGS.items():
        matrix.add_argument(flag, dest=axis, action="append", metavar="LIST", help=about)
    matrix.add_argument("--cell", action="append", metavar="ID", help="only this cell; repeatable")
    matrix.add_argument("--config", type=Path, metavar="FILE", help=f"default: ./{CONFIG_FILE}")
    _add_build_arguments(parser.add_argument_group("the build").add_argument)
    _add_run_arguments(parser.add_argument_group("the run").add_argument)


def _add_build_arguments(add: Callable[..., object]) -> None:
    add("--source", metavar="DIR|URL", help="a checkout or a git URL (default: upstream)")
    add("--ref", help="the branch, tag or commit to clone")
    add("--depth", **_choice("depth"), help="how far each cell goes (default: smoke)")
    add("--base", metavar="GIT_REF", help="say whether each failure is new since this ref")
    add("--base-cells", **_choice("base_cells"), help="which to build on it (default: failed)")
    add("-D", dest="defines", action="append", metavar="NAME=VALUE", help="a CMake option")
    add("--strict", action="store_true", help="refuse to turn off an optional feature")
    add("--require-gpu", action="store_true", help="at depth test, fail where there is no GPU")
    add("--network", action="store_true", help="let environments reach the network")
    add("--mount", action="append", metavar="DIR", help="let environments read this folder")


def _add_run_arguments(add: Callable[..., object]) -> None:
    add("--out", metavar="DIR", help=f"for results, reports and logs (default: {DEFAULT_OUT})")
    add("--engine", **_choice("engine"), help="what runs the environments")
    add("--compiler-cache", **_choice("compiler_cache"), help="auto takes the first that is there")
    add("--fail-on", **_choice("fail_on"), help="new lets pre-existing failures through")
    add("-j", "--jobs", type=_quantity("jobs"), metavar="N", help="cores for all cells together")
    add("--memory", type=_quantity("memory"), metavar="SIZE", help="likewise, such as 64G")
    add("--timeout", type=_quantity("timeout"), metavar="TIME", help="for each cell, such as 2h")
    add("--retries", type=_quantity("retries"), metavar="N", help="after infrastructure failures")


def _choice(key: str) -> dict[str, object]:
    def read(typed: str) -> str:
        if (value := typed.strip().lower()) not in CHOICES[key]:
            raise unknown(key.replace("_", " "), typed, CHOICES[key])
        return value

    return {"type": read, "choices": CHOICES[key]}


def _quantity(key: str) -> Callable[[str], float]:
    def read(typed: str) -> float:
        try:
            return QUANTITIES[key](typed)
        except UsageError as error:
            raise UsageError(f"--{key}: {error}") from None

    return read


def is_given(flag: object) -> bool:
    return flag is not None and flag is not False


def settings_from(args: argparse.Namespace) -> Settings:
    here = Path.cwd()
    source = values.source(args.source, here) if args.source else None
    config = load_config(args.config, source if isinstance(source, Path) else None)
    mounts = [values.path(folder, here) for folder in args.mount or ()]
    flags = {key.name: getattr(args, key.name, None) for key in fields(Settings)}
    flags |= {
        "config": config,
        "source": source,
        "defines": values.defines(parse_defines(args.defines or ())),
        "out": args.out and values.path(args.out, here),
        "mounts": (*config.run.get("mounts", ()), *mounts),
    }
    chosen = {"out": here / DEFAULT_OUT, **config.run}
    if source:
        chosen.pop("ref", None)
    chosen |= {key: value for key, value in flags.items() if is_given(value)}
    for folder in (chosen.get("source"), *chosen["mounts"]):
        if isinstance(folder, Path) and not folder.is_dir():
            raise UsageError(f"{folder}: no such folder")
    if isinstance(source := chosen.get("source"), str) or (source and "ref" in chosen):
        chosen["url"] = str(chosen.pop("source"))
    return Settings(**chosen)


def plan_from(args: argparse.Namespace, settings: Settings) -> Plan:
    config = settings.config
    if args.cell:
        return plan_of((parse_cell(cell_id, config) for cell_id in args.cell), settings)
    return make_plan(axes_from(args, config), settings)


def axes_from(args: argparse.Namespace, config: Config) -> Axes:
    axes = Axes(*(config.read_axis(axis, getattr(args, axis) or ()) for axis in AXES))
    for axis, (flag, _) in _AXIS_FLAGS.items():
        if getattr(args, axis) and not getattr(axes, axis):
            raise UsageError(f"{flag} is empty")
    return axes


def report_dropped(plan: Plan) -> None:
    for cell, reason in plan.dropped.items():
        print(safe(f"dropped {cell.id}: {reason}"), file=sys.stderr)
