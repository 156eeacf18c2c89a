"""Dividing a cell's sources into shards."""

import json
import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci.cli import main
from ci.matrix.shards import Split
from tests.support.cells import commit_all, log_of, write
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


def test_without_a_cache_to_fill_a_shard_compiles_nothing_and_no_shard_runs_tests(plain):
    cell = plain.cell("--depth=test", "--shard=1/1", "--compiler-cache=none", status="passed")
    assert cell["stage"] == "build"
    assert (compiled(cell), "need ccache or a remote cache" in cell["reason"]) == ([], True)


def run_shards(plain, folder, *flags):
    """Run both shards of a cell, with their results below `folder`."""
    cells = []
    for number in (1, 2):
        cells.append(plain.cell(*flags, f"--shard={number}/2"))
        shutil.move(plain.out, folder / f"shard-{number}")
    return cells


@pytest.fixture
def base(plain):
    """A commit of 14 sources, of which 12 include shared.h."""
    users = {f"lib/user{n}.c": f'#define USER {n}\n#include "shared.h"\n' for n in range(12)}
    return commit_all(write(plain.source, users | {"lib/shared.h": "\n"}))


def merged(plain, folder, *flags):
    return main(["report", str(folder), *flags]), load(plain.folder / "rocm-ci-report")[0]


@pytest.mark.usefixtures("base")
def test_a_syntax_check_is_divided_and_its_counts_add_up(plain, tmp_path):
    assert all(
        cell["coverage"]["compiled"] for cell in run_shards(plain, tmp_path, "--depth=syntax")
    )
    code, cell = merged(plain, tmp_path)
    assert (code, cell["coverage"]["sources"], cell["coverage"]["compiled"]) == (0, 14, 14)


@pytest.mark.slow
def test_the_affected_sources_are_divided_and_together_cover_the_change(plain, base, tmp_path):
    write(plain.source, {"lib/shared.h": "typedef int changed;\n"})
    assert all(cell["coverage"]["affected"] for cell in run_shards(plain, tmp_path, "--base", base))
    code, cell = merged(plain, tmp_path, "--require-coverage")
    assert (code, cell["coverage"]["affected"]) == (0, 12)


@pytest.mark.slow
def test_a_break_that_one_shard_finds_is_new_in_the_merged_cell(plain, base, tmp_path):
    write(plain.source, {"lib/shared.h": "#if USER == 11\n#error broken\n#endif\n"})
    cells = run_shards(plain, tmp_path, "--base", base)
    assert sorted(cell["status"] for cell in cells) == ["failed", "passed"]
    code, cell = merged(plain, tmp_path, "--fail-on=new")
    assert (code, cell["verdict"]) == (1, "new")


def test_a_shard_starts_the_sources_that_the_plan_calls_costliest_first(plain, tmp_path):
    costs = {f"lib/only_planned{number}.c": 1000 + number for number in range(3)}
    write(plain.source, dict.fromkeys(costs, "\n"))
    plan = {"cells": [{"id": "cmake/debian-13/gfx90a", "shard_costs": costs}]}
    write(tmp_path, {"plan.json": json.dumps(plan)})
    cell = plain.cell("--depth=full", "--shard=1/1", "--jobs=1", "--plan", tmp_path / "plan.json")
    assert compiled(cell)[:3] == ["only_planned2", "only_planned1", "only_planned0"]
