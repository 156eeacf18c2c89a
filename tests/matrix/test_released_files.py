"""Files that version 0.1.0 wrote: rocm-ci.toml by `init`, and results.json by `run --base`."""

import json
import shutil
from pathlib import Path

from ci.cli import main
from ci.run.execution import Outcome
from tests.support.cells import write
from tests.support.commands import rocm_ci
from tests.support.history import HEALTHY, Repository

RELEASED = Path(__file__).with_name("released")


def holds(new, old):
    """Fields may have been added, at any depth."""
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_the_configuration_gives_the_same_plan(tmp_path):
    shutil.copy(RELEASED / "rocm-ci.toml", write(tmp_path, HEALTHY))
    cells = rocm_ci("plan", cwd=tmp_path).out.split()
    assert cells == ["cmake/debian-13/gfx90a", "cmake/debian-13/gfx1100"]


def test_the_results_open_whole(tmp_path):
    ran = rocm_ci("report", RELEASED / "results.json", "--out", tmp_path, "--format=json")
    old = json.loads((RELEASED / "results.json").read_text())
    for cell in old["cells"]:
        cell["log"] = None  # the logs are not kept with the file
    assert (ran.code, holds(ran.json, old)) == (1, True)


def test_failed_takes_its_flags_from_the_results(tmp_path, monkeypatch):
    def execute(cells, settings):
        asked.append(settings)
        return Outcome([], 0)

    asked, project = [], Repository.create(tmp_path / "project").folder
    shutil.copy(RELEASED / "rocm-ci.toml", project)
    text = (RELEASED / "results.json").read_text().replace("/tmp/project", str(project))
    write(tmp_path, {"out/results.json": text})
    monkeypatch.setenv("ROCM_CI_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("ci.run.execution.execute", execute)
    assert main(["run", "--failed", f"--out={tmp_path}/out"]) == 0
    (settings,) = asked
    assert (settings.source.folder, settings.base, settings.fail_on) == (project, "main", "new")
    assert (settings.timeout, settings.defines) == (600, {"NOTE": "two words"})
