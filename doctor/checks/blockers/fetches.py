"""What a tree downloads while it is configured. The doctor contacts no host to find out."""

from collections.abc import Iterator

from doctor.checkout import required_checkout
from doctor.checkout.knowledge import package_named
from doctor.cmake.solver import Blocker
from doctor.cmake.transcript import Download
from doctor.cmake.trial import Trial
from doctor.core.causes import finding
from doctor.core.check import Context
from doctor.core.model import Fix
from doctor.fixes.advice import configure_with, install


def blockers(context: Context, trial: Trial) -> Iterator[Blocker]:
    tree = required_checkout(context)
    for download in trial.transcript.downloads:
        fix = _offline(context, trial, download)
        offline = (
            "the distro's copy can replace it" if fix.defines else "fails without the internet"
        )
        found = finding(
            "network.download",
            f"Configure downloads {download.name}, and {offline}.",
            severity="warning",
            subject=download.name,
            evidence=[tree.evidence_at(download.address, download.stack)],
            fix=fix,
        )
        yield Blocker(found, [download.stack], download=download)


def _offline(context: Context, trial: Trial, download: Download) -> Fix:
    package = package_named(download.name)
    sources = package.source_folder
    if sources and context.runner.exists(f"{sources}/CMakeLists.txt"):
        return configure_with({download.variable: sources}, "Use the distro's copy")
    text = f"To build offline, point {download.variable} at a copy of the sources."
    # A tree that looked for the package first takes an installed one instead.
    was_sought = any(lookup.package == package for lookup in trial.transcript.lookups)
    if commands := install(context, *package.install) if was_sought else ():
        return Fix(f"{text} Or install its package.", commands)
    return Fix(text)
