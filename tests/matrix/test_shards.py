"""Dividing a cell's sources into shards."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci.cli import main
from ci.matrix.shards import Split
from tests.support.cells import log_of, write
from tests.support.results import load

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


def compiled(cell):
    return re.findall(r"Building C object \S+/(.+)\.c\.o", log_of(cell))


def test_shards_fill_the_cache_and_the_last_job_only_links(plain):
    names = [f"odd${number}" for number in range(6)]
    write(plain.source, {f"lib/{name}.c": f"int x{name[-1]};\n" for name in names})
    write(plain.source, {"spare.c": "#error no target that is built has me\n"})
    with (plain.source / "CMakeLists.txt").open("a") as lists:
        lists.write("add_library(spare EXCLUDE_FROM_ALL spare.c)\n")
    shards = []
    for number in (1, 2):
        shards.append(compiled(plain.cell("--depth=full", f"--shard={number}/2", status="passed")))
        plain.out.rename(plain.folder / f"shard-{number}")
    assert all(shards)
    assert sorted(shards[0] + shards[1]) == ["main", *names, "one"]
    assert main(["report", "shard-1", "shard-2"]) == 3

    assert plain.cell("--depth=full", status="passed")["cache_hit_rate"] == 1
    assert main(["report", "shard-1", "shard-2", str(plain.out)]) == 0
    assert load(plain.folder / "rocm-ci-report")[0]["shards"] == 2


def test_without_a_cache_to_fill_a_shard_compiles_nothing(plain):
    cell = plain.cell("--depth=full", "--shard=1/1", "--compiler-cache=none", status="passed")
    assert (compiled(cell), "need ccache or a remote cache" in cell["reason"]) == ([], True)
