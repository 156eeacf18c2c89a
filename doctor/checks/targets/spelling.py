"""Faults in how a target list is written."""

from collections.abc import Iterator

from doctor.cmake.gpu_targets import FLAG, Asked
from doctor.core.causes import finding
from doctor.core.model import Finding, Fix
from doctor.fixes.advice import options
from doctor.targets.ids import conflicting_pair, parse_id
from doctor.targets.typed import CMAKE_OPTIONS, NATIVE, Mistake


def spelling_faults(request: Asked, project: str | None) -> Iterator[Finding]:
    for mistake in request.reading.mistakes[:10]:
        yield _mistake(request, mistake)
    if request.origin in CMAKE_OPTIONS and not request.reading.mistakes:
        yield from _raw_faults(request, project)
    if pair := conflicting_pair(request.reading.targets):
        yield finding(
            "targets.malformed",
            f"clang refuses {pair[0]} together with {pair[1]}.",
            subject=pair[0].processor,
            fix=Fix(
                f"State the same features in every {pair[0].processor} entry, or list plain "
                f"{pair[0].processor} alone, which runs in either mode."
            ),
        )


def _mistake(request: Asked, mistake: Mistake) -> Finding:
    advice = "Name an AMD GPU, as in gfx90a, gfx942:xnack+ or MI300X."
    if mistake.nearest:
        advice = f"Write {mistake.nearest} in {request.origin}, if that is what you meant."
    return finding(mistake.cause, str(mistake), subject=mistake.typed[:60], fix=Fix(advice))


def _raw_faults(request: Asked, project: str | None) -> Iterator[Finding]:
    """Faults of a -D list that we can read, but CMake cannot: it splits only at semicolons."""
    entries = [entry for item in request.text.split(";") if item for entry in item.split(",")]
    meant = [str(target) for target in request.reading.targets]
    if request.reading.native:
        meant.append(NATIVE)
    defines = {request.origin: ";".join(meant)}
    fix = Fix(
        f"Configure with {options(defines)}. Only {FLAG} accepts other spellings.", defines=defines
    )
    if refused := [entry for entry in entries if not _clang_takes(entry)]:
        outcome = "Composable Kernel silently drops it" if project == "ck" else "clang refuses it"
        summary = (
            f"{request.origin} holds {refused[0][:60]!r}, which is not a target id: {outcome}."
        )
        yield finding("targets.malformed", summary, subject=request.origin, fix=fix)
    elif "," in request.text and project == "ck":
        summary = (
            f"{request.origin} is split at commas, so Composable Kernel takes it for one GPU and "
            "cannot choose sources for each."
        )
        yield finding(
            "targets.malformed", summary, severity="warning", subject=request.origin, fix=fix
        )


def _clang_takes(entry: str) -> bool:
    try:
        return entry == NATIVE or bool(parse_id(entry))
    except ValueError:
        return False
