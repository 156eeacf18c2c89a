"""The flags that `plan` and `run` share, turned into a `RunRequest`."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ci.matrix import values
from ci.matrix.plan import Plan
from ci.matrix.recipes import recipes, shipped_variants
from ci.matrix.run_options import BUILD, OPTIONS, RUN, SWITCH, THIS_TIME, Option
from ci.run.request import AXIS_FLAGS, RunRequest
from envs.support.commandline import Parser, parse_defines
from envs.support.configfile import CONFIG_FILE
from envs.support.errors import UsageError
from envs.support.redaction import safe

_ABOUT_AXES = {
    "projects": ", ".join(recipes()),
    "envs": "environments; `rocm-ci env list` names them",
    "gpu_targets": "one cell for each; gfx908+gfx1030 is one cell for both",
    "variants": f"{', '.join(shipped_variants())}; debug+static combines two",
    "rocm_versions": "ROCm releases from AMD's repositories",
}


def add_arguments(parser: argparse.ArgumentParser, *more_groups: str) -> None:
    add = parser.add_argument_group(
        "the matrix (a LIST has commas between its entries)"
    ).add_argument
    for axis, flag in AXIS_FLAGS.items():
        add(flag, dest=axis, action="append", metavar="LIST", help=_ABOUT_AXES[axis])
    add("--cell", action="append", metavar="ID", help="only this cell; repeatable")
    add("--config", type=Path, metavar="FILE", help=f"default: ./{CONFIG_FILE}")
    groups = {title: parser.add_argument_group(title) for title in (BUILD, RUN, *more_groups)}
    add = groups[BUILD].add_argument
    add("--source", metavar="DIR|URL", help="a checkout or a git URL (default: upstream)")
    add("--ref", help="the branch, tag or commit to clone")
    add("-D", dest="defines", action="append", metavar="NAME=VALUE", help="a CMake option")
    for name, option in OPTIONS.items():
        if option.spellings and option.group in groups:
            add = groups[option.group].add_argument
            add(*option.spellings, dest=name, help=option.about, **_how_to_parse(option))


def _how_to_parse(option: Option) -> dict[str, Any]:
    def read(typed: str) -> Any:
        try:
            return option.read([typed], Path.cwd())
        except UsageError as error:
            raise UsageError(f"{option.spellings[-1]}: {error}") from None

    if option.kind is SWITCH:
        return {"action": "store_true", "default": None}
    action, kind = "extend" if option.many else "store", option.kind
    return {"action": action, "type": read, "metavar": kind.metavar, "choices": kind.choices}


def request_from(args: argparse.Namespace) -> RunRequest:
    """A command may have only some of the flags."""
    given = {name: value for name, value in vars(args).items() if value is not None}
    options = {n: tuple(given[n]) if o.many else given[n] for n, o in OPTIONS.items() if n in given}
    if "defines" in given:
        options["defines"] = values.defines(parse_defines(args.defines))
    return RunRequest(
        {axis: given[axis] for axis in AXIS_FLAGS if axis in given},
        given.get("cell", ()),
        given.get("config"),
        values.source(given.get("source"), given.get("ref"), Path.cwd()),
        options,
    )


def parse_request(words: Sequence[str]) -> RunRequest:
    """Read flags of `rocm-ci run` that come from nox, Jenkins or an earlier run."""
    parser = Parser("rocm-ci run")
    add_arguments(parser, THIS_TIME)
    return request_from(parser.parse_args(words))


def report_dropped(plan: Plan) -> None:
    for cell, reason in plan.dropped.items():
        print(safe(f"dropped {cell.id}: {reason}"), file=sys.stderr)
