"""Dividing one cell's sources between several machines.

Which shard has a source depends only on the source's name, the number of shards and the table of
costs. So machines agree without talking to each other, and so do a change and its base, though
their lists of sources differ.
"""

from __future__ import annotations

import hashlib
import heapq
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ci.matrix.values import whole_number
from envs.support.datafile import read_json
from envs.support.errors import UsageError
from envs.support.table import Table

MOST_SHARDS = 1000


class Shard(NamedTuple):
    number: int
    """From 1."""
    of: int

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"

    @property
    def slug(self) -> str:
        return f"shard-{self.number}-of-{self.of}"


def parse_count(text: str) -> int:
    return whole_number(text, 1, MOST_SHARDS)


def parse_shard(text: str) -> Shard:
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"{text!r} is not K/N with K from 1 to N, such as 3/16")
    return Shard(int(match[1]), parse_count(str(int(match[2]))))


@dataclass(frozen=True)
class Split:
    count: int
    costs: Mapping[str, float] = field(default_factory=dict)
    """The recorded seconds of each source."""

    @classmethod
    def from_plan(cls, plan: Path | None, cell_id: str, count: int) -> Split:
        """With the costs in a saved `rocm-ci plan --format json`, or else with none."""
        if not plan:
            return cls(count)
        for cell in Table(read_json(plan), str(plan)).tables("cells"):
            if cell.optional("id", str) == cell_id:
                costs = cell.get("shard_costs", dict, {})
                if not all(type(seconds) in (int, float) for seconds in costs.values()):
                    raise UsageError(f"{cell.where}: shard_costs must hold numbers")
                return cls(count, costs)
        raise UsageError(f"{plan} has no cell {cell_id}. Save `rocm-ci plan --format json` again.")

    def shard_of(self, source: str) -> int:
        """A source with no recorded cost is placed by a hash, which evens out over many sources."""
        if source in self._by_cost:
            return self._by_cost[source]
        digest = hashlib.sha256(source.encode(errors="replace")).digest()
        return int.from_bytes(digest[:8], "big") % self.count + 1

    @cached_property
    def _by_cost(self) -> dict[str, int]:
        """The costliest source first, each to the shard that has the least work so far."""
        loads = [(0.0, number) for number in range(1, self.count + 1)]
        placed = {}
        for source in sorted(self.costs, key=lambda name: (-self.costs[name], name)):
            load, placed[source] = loads[0]
            heapq.heapreplace(loads, (load + self.costs[source], placed[source]))
        return placed
