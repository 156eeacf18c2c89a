"""What a tree downloads while it is configured. The doctor contacts no host to find out."""

from collections.abc import Sequence

from doctor.checkout.knowledge import package_named
from doctor.checkout.language.trace import Download, Trace
from doctor.checkout.needs import offering
from doctor.checkout.survey import Survey, survey
from doctor.core.causes import finding
from doctor.core.check import Context, Outcome
from doctor.core.model import Fix
from doctor.fixes.advice import install, options


def check_downloads(context: Context) -> Outcome:
    found = survey(context)
    downloads = _pending(context, found.trace)
    if not downloads:
        return Outcome("configure downloads nothing")
    names = ", ".join(download.name for download in downloads)
    result = finding(
        "network.download",
        f"Configure downloads {names}, and fails where it cannot reach the internet.",
        severity="warning",
        subject=names,
        evidence=[found.tree.evidence(download.url, download.site) for download in downloads],
        fix=_offline(context, found, downloads),
    )
    return Outcome(findings=[result])


def _pending(context: Context, trace: Trace) -> list[Download]:
    build_dir = context.request.build_dir
    return [
        download
        for download in trace.downloads
        if download.site.certain
        if not (build_dir and (build_dir / "_deps" / f"{download.name.lower()}-src").is_dir())
    ]


def _offline(context: Context, found: Survey, downloads: Sequence[Download]) -> Fix:
    variables = [f"FETCHCONTENT_SOURCE_DIR_{download.name.upper()}" for download in downloads]
    packages = [package_named(download.name) for download in downloads]
    folders = [package.source_folder for package in packages]
    if all(folder and context.runner.exists(f"{folder}/CMakeLists.txt") for folder in folders):
        defines = dict(zip(variables, folders, strict=True))
        return Fix(
            f"Use the installed sources: configure with {options(defines)}.", defines=defines
        )
    text = f"To build offline, point {' and '.join(variables)} at a copy of the sources."
    # A tree that looked for the package first takes an installed one instead.
    sought = {package_named(lookup.name) for lookup in found.trace.lookups}
    wanted = [name for package in packages if package in sought for name in package.install]
    commands = install(context, *wanted) if wanted else ()
    text += " An installed package serves too." * bool(commands)
    without = found.way_out(lambda trace: [download.site for download in _pending(context, trace)])
    return offering(Fix(text, commands), without)
