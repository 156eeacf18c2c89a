"""Dividing a cell's sources into shards."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci.cli import main
from ci.matrix.shards import Split

COSTS = st.dictionaries(st.text(min_size=1), st.floats(0, 1000), min_size=1)


@given(COSTS, st.integers(1, 20))
def test_no_shard_is_more_than_one_source_behind_whatever_the_order_of_the_table(costs, count):
    split, backwards = Split(count, costs), Split(count, dict(reversed(costs.items())))
    loads = dict.fromkeys(range(1, count + 1), 0)
    for name, seconds in costs.items():
        assert split.shard_of(name) == backwards.shard_of(name)
        loads[split.shard_of(name)] += seconds
    assert max(loads.values()) - min(loads.values()) <= max(costs.values()) + 1e-6


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--shard=0/4"], "K from 1 to N"),
        (["--shard=5/4"], "K from 1 to N"),
        (["--shard=3"], "such as 3/16"),
        (["--shards=0"], "from 1 to 1000"),
        (["--shard=1/2", "--plan=plan.json"], "has no cell canary/"),
    ],
)
def test_a_wrong_shard_or_plan_is_refused(tmp_path, monkeypatch, capsys, flags, said):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plan.json").write_text(json.dumps({"cells": []}))
    assert main(["run", "--project=canary", *flags]) == 2
    assert said in capsys.readouterr().err
