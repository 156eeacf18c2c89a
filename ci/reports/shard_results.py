"""One result for a cell, from those of its shards and of the job that linked them."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from ci.results import CellResult, Coverage, ShardResult, Verdict, costliest
from ci.verdict.outcome import was_cut_short, worst_first
from doctor.core.causes import finding
from doctor.core.model import Finding, Fix
from envs.support.listing import some_of

T = TypeVar("T")

_WORST_FIRST: tuple[Verdict, ...] = ("new", "unknown", "pre-existing", "fixed", "unchanged")
_MOST_NAMED_SHARDS = 10
_LOWEST_USEFUL_HIT_RATE = 0.5


def combined(results: Sequence[CellResult]) -> CellResult:
    """`results` holds at most one for each shard, and at most one of the whole cell."""
    shards = sorted((r for r in results if r.shard), key=lambda r: _shard(r).number)
    whole = next((result for result in results if not result.shard), None)
    if not shards:
        return results[0]
    spread = _of_shards(shards)
    if not whole:
        if spread.status == "passed" and _shard(shards[0]).needs_link:
            return _incomplete(spread, _lost("every shard was compiled, but no job linked them"))
        return spread
    # The last job builds whatever the shards did not. Even so, its pass never hides their failure.
    if _is_real_failure(spread) and not _is_real_failure(whole):
        return spread
    return replace(
        whole,
        shards=spread.shards,
        retries=(*spread.retries, *whole.retries),
        costs=spread.costs or whole.costs,
        stage_seconds={
            stage: round(seconds + spread.stage_seconds.get(stage, 0), 2)
            for stage, seconds in whole.stage_seconds.items()
        },
        warnings=(*whole.warnings, *_wasted(whole)),
    )


def _of_shards(shards: Sequence[CellResult]) -> CellResult:
    first = (worst_first(shards) or shards)[0]
    rates = [shard.cache_hit_rate for shard in shards if shard.cache_hit_rate is not None]
    stages = _once_each(shard.stage_seconds for shard in shards)
    unknown_changes = any(shard.uncompiled_changes is None for shard in shards)
    verdicts = {shard.verdict for shard in shards}
    result = replace(
        first,
        shard=None,
        shards=_shard(first).of,
        reason="; ".join(_once_each(filter(None, shard.reason.split("; ")) for shard in shards)),
        findings=_once_each(shard.findings for shard in (*worst_first(shards), *shards)),
        # Shards run at the same time, so a stage lasts as long as its slowest one.
        stage_seconds={name: max(s.stage_seconds.get(name, 0) for s in shards) for name in stages},
        disabled={name: why for shard in shards for name, why in shard.disabled.items()},
        retries=tuple(f"shard {_shard(s).number}: {why}" for s in shards for why in s.retries),
        cache_hit_rate=statistics.mean(rates) if rates else None,
        shared_objects=sum(shard.shared_objects for shard in shards),
        costs=costliest(_once_each(shard.costs for shard in shards)),
        uncompiled_changes=(
            None if unknown_changes else _once_each(s.uncompiled_changes or () for s in shards)
        ),
        coverage=_total([shard.coverage for shard in shards if shard.coverage]),
        steps=_once_each(shard.steps for shard in shards),
        failed_targets=_once_each(shard.failed_targets for shard in shards),
        failed_sources=_once_each(shard.failed_sources for shard in shards),
        warnings=_once_each([w for w in s.warnings if w != _shard(s).warning] for s in shards),
        verdict=next((verdict for verdict in _WORST_FIRST if verdict in verdicts), None),
        judgements=_once_each(shard.judgements for shard in shards),
    )
    if gap := _gap(shards):
        return _incomplete(result, gap)
    if result.verdict == "pre-existing" and any(map(was_cut_short, shards)):
        return replace(result, verdict="unknown", verdict_reason="A shard did not finish.")
    return result


def _gap(shards: Sequence[CellResult]) -> Finding | None:
    """Why these shards do not add up to the cell."""
    counts = {_shard(shard).of for shard in shards}
    splits = {(_shard(shard).split, shard.commit) for shard in shards if _shard(shard).split}
    if len(counts) > 1 or len(splits) > 1:
        fix = Fix("Run every shard on the same tree, with the same flags and the same --plan.")
        return finding("unknown", "the shards divided the sources in different ways", fix=fix)
    if all(shard.status == "skipped" for shard in shards) and len(shards) in counts:
        return None
    ran = {_shard(shard).number for shard in shards if shard.status != "skipped"}
    (count,) = counts
    missing = [str(number) for number in range(1, count + 1) if number not in ran]
    named = some_of(missing, _MOST_NAMED_SHARDS)
    return _lost(f"of {count} shards, these gave no result: {named}") if missing else None


def _lost(summary: str) -> Finding:
    return finding("ci.agent-lost", summary)


def _incomplete(result: CellResult, why: Finding) -> CellResult:
    """An old failure in one shard must not let the cell through while another is unknown."""
    result = replace(result, status="failed", findings=(*result.findings, why))
    if result.verdict in (None, "new"):
        return result
    return replace(result, verdict="unknown", verdict_reason="Not all of the cell was built.")


def _is_real_failure(result: CellResult) -> bool:
    return result.is_red and not was_cut_short(result)


def _wasted(link: CellResult) -> list[str]:
    if link.cache_hit_rate is None or link.cache_hit_rate >= _LOWEST_USEFUL_HIT_RATE:
        return []
    return [
        f"The last job found only {link.cache_hit_rate:.0%} of its compiles in the cache. "
        "Shards save time only if every machine uses the same compiler cache."
    ]


def _total(parts: Sequence[Coverage]) -> Coverage | None:
    if not parts:
        return None
    return Coverage(
        sum(part.sources for part in parts),
        sum(part.compiled for part in parts),
        sum(part.affected for part in parts),
        sum(part.unchecked for part in parts),
        _once_each(part.gaps for part in parts),
    )


def _once_each(groups: Iterable[Iterable[T]]) -> tuple[T, ...]:
    """Items are compared by their repr, since findings cannot be hashed."""
    return tuple({repr(item): item for group in groups for item in group}.values())


def _shard(result: CellResult) -> ShardResult:
    assert result.shard
    return result.shard
