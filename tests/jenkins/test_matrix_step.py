import re
import subprocess
import sys

import pytest

from ci.jenkins import doctor_step, parameters
from tests.support.commands import ROOT, rocm_ci
from tests.support.history import (
    BROKEN_ONE,
    HEALTHY,
    METACHARACTERS,
    Repository,
    hanging_lists,
    is_running,
)
from tests.support.jenkins import LIBRARY

ANOTHER_SOURCE = '[project.ck]\nsource = "../ck"\n'  # must not keep the checkout from being built
MATRIX = {"rocm-ci.toml": '[matrix]\nenvs = "debian-13"\ngpu_targets = "gfx90a"\n' + ANOTHER_SOURCE}
QUICK = "rocmMatrix(label: 'rocm', depth: 'configure')"
TWO_AGENTS = {"one": ["rocm"], "two": ["rocm"]}
PULL_REQUEST = {"CHANGE_TARGET": "main"}


def example(name):
    return (ROOT / "examples" / name).read_text()


def fault(kind, **when):
    return {"kind": kind, "step": "rocmMatrix: cell", "times": 1, **when}


@pytest.fixture
def repository(tmp_path):
    return Repository.create(tmp_path / "repo", HEALTHY | MATRIX)


def test_an_old_failure_makes_the_build_unstable_whatever_the_target_is_called(jenkins, tmp_path):
    files = HEALTHY | MATRIX | {"one.cpp": BROKEN_ONE, "ci/__init__.py": "raise SystemExit(9)"}
    repository = Repository.create(tmp_path / "repo", files, branch=METACHARACTERS)
    repository.branch(f"patch-{METACHARACTERS}", {"one.cpp": "\n" * 10 + BROKEN_ONE})

    build = jenkins("rocmMatrix()", repository, variables={"CHANGE_TARGET": METACHARACTERS})

    assert (build.result, build.groovy) == ("UNSTABLE", "2.4.21")
    assert re.fullmatch(r"1 failed \(1 pre-existing\).*code\.error.*'uno'.*", build.description)
    assert build.saved > 100
    assert not list(tmp_path.rglob("pwned"))
    assert "--source . " in build.cells[0]["reproduce"]
    for name in ("report.html", "report.css", "junit.xml", "logs/cmake_debian-13_gfx90a.log"):
        assert build.artifact(f"rocm-ci/{name}").exists()
    assert len(build.called("junit")) == len(build.called("publishHTML")) == 1


@pytest.mark.slow
def test_the_five_line_example_installs_the_pinned_tool_and_is_green(jenkins, repository, tmp_path):
    tool = Repository(tmp_path / "tool")
    tool.folder.mkdir()
    shipped = ("ci", "doctor", "envs", "pyproject.toml", "README.md", "LICENSE", ".gitignore")
    subprocess.run(["cp", "-r", *shipped, tool.folder], cwd=ROOT, check=True)
    tool.git("init", "-q")
    tool.git("tag", "v0.1.0", tool.commit())
    tool.commit({"ci/__init__.py": "raise SystemExit('not the pinned version')"})
    jenkinsfile = re.sub(r"https://[^']*", tool.folder.as_uri(), example("Jenkinsfile"))

    build = jenkins(jenkinsfile, repository, absent=["junit", "publishHTML", "nodesByLabel"])

    assert (build.result, build.description) == ("SUCCESS", "1 passed")
    assert len(jenkinsfile.splitlines()) == 5
    assert list(build.home.glob("agents/one/*@tmp/rocm-build-doctor/venv/bin/rocm-ci"))


@pytest.mark.slow
def test_a_new_failure_fails_the_build_and_is_not_retried(jenkins, repository):
    repository.branch("patch", {"one.cpp": '#error <b>bold</b> & "more"\n'})
    step = "rocmMatrix(credentialsId: 'git', defines: [TITLE: \"${env.CHANGE_TITLE}\", ON: true])"

    build = jenkins(step, repository, variables=PULL_REQUEST | {"CHANGE_TITLE": "it's $(this)"})

    assert build.result == "FAILURE"
    assert build.description.startswith("1 failed (1 new). cmake/debian-13/gfx90a: code.error")
    assert "bold" in build.description
    assert not set("<>&") & set(build.description)
    assert build.agents_of("cell") == ["one"]
    assert "$(this)" in build.cells[0]["reproduce"]
    with_login = [call["arguments"][0]["label"] for call in build.called("sh") if call["has_login"]]
    assert with_login == ["rocmMatrix: fetch"] * 2 + ["rocmMatrix: install"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "scenario", [{}, {"absent": ["nodesByLabel"], "spread": True}], ids=["plugin", "no plugin"]
)
def test_a_lost_agent_is_retried_on_another(jenkins, repository, scenario):
    build = jenkins(QUICK, repository, agents=TWO_AGENTS, faults=[fault("lost")], **scenario)
    lost, other = build.agents_of("cell")
    assert (build.result, {lost, other}) == ("SUCCESS", {"one", "two"})
    assert f'(rocm) && !"{lost}"' in build.labels
    assert build.cells[0]["retries"] == [
        f"ci.agent-lost: {lost} gave no result. See the console log."
    ]


@pytest.mark.slow
def test_a_cell_whose_agent_never_reported_is_no_pass(jenkins, repository):
    step = "rocmMatrix(depth: 'configure', gpuTargets: ['gfx90a', 'gfx1100'], retries: 2)"
    build = jenkins(step, repository, faults=[fault("lost", times=3)])
    assert build.result == "FAILURE"
    assert "gfx90a: ci.agent-lost" in build.description
    assert [(c["status"], len(c["retries"])) for c in build.cells] == [("failed", 2), ("passed", 0)]


@pytest.mark.slow
def test_packages_and_the_files_of_steps_are_archived_where_the_results_say(jenkins, repository):
    step = '[step.note]\nrun = "echo $GPU_TARGETS > note.txt"\nkeep = "note.txt"\n'
    lists = HEALTHY["CMakeLists.txt"] + "install(TARGETS tiny)\n"
    repository.commit({"rocm-ci.toml": MATRIX["rocm-ci.toml"] + step, "CMakeLists.txt": lists})
    build = jenkins("rocmMatrix(artifacts: 'tar')", repository)
    (cell,) = build.cells
    (package,), (note,) = cell["artifacts"], cell["steps"][0]["files"]
    assert build.result == "SUCCESS"
    assert build.artifact(f"rocm-ci/{package['file']}").stat().st_size == package["size"]
    assert build.artifact(f"rocm-ci/{note}").read_text() == "gfx90a\n"
    assert not list(build.home.glob("stashes/**/*.tar.gz"))


@pytest.mark.slow
def test_shards_take_plain_agents_a_lost_one_is_retried_and_a_last_job_links(jenkins, repository):
    agents = {"one": ["rocm"], "two": ["rocm"], "gpu": ["gfx90a"]}
    step = "rocmMatrix(label: 'rocm', depth: 'test', shards: 2)"
    build = jenkins(step, repository, agents=agents, faults=[fault("lost")])
    (cell,) = build.cells
    assert (build.result, build.agents_of("cell")) == ("SUCCESS", ["one", "two", "one", "gpu"])
    assert (cell["shards"], cell["cache_hit_rate"]) == (2, 1)
    assert [why.partition(": ci.agent-lost")[0] for why in cell["retries"]] == ["shard 1"]


@pytest.mark.slow
def test_a_shard_that_never_reported_fails_its_cell_and_nothing_is_linked(jenkins, repository):
    step = "rocmMatrix(depth: 'full', shards: 2, retries: 0)"
    build = jenkins(step, repository, faults=[fault("lost")])
    assert (build.result, len(build.agents_of("cell"))) == ("FAILURE", 2)
    assert "ci.agent-lost" in build.description


@pytest.mark.slow
def test_an_infrastructure_failure_is_retried_on_another_agent(jenkins, repository):
    step = "rocmMatrix(label: 'rocm', args: ['--timeout', '0.01s'])"
    build = jenkins(step, repository, agents=TWO_AGENTS)
    assert (build.result, build.agents_of("cell")) == ("FAILURE", ["one", "two"])
    assert [why.partition(":")[0] for why in build.cells[0]["retries"]] == ["ci.timeout"]


@pytest.mark.slow
def test_an_abort_ends_the_build_and_every_process(jenkins, repository):
    lists, sleeper = hanging_lists()
    repository.commit({"CMakeLists.txt": lists})
    build = jenkins(QUICK, repository, agents=TWO_AGENTS, faults=[fault("abort", once=sleeper)])
    assert (build.result, build.agents_of("cell")) == ("ABORTED", ["one"])
    assert not build.agents_of("report")
    assert "interrupted" in build.console
    assert not is_running(sleeper)


@pytest.mark.slow
def test_an_abort_still_publishes_the_cells_that_had_finished(jenkins, repository):
    step = "rocmMatrix(depth: 'configure', gpuTargets: 'gfx90a,gfx1100,gfx908')"
    build = jenkins(step, repository, faults=[fault("abort", skip=1)])
    assert (build.result, build.error) == ("ABORTED", None)
    assert [cell["status"] for cell in build.cells] == ["passed", "interrupted", "interrupted"]


@pytest.mark.slow
def test_a_push_during_the_build_does_not_reach_its_cells(jenkins, repository):
    planned = repository.git("rev-parse", "HEAD")
    pushed = repository.commit({"CMakeLists.txt": "message(FATAL_ERROR pushed)\n"})
    repository.git("reset", "-q", "--hard", planned)
    push = f"sh 'git -C {repository.folder} reset -q --hard {pushed}'"
    build = jenkins(
        f"{QUICK} {{ checkout scm; {push} }}", repository, agents=TWO_AGENTS, spread=True
    )
    assert (build.result, build.agents_of("cell")) == ("SUCCESS", ["two"])
    assert f"checking out {planned[:12]}" in build.console


@pytest.mark.slow
def test_only_cells_that_test_take_a_gpu_agent(jenkins, repository):
    agents = {"cpu": ["rocm"], "navi": ["rocm", "gfx1100"], "instinct": ["rocm", "gfx90a"]}
    build = jenkins(example("Jenkinsfile.declarative"), repository, agents=agents)
    assert build.labels == ["rocm"] * 4 + ["rocm && gfx90a", "rocm"]
    assert build.agents_of("cell")[1] == "instinct"
    assert build.description.startswith("1 passed\n")
    assert build.artifact("smoke/report.html").exists()
    assert build.artifact("test/report.html").exists()


@pytest.mark.slow
def test_the_files_of_init_run_with_a_checkout_of_ones_own(jenkins, tmp_path):
    repository = Repository.create(tmp_path / "repo")
    rocm_ci("init", repository.folder, "--gpu-targets=gfx90a")
    repository.commit()
    jenkinsfile = (repository.folder / "Jenkinsfile").read_text().rstrip()
    build = jenkins(jenkinsfile + " { echo 'my own'; checkout scm }", repository)
    assert (build.result, build.console.count("my own\n")) == ("SUCCESS", 2)


@pytest.mark.slow
def test_a_misspelt_parameter_stops_the_build_with_the_right_spelling(jenkins, repository):
    build = jenkins("rocmMatrix(gpuTarget: 'gfx90a')", repository)
    assert (build.result, build.agents_of("cell")) == ("FAILURE", [])
    assert "Did you mean 'gpuTargets'?" in build.console


@pytest.mark.slow
def test_the_harness_notices_a_variable_that_jenkins_could_not_save(jenkins):
    with pytest.raises(AssertionError, match="at echo, match is not serializable"):
        jenkins("node('') { def match = 'a' =~ /a/; echo 'pause' }")


@pytest.mark.parametrize(
    ("tool", "words"),
    [
        ("rocm-build-doctor==0.1.0", "must be a URL or a path"),
        ("git+ssh://git@git.example.com/tool.git", "names no version"),
    ],
)
def test_a_tool_that_is_not_pinned_to_a_source_is_refused(tmp_path, tool, words):
    variables = {
        "ROCM_STEP_TOOL": tool,
        "ROCM_STEP_HOME": tmp_path,
        "ROCM_STEP_PYTHON": sys.executable,
    }
    script = LIBRARY / "resources" / "rocm" / "action.sh"
    done = subprocess.run(["/bin/sh", script], env=variables, capture_output=True, text=True)
    assert (done.returncode, words in done.stderr, [*tmp_path.iterdir()]) == (2, True, [])


@pytest.mark.parametrize(("step", "module"), [("Matrix", parameters), ("Doctor", doctor_step)])
def test_help_and_manual_name_every_parameter(step, module):
    help_text = (LIBRARY / "vars" / f"rocm{step}.txt").read_text()
    manual = (ROOT / "docs" / "jenkins.md").read_text()
    assert [
        name for name in module.PARAMETERS if not re.search(rf"(  |, ){name}\b", help_text)
    ] == []
    assert [name for name in module.PARAMETERS if f"`{name}`" not in manual] == []
