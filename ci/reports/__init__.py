"""Rendering the results of a run in each output format."""

from collections.abc import Sequence
from pathlib import Path

from ci.results import CellResult
from envs.support.paths import write_atomically


def write_reports(out: Path, cells: Sequence[CellResult]) -> None:
    """Write every report beside `results.json`. Logs are taken from `out/logs/`."""
    from ci.reports import junit_xml, report_html, summary_md

    out.mkdir(parents=True, exist_ok=True)
    write_atomically(out / "junit.xml", junit_xml.render(cells))
    write_atomically(out / "summary.md", summary_md.render(cells))
    write_atomically(out / "report.css", report_html.stylesheet())
    write_atomically(out / "report.html", report_html.render(cells, out))
