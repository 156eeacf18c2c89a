"""Choosing the commits to try, in a history with merges and with commits that cannot be tested."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from ci.source.history import Repository

Mark = Literal["good", "bad", "skipped"]


def search(repository: Repository, good: str, bad: str, test: Callable[[str], Mark]) -> list[str]:
    """The commits that may be the first bad one, oldest first. Only skips leave more than one."""
    goods, skipped = [good], set[str]()
    while True:
        span = (bad, "--not", *goods, "--")
        suspects = repository.read("rev-list", "--topo-order", "--reverse", *span).split()
        untested = [commit for commit in suspects if commit != bad and commit not in skipped]
        if not untested:
            return suspects
        worth = _worth(repository.read("rev-list", "--bisect-all", *span))
        commit = max(untested, key=_ranking(worth, suspects, skipped))
        mark = test(commit)
        if mark == "bad":
            bad = commit
        elif mark == "good":
            goods.append(commit)
        else:
            skipped.add(commit)


def _worth(listing: str) -> dict[str, int]:
    """For each commit, how many suspects its test rules out at the least: `ID (dist=N)`."""
    lines = listing.splitlines()
    return {line.split()[0]: int(line.rpartition("dist=")[2].rstrip(")")) for line in lines}


def _ranking(
    worth: Mapping[str, int], suspects: Sequence[str], skipped: set[str]
) -> Callable[[str], tuple[int, int]]:
    """The neighbours of a commit that cannot be tested are often broken in the same way."""
    position = {commit: index for index, commit in enumerate(suspects)}
    avoided = [position[commit] for commit in skipped if commit in position]

    def rank(commit: str) -> tuple[int, int]:
        distances = (abs(position[commit] - index) for index in avoided)
        return min((worth[commit], *distances)), worth[commit]

    return rank
