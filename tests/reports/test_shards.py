"""Merging the results of a cell's shards."""

import json

import pytest

from ci.cli import main
from ci.reports.shard_results import combined
from ci.results import read_results
from tests.support.results import cell, compile_error, download_error, load, save

BROKEN = compile_error("/src/a.cpp", 3, "no member named 'x'")


def shard(number, *more, of=2, needs_link=False, split="same", **fields):
    part = {"number": number, "of": of, "needs_link": needs_link, "split": split}
    return cell(*more, shard=part, log=f"{number}.log", **fields)


@pytest.fixture
def merged(tmp_path):
    def merge(*results, fail_on="any"):
        for index, result in enumerate(results):
            save(tmp_path / "in" / str(index), result, logs={result.get("log", "all.log"): "said"})
        words = [tmp_path / "in", "--out", tmp_path / "out", "--fail-on", fail_on]
        code = main(["report", *map(str, words)])
        (result,) = load(tmp_path / "out")
        return code, result

    return merge


def test_the_counts_add_up_and_every_log_is_kept(merged, tmp_path):
    counts = {"sources": 5, "compiled": 4, "affected": 2, "unchecked": 1}
    code, result = merged(shard(1, coverage=counts), shard(2, coverage=counts))
    assert (code, result["status"], result["shard"], result["shards"]) == (0, "passed", None, 2)
    assert {name: result["coverage"][name] / 2 for name in counts} == counts
    assert {path.name for path in (tmp_path / "out" / "logs").iterdir()} == {"1.log", "2.log"}


def test_the_steps_of_the_first_shard_are_kept_when_another_fails(merged):
    steps = [{"name": "format", "status": "passed"}]
    code, result = merged(shard(1, steps=steps), shard(2, "failed", BROKEN))
    assert (code, [step["name"] for step in result["steps"]]) == (1, ["format"])


def test_slurm_jobs_that_read_the_checkout_at_different_commits_do_not_pass(tmp_path):
    save(tmp_path, shard(1, commit="a"))
    save(tmp_path / "later", shard(2, commit="b"))
    assert combined([*read_results(tmp_path), *read_results(tmp_path / "later")]).status == "failed"


def test_a_retry_stands_in_for_a_lost_shard(merged):
    code, result = merged(shard(1), shard(2, "failed", download_error()), shard(2))
    assert (code, len(result["retries"]), result["retries"][0][:8]) == (0, 1, "shard 2:")


OLD = {"verdict": "pre-existing"}


@pytest.mark.parametrize(
    ("results", "said"),
    [
        ([shard(1)], "these gave no result: 2"),
        ([shard(1), shard(1)], "these gave no result: 2"),
        ([shard(1), shard(2, "skipped", reason="why")], "these gave no result: 2"),
        ([shard(1), shard(2, "interrupted")], "interrupted"),
        ([shard(1), shard(2, of=3), shard(3, of=3)], "in different ways"),
        ([shard(1), shard(2, split="other")], "in different ways"),
        ([shard(1, needs_link=True), shard(2, needs_link=True)], "no job linked them"),
        ([shard(1, "failed", BROKEN, **OLD)], "these gave no result: 2"),
        ([shard(1, "failed", BROKEN, **OLD), shard(2, "failed", download_error())], "mirror"),
        ([shard(1), shard(2, "failed", BROKEN), cell()], "no member named"),
    ],
)
def test_shards_that_do_not_add_up_to_a_pass_are_never_green(merged, results, said):
    code, result = merged(*results, fail_on="new")
    assert (code in (1, 3), said in json.dumps(result)) == (True, True)


@pytest.mark.parametrize(("rate", "warns"), [(1.0, False), (0.0, True)])
def test_the_link_decides_and_says_if_the_shards_were_in_vain(merged, rate, warns):
    shards = (shard(number, needs_link=True) for number in (1, 2))
    code, result = merged(*shards, cell(cache_hit_rate=rate))
    assert (code, result["shards"], bool(result["warnings"])) == (0, 2, warns)
