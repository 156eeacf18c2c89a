"""Write a starting rocm-ci.toml and Jenkinsfile. A file that is there already stays as it is."""

import argparse
import contextlib
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from ci.cli.run_flags import request_from
from ci.matrix.cell import Cell
from ci.matrix.config import Axes, Config
from ci.matrix.plan import make_plan
from ci.matrix.settings import Settings
from ci.matrix.values import Source
from ci.run.request import AXIS_FLAGS
from ci.source.history import Repository
from envs.support.configfile import CONFIG_FILE
from envs.support.errors import ProductError, UsageError
from envs.support.redaction import printable, safe

EXAMPLES = """
rocm-ci init
rocm-ci init ~/MIOpen --env sles-15.7,ubuntu-24.04 --gpu-targets gfx90a,gfx942
rocm-ci init --tool git+https://git.example.com/tools/rocm-build-doctor.git
"""

_NAME = "rocm-build-doctor"
_TEMPLATES = Path(__file__).parents[1] / "templates"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", type=Path, default=".", metavar="DIR", help="default: this folder")
    for axis, flag in list(AXIS_FLAGS.items())[:3]:
        add(flag, dest=axis, action="append", metavar="LIST", help="default: as `plan` has it")
    add("--tool", metavar="URL", help="where Jenkins agents install rocm-build-doctor from")


def run(args: argparse.Namespace) -> int:
    if not args.folder.is_dir():
        raise UsageError(f"{args.folder}: no such folder")
    is_checkout = any((args.folder / name).exists() for name in ("CMakeLists.txt", "projects"))
    cells = _cells(request_from(args).axes(Config()), args.folder if is_checkout else None)
    files = _contents(cells, is_checkout, args.tool)
    written = [name for name, text in files.items() if _create(args.folder / name, text)]
    if not written:
        raise UsageError(f"{' and '.join(files)} are there already. Nothing was written.")
    for name in files:
        if name in written:
            print(safe(f"wrote {args.folder / name}"))
        else:
            print(safe(f"kept {args.folder / name}. A new one would hold:"), file=sys.stderr)
            print(f"\n{files[name]}", file=sys.stderr)
    print("Next, in that folder: `rocm-ci plan` lists the cells, and `rocm-ci run` builds them.")
    return 0


def _cells(flags: Axes, checkout: Path | None) -> Sequence[Cell]:
    if checkout:
        plan = make_plan(flags, Settings(source=Source(checkout.absolute())))
    else:
        plan = make_plan(flags.over(Axes(projects=("canary",))), Settings())
    if not plan.cells:
        raise UsageError(f"no cell can be built: {next(iter(plan.dropped.values()))}")
    return [*plan.cells, *plan.dropped]


def _contents(cells: Sequence[Cell], is_checkout: bool, tool: str | None) -> dict[str, str]:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES), trim_blocks=True, keep_trailing_newline=True
    )
    ref = _ref_in(tool or "") or _own_commit()
    values = {
        "projects": list(dict.fromkeys(cell.project for cell in cells)),
        "envs": list(dict.fromkeys(cell.env for cell in cells)),
        "gpu_targets": list(dict.fromkeys(cell.target for cell in cells)),
        "is_checkout": is_checkout,
        "library": _groovy_string(f"{_NAME}@{ref}" if ref else _NAME),
        "is_pinned": bool(ref),
        "tool": tool and _groovy_string(tool),
    }
    names = (CONFIG_FILE, "Jenkinsfile")
    return {name: templates.get_template(f"{name}.jinja").render(values) for name in names}


def _ref_in(tool: str) -> str | None:
    named = re.fullmatch(r"git\+\w+://[^/]*/[^@]*@([^#]+)(?:#.*)?", tool.strip())
    return named[1] if named else None


def _own_commit() -> str | None:
    """The commit that this program was installed from, or that its checkout is at."""
    from importlib import metadata

    top = _TEMPLATES.parents[1]
    with contextlib.suppress(ProductError, metadata.PackageNotFoundError):
        if (top / ".git").exists():
            return Repository(top).commit("HEAD")
        origin = json.loads(metadata.distribution(_NAME).read_text("direct_url.json") or "{}")
        return str(origin.get("vcs_info", {}).get("commit_id", "")) or None
    return None


def _groovy_string(text: str) -> str:
    one_line = " ".join(printable(text).split())
    return "'" + one_line.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _create(path: Path, text: str) -> bool:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        return False
    return True
