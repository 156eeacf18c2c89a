"""Say what a cause means and how it is usually fixed. With no id, list them all."""

import argparse
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import groupby

from doctor.cli.options import add_format
from doctor.core.causes import Cause, all_causes, cause
from doctor.core.schema import SCHEMA
from doctor.render.markdown import escape
from doctor.render.terminal import BLANK, Line, prose, show

EXAMPLES = """
rocm-doctor explain
rocm-doctor explain boost.static-missing
rocm-doctor explain xnack
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", help="a cause id, or a family such as boost")
    add_format(parser, ("text", "json", "markdown"))


def run(args: argparse.Namespace) -> int:
    causes = _named(args.id.strip().lower()) if args.id else list(all_causes().values())
    if args.format == "json":
        print(json.dumps({"schema": SCHEMA, "causes": [asdict(it) for it in causes]}, indent=2))
    elif args.format == "markdown":
        print("\n\n".join(_markdown(causes)))
    else:
        show(_in_full(causes) if args.id else _titles(causes))
    return 0


def _family(entry: Cause) -> str:
    return entry.id.partition(".")[0]


def _named(name: str) -> list[Cause]:
    return [entry for entry in all_causes().values() if _family(entry) == name] or [cause(name)]


def _titles(causes: list[Cause]) -> Iterator[Line]:
    width = max(len(entry.id) for entry in causes) + 2
    for entry in causes:
        yield from prose(entry.title, label=entry.id.ljust(width))


def _in_full(causes: list[Cause]) -> Iterator[Line]:
    for number, entry in enumerate(causes):
        if number:
            yield BLANK
        yield ((entry.id, "bold"), (f" ({entry.blame})", "dim"))
        yield from prose(f"{entry.title}. {entry.explanation}", indent=2)
        yield from prose(entry.fix, indent=2, label="Fix: ")


def _markdown(causes: Iterable[Cause]) -> Iterator[str]:
    yield "# Causes"
    yield "Generated from the catalogue by `rocm-doctor explain --format markdown`."
    for family, members in groupby(causes, _family):
        yield f"## {family}"
        for entry in members:
            yield f"### `{entry.id}`"
            yield f"**{escape(entry.title)}.** Blame: {entry.blame}."
            yield escape(entry.explanation)
            yield f"Fix: {escape(entry.fix)}"
