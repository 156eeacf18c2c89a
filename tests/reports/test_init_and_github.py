import re
import shutil
import subprocess

import pytest

from tests.support.commands import ROOT, rocm_ci
from tests.support.history import HEALTHY, Repository


def planned(folder):
    return [item["id"] for item in rocm_ci("plan", "--format=json", cwd=folder).json["cells"]]


def test_init_describes_the_checkout_that_it_is_run_in(tmp_path):
    Repository(tmp_path).write(HEALTHY)
    assert rocm_ci("init", "--env=Debian-13", "--gpu-targets=gfx90a:xnack+", cwd=tmp_path).code == 0
    assert planned(tmp_path) == ["cmake/debian-13/gfx90a:xnack+"]


def test_init_in_an_empty_folder_starts_with_the_canary(tmp_path):
    assert rocm_ci("init", tmp_path).code == 0
    assert {name.partition("/")[0] for name in planned(tmp_path)} == {"canary"}


def test_init_pins_a_ref_that_exists_and_spells_keys_as_the_docs_do(tmp_path):
    assert rocm_ci("init", tmp_path).code == 0
    library = re.search(r"@Library\('(.*)'\)", (tmp_path / "Jenkinsfile").read_text())[1]
    if (ROOT / ".git").exists():
        assert library == f"rocm-build-doctor@{Repository(ROOT).git('rev-parse', 'HEAD')}"
    keys = re.findall(r"([a-z_-]+) = ", (tmp_path / "rocm-ci.toml").read_text())
    documented = (ROOT / "docs/configuration.md").read_text()
    assert [key for key in keys if f"`{key}`" not in documented] == []


def test_init_pins_the_library_to_the_ref_of_the_tool(tmp_path):
    rocm_ci("init", tmp_path, "--tool=git+ssh://git@git.example.com/doctor.git@release/1")
    assert "@Library('rocm-build-doctor@release/1') _" in (tmp_path / "Jenkinsfile").read_text()


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "Jenkinsfile").write_text("ours")
    first, second = rocm_ci("init", tmp_path), rocm_ci("init", tmp_path)
    assert (first.code, second.code) == (0, 2)
    assert "rocmMatrix(" in first.err
    assert (tmp_path / "Jenkinsfile").read_text() == "ours"


def test_init_writes_nothing_after_a_typo(tmp_path):
    ran = rocm_ci("init", tmp_path, "--env=debain-13")
    assert (ran.code, "debian-13" in ran.err, [*tmp_path.iterdir()]) == (2, True, [])


def test_the_github_matrix_is_one_line_with_a_job_for_each_cell():
    flags = ("--project=canary", "--gpu-targets=gfx90a:xnack+,gfx90a:xnack-", "--depth=test")
    ran = rocm_ci("plan", *flags, "--format=github")
    jobs = ran.json["include"]
    assert ran.out.count("\n") == 1
    assert [job["target"] for job in jobs] == ["gfx90a:xnack+", "gfx90a:xnack-"]
    assert [(job["gpu"], job["gpu_name"]) for job in jobs] == [(True, "gfx90a")] * 2
    assert len({job["slug"] for job in jobs if not set(job["slug"]) & set('":<>|*?\\/')}) == 2


def test_a_matrix_beyond_the_limit_of_github_is_refused(tmp_path):
    names = [f"v{number}" for number in range(129)]
    (tmp_path / "rocm-ci.toml").write_text("".join(f"[variant.{name}]\n" for name in names))
    flags = ("--project=canary", f"--variant={','.join(names)}", "--format=github")
    ran = rocm_ci("plan", *flags, "--gpu-targets=gfx90a,gfx1100", cwd=tmp_path)
    assert (ran.code, "258 cells" in ran.err) == (2, True)


def test_the_example_workflow_needs_nothing_that_a_fork_is_denied_and_no_gpu_is_a_failure():
    workflow = (ROOT / "examples" / "github-workflow.yml").read_text()
    assert not re.search(r"\b(vars|secrets)\.", workflow)
    commands = dict(re.findall(r"rocm-ci (plan|run) (.*\n.*)", workflow))
    assert all("--base" in words and "--trust-config" in words for words in commands.values())
    assert "--require-gpu" in commands["run"]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint (conda-forge)")
def test_actionlint_accepts_the_example_workflow():
    subprocess.run(["actionlint", ROOT / "examples" / "github-workflow.yml"], check=True)
