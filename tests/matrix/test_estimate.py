"""Forecasts before a build, and after one has been recorded."""

import json
import shutil

import pytest

from ci.cli import main
from ci.resources.progress import Workload
from tests.support.cells import write


@pytest.fixture
def plan(plain, capsys):
    def run(*flags):
        capsys.readouterr()
        assert main(["plan", "--estimate", "--format=json", *map(str, flags)]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_a_configured_or_built_cell_is_forecast_from_its_record(plain, plan):
    write(plain.source, {"unused/a.c": "", "unused/b.c": ""})
    flags = ("--source", plain.source, f"-DVENDOR={plain.prefix}", "-DSHAPE=own", "--depth=full")

    def cell(target="gfx90a"):
        return plan(*flags, "--gpu-targets", target)["cells"][0]

    assert (cell()["sources"], cell()["basis"]["sources"]) == (
        4,
        "the source files in the checkout",
    )
    plain.cell("-DSHAPE=own", "--depth=configure", status="passed")
    assert (cell()["sources"], cell()["basis"]["sources"]) == (2, "recorded for this cell")
    built = plain.cell("-DSHAPE=own", "--depth=full", status="passed")
    measured = sum(cost["seconds"] for cost in built["costs"])
    assert cell()["cpu_seconds"] == pytest.approx(measured, abs=0.1)
    assert cell()["basis"]["cpu_seconds"] == "recorded for every source"
    assert cell()["basis"]["disk_mb"] == "recorded for this cell"
    assert cell("gfx1100")["basis"]["sources"] == "recorded for another target"


def test_the_target_depth_and_machine_change_the_forecast(plan):
    ck = ("--project=ck", "--env=debian-13", "--gpu-targets=gfx90a,gfx1030", "--memory=1000G")
    large, small = plan(*ck, "--depth=full", "-j8")["cells"]
    assert large["cpu_seconds"] > 2 * small["cpu_seconds"]
    assert "typical of ck" in large["basis"]["cpu_seconds"]
    assert plan(*ck, "-j8")["cells"][0]["cpu_seconds"] < large["cpu_seconds"] / 100
    wall = plan(*ck, "--depth=full", "-j64")["cells"][0]["wall_seconds"]
    assert wall == pytest.approx(large["wall_seconds"] / 8, rel=0.05)
    assert plan(*ck, "--depth=full", "-j64", "--memory=8G")["cells"][0]["wall_seconds"] > 8 * wall


def test_only_the_first_target_pays_for_host_code(plan):
    miopen = (
        "--project=miopen",
        "--env=debian-sid",
        "--gpu-targets=gfx90a,gfx1100",
        "--depth=full",
    )
    first, second = plan(*miopen)["cells"]
    assert second["cpu_seconds"] < first["cpu_seconds"] / 5
    assert plan(*miopen, "--no-sharing")["cells"][1]["cpu_seconds"] == first["cpu_seconds"]


def test_a_disk_that_will_not_hold_the_plan_draws_a_warning(plain, monkeypatch, capsys):
    argv = ["plan", "--estimate", "--project=ck", "--env=debian-13", "--depth=full"]
    usage = shutil.disk_usage("/")
    for free, warns in ((1 << 50, False), (1 << 30, True)):
        monkeypatch.setattr(shutil, "disk_usage", lambda _, free=free: usage._replace(free=free))
        assert main(argv) == 0
        out, err = capsys.readouterr()
        assert ("which has 1.0 GB free" in err) is warns
        assert "Together" in out


def test_progress_goes_by_cost_and_not_by_count():
    workload = Workload({"a": 1, "b": 1, "c": 1, "huge": 97})
    workload.finish("a", 1)
    workload.finish("b", 1)
    workload.finish("c", None)
    assert workload.part_done(steps_left=1) == pytest.approx(0.03)
