"""`--build-target`: configuring a tree so that it has the named targets."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ci.cell.configuring.configure import configured_folder
from ci.cell.context.component import Component
from ci.cell.context.ending import Ended
from ci.cell.context.job import Job
from ci.cell.folder.build_folder import BuildFolder
from doctor.checkout.cmake_cache import read_cache
from doctor.checkout.syntax import is_on
from doctor.core.causes import finding
from doctor.core.model import Finding, Fix

_KINDS = "test|example|sample|tutorial|bench|profiler"
# Such as BUILD_TESTING, BUILD_CK_EXAMPLES and BUILD_CLIENTS_BENCHMARKS.
_ADDS_TARGETS = re.compile(rf"(?:\w+_)?BUILD_?\w*?({_KINDS})\w*", re.IGNORECASE)
_NOT_A_TARGET = re.compile(r"/|^cmake_object_order_depends_|\.(a|so[.\d]*|ninja|txt|cmake)$")


def folder_with_named_targets(job: Job, component: Component) -> BuildFolder:
    """Tests, examples and the like are turned on only if a named target is missing without them."""
    folder = configured_folder(job, component)
    for options in _options_to_try(folder) if _missing(folder) else ():
        listed = " ".join(f"-D{name}=ON" for name in options)
        job.announce(f"no target {_missing(folder)[0]} yet, so trying with {listed}")
        wider = replace(component, defines={**component.defines, **dict.fromkeys(options, "ON")})
        try:
            folder = configured_folder(job, wider)
        except Ended as ending:
            reason = f"it does not configure with {listed}, which may add the target"
            raise Ended(ending.status, *_unknown(folder), *ending.findings, reason=reason) from None
        if not _missing(folder):
            job.note(f"configured with {listed}, for {', '.join(component.named_targets)}")
            break
    if _missing(folder):
        raise Ended("blocked", *_unknown(folder))
    return folder


def _missing(folder: BuildFolder) -> list[str]:
    named = folder.component.named_targets
    return [name for name in named if not folder.model.graph.has_target(name)]


def _options_to_try(folder: BuildFolder) -> list[Sequence[str]]:
    """First those that a name points to, as `test_gemm` does to BUILD_TESTING, and then all.

    The benchmarks may need a package that the environment lacks, which must not block a test.
    """
    given = {name.partition(":")[0] for name in folder.component.defines}
    kinds = {
        name: match[1].lower()
        for name, entry in read_cache(folder.build).items()
        if entry.kind == "BOOL" and not is_on(entry.value) and name not in given
        if (match := _ADDS_TARGETS.fullmatch(name))
    }
    names = " ".join(_missing(folder)).lower()
    likely = tuple(option for option, kind in kinds.items() if kind in names)
    return list(filter(None, dict.fromkeys((likely, tuple(kinds)))))


def _unknown(folder: BuildFolder) -> Iterator[Finding]:
    goals = (edge.goal for edge in folder.model.graph.edges)
    known = {goal.lower(): goal for goal in goals if not _NOT_A_TARGET.search(goal)}
    for name in _missing(folder):
        containing = sorted((other for other in known if name.lower() in other), key=len)
        near = dict.fromkeys((*containing[:3], *difflib.get_close_matches(name.lower(), known)))
        summary = f"the build has no target {name!r}"
        if near:
            summary += f". Nearest: {', '.join(known[other] for other in near)}"
        listing = f"`ninja -t targets all` in {folder.build} lists the targets."
        fix = Fix(f"Correct the name. Some targets exist only for certain GPUs. {listing}")
        yield finding("request.no-match", summary, subject=name, fix=fix)
