"""Print the one plan that fixes all findings. With --apply: ask, run it, and check again."""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import TextIO

from doctor.cli.options import (
    add_build_options,
    add_format,
    add_system_options,
    open_system,
    request_from,
)
from doctor.core.check import Request
from doctor.core.model import Report
from doctor.core.schema import report_to_json, scrub
from doctor.engine import diagnose
from doctor.fixes.advice import exports, options
from doctor.fixes.fix_plan import Plan, make_plan, run_command
from doctor.render.terminal import BLANK, Line, command, prose, show
from doctor.render.text import finding_lines, lay_out
from envs.support.errors import UsageError

EXAMPLES = """
rocm-doctor fix --source ~/MIOpen --gpu-targets gfx942
rocm-doctor fix --project ck --apply
rocm-doctor fix --rootfs ./builder --apply --yes
"""
# One fault can hide another. For example, without a compiler no header can be checked.
_MOST_ROUNDS = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--apply", action="store_true", help="run the plan, then check again")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask before applying")
    add_build_options(parser)
    add_system_options(parser)
    add_format(parser, ("text", "json"))


def run(args: argparse.Namespace) -> int:
    if args.apply and (args.image or args.sysroot or args.env not in (None, "host")):
        raise UsageError(
            "--apply changes only this machine or a --rootfs. For an image or an environment, "
            "put the plan's commands in its definition."
        )
    request = request_from(args)
    with open_system(args) as runner:
        report = diagnose(runner, request)
    plan = make_plan(report.findings)
    if args.apply:
        report, plan = _apply(args, request, report)
    if args.format == "json":
        print(json.dumps({**report_to_json(report), "plan": _to_json(plan)}, indent=2))
    elif args.apply:
        show([*lay_out(report), *_settings(plan, "To keep this result, ")])
    else:
        show(_describe(plan, report))
    return report.exit_code


def _apply(args: argparse.Namespace, request: Request, report: Report) -> tuple[Report, Plan]:
    """Returns the last report, and all that was done to get there."""
    done = Plan((), {}, {}, ())
    for _ in range(_MOST_ROUNDS):
        plan = make_plan(report.findings)
        after = done.followed_by(plan)
        if after == replace(done, by_hand=after.by_hand):
            break
        if commands := after.commands[len(done.commands) :]:
            show(_commands(commands), sys.stderr)
            if not (args.yes or _agreed(sys.stdin)):
                break
            _run_all(args, commands)
        done = after
        with open_system(args, variables=done.variables) as runner:
            report = diagnose(runner, request.with_defines(done.defines))
    return report, replace(done, by_hand=make_plan(report.findings).by_hand)


def _agreed(answers: TextIO) -> bool:
    print("Run these commands? [y/N] ", end="", file=sys.stderr, flush=True)
    if answer := answers.readline():
        return answer.strip().lower() in ("y", "yes")
    print(file=sys.stderr)
    raise UsageError("nobody answered, so nothing was run. Pass --yes to apply without asking.")


def _run_all(args: argparse.Namespace, commands: tuple[str, ...]) -> None:
    with open_system(args, writable=True) as runner:
        for text in commands:
            if not run_command(runner, text):
                show(prose(f"This failed: {text}", style="red"), sys.stderr)


def _describe(plan: Plan, report: Report) -> Iterator[Line]:
    faults = [found for found in report.findings if found.severity != "info"]
    if not faults:
        yield from prose("Nothing to fix.", style="bold green")
    for found in faults:
        if found not in plan.by_hand:
            yield from prose(f"{found.id}: {found.summary}", label="- ")
    if plan.commands:
        yield from (BLANK, *_commands(plan.commands))
    yield from _settings(plan)
    if plan.by_hand:
        yield from (BLANK, *prose("By hand:", style="bold"))
    for found in plan.by_hand:
        yield from finding_lines(found)


def _commands(commands: tuple[str, ...]) -> Iterator[Line]:
    yield from prose("Run:", style="bold")
    for text in commands:
        yield from command(text, indent=2)


def _settings(plan: Plan, lead: str = "") -> Iterator[Line]:
    """The variables and options that the user has to set, since we cannot."""
    steps = (
        ("set in your shell:", exports(plan.variables)),
        ("add to the cmake command:", [options(plan.defines)] if plan.defines else []),
    )
    for heading, texts in steps:
        if texts:
            yield from (BLANK, *prose(f"{lead}{heading}".capitalize(), style="bold"))
        for text in texts:
            yield from command(text, indent=2)


def _to_json(plan: Plan) -> object:
    settings = {"variables": plan.variables, "defines": plan.defines}
    by_hand = [found.id for found in plan.by_hand]
    return scrub({"commands": plan.commands, **settings, "by_hand": by_hand})
