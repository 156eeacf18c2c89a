"""Grouping a build's sources by library or program, so that a sample can try each one."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence

from ci.cell.model.compile_db import Compile


def by_target(compiles: Sequence[Compile], most: int) -> list[list[Compile]]:
    """One group for each target, or for each directory of targets where that makes too many.

    Directories are opened from the top, the small ones first, while there are at most `most`
    groups. So CK's hundreds of examples stay one group, beside those of its libraries.
    """
    groups: list[list[Compile]] = []
    queue = deque([(0, list(compiles))] if compiles else [])
    while queue:
        level, group = queue.popleft()
        parts = _split(group, level)
        is_one_target = len({item.target for item in group}) == 1
        if is_one_target or len(groups) + len(queue) + len(parts) > most:
            groups.append(group)
        else:
            parts.sort(key=lambda part: len(_split(part, level + 1)))
            queue += ((level + 1, part) for part in parts)
    return groups


def _split(group: Sequence[Compile], level: int) -> list[list[Compile]]:
    parts = defaultdict(list)
    for item in group:
        parts[item.target[: level + 1]].append(item)
    return list(parts.values())
