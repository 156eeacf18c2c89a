"""Rendering the same report in each output format."""

import json
import sys
from importlib import import_module

from doctor.core.model import Report

FORMATS = ("text", "json", "markdown", "junit", "sarif")


def emit(report: Report, format: str, *, verbose: bool = False) -> None:
    if format == "text":
        from doctor.render.terminal import show
        from doctor.render.text import lay_out

        show(lay_out(report, verbose=verbose))
    elif format == "json":
        from doctor.core.schema import report_to_json

        print(json.dumps(report_to_json(report), indent=2))
    else:
        sys.stdout.write(import_module(f"{__name__}.{format}").render(report))
