"""Naming the first few items of a long list in a message."""

from collections.abc import Sequence


def some_of(names: Sequence[str], most: int = 3) -> str:
    """For example: "a.cpp, b.cpp, c.cpp and 12 more"."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
