"""The Python half of `rocmMatrix`, called as the library calls it, but without starting Groovy."""

import json
import shutil
import threading

import pytest

from ci.jenkins.agent_share import one_share_of
from envs.support.paths import CACHE_VARIABLE
from tests.support.cells import Workshop
from tests.support.history import HEALTHY, Repository
from tests.support.jenkins.agent import Agent
from tests.support.results import cell, save

ONE_CELL = {"rocm-ci.toml": '[matrix]\ngpu_targets = "gfx90a"\n'}
GPU_STEP = '[step.bench]\nrun = "true"\ngpu = true\n'


@pytest.fixture
def origin(tmp_path):
    return Repository.create(tmp_path / "origin", HEALTHY | ONE_CELL)


@pytest.fixture
def agent(origin, tmp_path):
    return Agent(origin.narrow_clone(tmp_path / "agent", "main"))


def test_a_map_gives_each_gpu_its_label(agent):
    labels = {"gfx9*": "rocm && {target}", "gfx942": "gfx94X", "GFX1030": "navi21"}
    rows = agent.plan(
        depth="test", gpuTargets="gfx90a:xnack+,gfx942,gfx942+gfx1030", gpuLabel=labels
    )
    assert [row[-1] for row in rows] == ["rocm && gfx90a", "gfx94X", "(gfx94X) || (navi21)"]
    ran = agent.act("plan", depth="test", gpuTargets="gfx1100", gpuLabel=labels)
    assert (ran.code, "no label for gfx1100" in ran.err) == (2, True)


def test_the_flags_of_a_run_are_parameters(agent):
    def planned(**options):
        (row,) = agent.plan(label="cpu", **options)
        saved = json.loads((agent.folder / "plan" / "plan.json").read_text())
        return saved["cells"][0]["depth"], row[-1]

    agent.checkout.write({"rocm-ci.toml": ONE_CELL["rocm-ci.toml"] + GPU_STEP})
    assert planned(buildTarget=["tiny"], step="none") == ("full", "cpu")
    assert planned(step="bench", artifacts="tar") == ("full", "gfx90a")
    assert planned(tests="a|b,c", excludeTests="-x", testLabels="quick") == ("test", "gfx90a")


@pytest.mark.parametrize(
    ("options", "said"),
    [({"requireCoverage": "yes"}, "must be true or false"), ({"budget": "soon"}, "--budget")],
)
def test_a_wrong_value_is_refused_by_the_plan(agent, options, said):
    agent.act("fetch", **options)
    ran = agent.act("plan", **options)
    assert (ran.code, said in ran.err) == (2, True)


@pytest.mark.parametrize(("required", "result"), [("false", "UNSTABLE"), (True, "FAILURE")])
def test_a_partly_checked_change_is_never_a_success(agent, required, result):
    agent.plan(requireCoverage=required)
    shutil.copytree(agent.folder / "plan", agent.folder / "incoming" / "plan")
    partly = cell(coverage={"sources": 3, "compiled": 1, "affected": 2, "unchecked": 1})
    save(agent.folder / "incoming" / "first", partly)
    assert agent.act("report", {"attempts": [{"cell": partly["id"], "stash": "first"}]}).code == 0
    assert agent.answer[0][0] == result


def test_a_pull_request_is_planned_by_the_file_of_its_target(origin, tmp_path):
    origin.branch(
        "patch", {"rocm-ci.toml": '[matrix]\nprojects = "canary"\ngpu_targets = "gfx908"\n'}
    )
    agent = Agent(origin.narrow_clone(tmp_path / "agent", "patch"), {"CHANGE_TARGET": "main"})
    assert [row[0] for row in agent.plan()] == ["cmake/debian-13/gfx90a"]
    assert [row[0] for row in agent.plan(trustConfig=True)] == ["canary/debian-13/gfx908"]

    shutil.rmtree(origin.folder)
    ran = agent.act("fetch")
    assert (ran.code, "pass credentialsId" in ran.err) == (3, True)
    assert "any failure counts" in agent.act("fetch", trustConfig=True).out


def test_an_agent_gets_the_planned_merge_though_no_server_has_it(origin, tmp_path):
    origin.branch("patch", {"one.cpp": "int one;\n"})
    origin.git("checkout", "-q", "main")
    origin.commit({"two.cpp": "int two;\n"})
    origin.git("clone", "-q", "--branch=patch", origin.folder, tmp_path / "planner")
    planner = Agent(Repository(tmp_path / "planner"))
    planner.checkout.git("merge", "-q", "--no-edit", "origin/main")
    planner.plan()
    origin.commit({"two.cpp": "pushed later\n"})

    builder = Agent(origin.narrow_clone(tmp_path / "builder", "main"))
    shutil.copytree(planner.folder / "plan", builder.folder / "plan")
    ran = builder.act("fetch", {"cell": "any"})

    assert ran.code == 0, ran.err
    assert builder.checkout.git("rev-parse", "HEAD") == planner.checkout.git("rev-parse", "HEAD")
    assert (builder.checkout.folder / "two.cpp").read_text() == "int two;\n"


def test_a_change_that_is_merged_during_the_build_keeps_its_planned_base(origin, tmp_path):
    base = origin.git("rev-parse", "HEAD")
    origin.branch("patch", {"one.cpp": "int one;\n"})
    planner, builder = (
        Agent(origin.narrow_clone(tmp_path / name, "patch"), {"CHANGE_TARGET": "main"})
        for name in ("planner", "builder")
    )
    planner.plan()
    origin.git("branch", "--force", "main", "patch")
    shutil.copytree(planner.folder / "plan", builder.folder / "plan")
    assert builder.act("fetch", {"cell": "any"}).code == 0
    assert (builder.folder / "base.txt").read_text() == base


@pytest.mark.slow
def test_the_costs_that_a_shard_measured_balance_the_next_plan(agent):
    def planned_costs():
        agent.plan(depth="full", shards=2)
        saved = json.loads((agent.folder / "plan" / "plan.json").read_text())
        return saved["cells"][0]["shard_costs"]

    assert planned_costs() == {}
    shutil.copytree(agent.folder / "plan", agent.folder / "incoming" / "plan")
    shard = {"cell": "cmake/debian-13/gfx90a", "shard": "1/2"}
    agent.variables = Workshop(agent.folder / "elsewhere").variables
    assert agent.act("cell", shard, depth="full", shards=2).code == 0
    agent.variables = {}
    (agent.folder / "cell" / "rocm-ci").rename(agent.folder / "incoming" / "first")
    assert agent.act("report", {"attempts": [shard | {"stash": "first"}]}).code == 0
    assert agent.answer[0][0] == "FAILURE"
    assert set() < planned_costs().keys() < HEALTHY.keys()


def test_a_source_that_each_agent_clones_is_pinned_too(agent, origin):
    agent.plan(project="cmake", source=origin.folder.as_uri(), ref="main")
    pins = json.loads((agent.folder / "plan" / "commits.json").read_text())
    assert pins["ref"] == origin.git("rev-parse", "main")


def test_cells_on_one_agent_divide_it_and_a_further_one_waits(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path))
    monkeypatch.setattr("ci.jenkins.agent_share.available_cores", lambda _: 64)
    monkeypatch.setattr("ci.jenkins.agent_share.available_memory", lambda _: 2048)
    started = threading.Event()

    def third():
        with one_share_of(2):
            started.set()

    with one_share_of(2) as first:
        with one_share_of(2) as second:
            threading.Thread(target=third).start()
            assert not started.wait(0.3)
        assert started.wait(60)
    assert first == second == ["--jobs=32", "--memory=1K"]
