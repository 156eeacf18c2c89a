"""Show how two machines differ. Each is a saved `--format json` report or a capture.
The exit code is 0 whether they differ or not."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

from doctor.cli.options import add_format
from doctor.core.schema import SCHEMA, scrub
from doctor.machines.differences import Difference, differences, load
from doctor.render.markdown import table
from doctor.render.terminal import BLANK, Line, prose, show

EXAMPLES = """
rocm-doctor --format json > here.json
rocm-doctor diff here.json there.json
rocm-doctor diff good-node/ bad-node/ --format markdown
"""
_ABSENT, _SAME = "(none)", "No difference."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", type=Path, metavar="A.json")
    parser.add_argument("b", type=Path, metavar="B.json")
    add_format(parser, ("text", "json", "markdown"))


def run(args: argparse.Namespace) -> int:
    found = differences(load(args.a), load(args.b))
    a, b = str(args.a), str(args.b)
    if args.format == "json":
        data = {"schema": SCHEMA, "a": a, "b": b, "differences": [d._asdict() for d in found]}
        print(json.dumps(scrub(data), indent=2))
    elif args.format == "markdown":
        rows = ((f"{d.kind} {d.name}", d.a or _ABSENT, d.b or _ABSENT) for d in found)
        print(table(("What", a, b), rows) if found else _SAME)
    else:
        show(_lay_out(found, a, b) if found else prose(_SAME))
    return 0


def _lay_out(found: list[Difference], a: str, b: str) -> Iterator[Line]:
    yield from prose(a, label="- ", style="red")
    yield from prose(b, label="+ ", style="green")
    yield BLANK
    for difference in found:
        yield from prose(f"{difference.kind} {difference.name}", style="bold")
        yield from prose(difference.a or _ABSENT, indent=2, label="- ", style="red")
        yield from prose(difference.b or _ABSENT, indent=2, label="+ ", style="green")
