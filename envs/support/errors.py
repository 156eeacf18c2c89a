"""Expected failures. Each command turns them into one line and an exit code, in one place."""

import contextlib
import os
from collections.abc import Iterable

CRASH_LOG_VARIABLE = "ROCM_DOCTOR_CRASH_LOG"


class ProductError(Exception):
    """A failure whose message is meant for the user as it stands."""

    exit_code = 2


class UsageError(ProductError):
    """Bad flags, or input that cannot be read."""


class InfrastructureError(ProductError):
    """Something outside the code and its environment failed, so a retry may pass."""

    exit_code = 3


def record_bug(error: Exception) -> str:
    """Returns a line for the user. The traceback is added to the crash log, if one is set."""
    import traceback

    if path := os.environ.get(CRASH_LOG_VARIABLE):
        with contextlib.suppress(OSError), open(path, "a", errors="replace") as log:
            traceback.print_exception(error, file=log)
    return f"a bug of ours: {error!r}"


def nearest(typed: str, known: Iterable[str], cutoff: float = 0.55) -> str | None:
    import difflib

    by_folded = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(typed.strip().casefold(), by_folded, n=1, cutoff=cutoff)
    return by_folded[close[0]] if close else None


def unknown(kind: str, typed: str, known: Iterable[str], *, where: str = "") -> UsageError:
    """The error for a name that is not among `known`, with the nearest one or the whole list."""
    names = sorted(known)
    guess = nearest(typed, names)
    hint = f"Did you mean {guess!r}?" if guess else f"Choose from: {', '.join(names)}."
    return UsageError(f"{where + ': ' if where else ''}unknown {kind} {typed!r}. {hint}")
