"""The pipelines in examples/miopen and examples/ck."""

import json
import re
import shutil

import pytest

from tests.support.commands import ROOT, rocm_ci
from tests.support.history import Repository
from tests.support.jenkins.agent import Agent
from tests.support.standins import make_standin

PROJECTS = pytest.mark.parametrize("project", ["miopen", "ck"])
ONLY_PRINT_THE_CALLS = "\ndef rocmMatrix(Map given) { echo groovy.json.JsonOutput.toJson(given) }\n"


def checkout(project, folder):
    make_standin(f"{project}-recent", folder)
    shutil.copy(ROOT / "examples" / project / "rocm-ci.toml", folder)
    return folder


@PROJECTS
def test_the_file_plans_three_gpus_on_three_distros(project, tmp_path):
    assert len(rocm_ci("plan", "--format=json", cwd=checkout(project, tmp_path)).json["cells"]) == 9


@pytest.mark.slow
@PROJECTS
def test_every_stage_is_planned_and_only_gpu_stages_take_a_gpu_agent(project, jenkins, tmp_path):
    jenkinsfile = (ROOT / "examples" / project / "Jenkinsfile").read_text()
    console = jenkins(jenkinsfile + ONLY_PRINT_THE_CALLS).console
    calls = [json.loads(line) for line in re.findall(r"^\{.*", console, re.MULTILINE)]
    assert len({call["name"] for call in calls}) == jenkinsfile.count("rocmMatrix(")
    agent = Agent(Repository(checkout(project, tmp_path / "checkout")))
    for call in calls:
        on_gpu = {row[-1] != "nogpu" for row in agent.plan(**call)}
        assert on_gpu == {call.get("requireGpu", False)}, call
