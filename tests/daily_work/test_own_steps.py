"""[step.NAME] in rocm-ci.toml."""

import json
import shutil

import pytest

from ci.cli import main
from tests.support.cells import commit_all, error_ids, git, log_of
from tests.support.outcomes import first_error

_NO_TABS = """
[step.format]
after = "environment"
run = ["sed -i 's/\\t/ /' *.c", "git diff --exit-code"]
"""
_TAB = "int\t{}(void) {{ return 0; }}\n"


def statuses(cell):
    return {step["name"]: step["status"] for step in cell["steps"]}


def test_a_step_sees_the_build_and_its_files_are_kept(project):
    project.configure("""
        [step.sizes]
        run = 'mkdir logs; ls "$BUILD_DIR" > logs/$GPU_TARGETS.txt; ln -s /etc/passwd logs/link'
        keep = ["logs", "*.absent"]
    """)
    assert statuses(project.cell(status="passed")) == {}
    cell = project.cell("--step=sizes", status="passed")
    (kept,) = cell["steps"][0]["files"]
    assert kept == "artifacts/cmake_debian-13_gfx90a/steps/sizes/logs/gfx90a.txt"
    assert "libcore.a" in (project.out / kept).read_text()
    assert "left no file *.absent" in " ".join(cell["warnings"])
    project.cell("--depth=full", "--step=none", status="passed")
    assert not (project.out / kept).exists()


def test_a_formatter_changes_neither_the_checkout_nor_the_build(project):
    project.configure(_NO_TABS)
    project.branch()
    project.edit({"extra.c": "int extra(void) { return 1; }\n"})
    assert statuses(project.cell(status="passed")) == {"format": "passed"}
    project.edit({"core.c": _TAB.format("core")})
    for _ in range(2):
        cell = project.cell(status="failed")
        assert (cell["stage"], error_ids(cell)) == ("step format", ["step.failed"])
    assert "verify" in cell["stage_seconds"]
    assert "\t" in (project.source / "core.c").read_text()
    for report in ("summary.md", "report.html", "junit.xml"):
        assert "the step format exited with 1" in project.report(report)


@pytest.mark.slow
def test_a_step_is_compared_with_the_base(project):
    def verdict(files):
        project.edit(files)
        return project.cell(project.base, "--fail-on=new", status="failed")["verdict"]

    project.configure(_NO_TABS, {"core.c": _TAB.format("core")})
    project.branch()
    assert verdict({"README": "text"}) == "pre-existing"
    assert project.code == 0
    assert verdict({"extra.c": _TAB.format("extra")}) == "unknown"
    assert project.code == 1
    assert verdict({"extra.c": "#error new\n"}) == "new"


def test_git_works_in_a_clone_that_borrows_its_objects(project, tmp_path):
    project.configure("[step.history]\nafter = 'environment'\nrun = 'git log --stat'")
    commit_all(project.source)
    git(tmp_path, "clone", "--shared", shutil.move(project.source, tmp_path), project.source)
    assert statuses(project.cell("--depth=configure")) == {"history": "passed"}


def test_a_change_can_neither_add_a_step_nor_drop_one(project):
    project.configure(_NO_TABS)
    project.branch()
    own = "[project.cmake]\nhost-only = true\n[step.mine]\nafter = 'environment'\nrun = 'true'"
    project.edit({"rocm-ci.toml": own, "core.c": _TAB.format("core")})
    cell = project.cell(project.base, status="failed")
    assert (statuses(cell), cell["verdict"]) == ({"format": "failed"}, "new")
    assert statuses(project.cell(project.base, "--trust-config")) == {"mine": "passed"}


def test_a_step_is_diagnosed_and_has_a_time_limit(project):
    project.configure("""
        [step.compile]
        after = "configure"
        run = "echo 'int x = y;' > new.c; cc -c new.c"
        [step.hang]
        after = "configure"
        run = "printf waiting; sleep 600"
        timeout = "0.2s"
    """)
    cell = project.cell("--depth=configure", status="failed")
    assert error_ids(cell) == ["code.error", "step.failed", "step.failed"]
    assert "did not end within" in cell["findings"][-1]["summary"]
    assert (cell["retries"], cell["steps"][1]["output"]) == ([], "waiting\n")


def test_a_step_that_needs_a_gpu_waits_for_one(project, no_gpu, request, capsys):
    project.configure('[step.profile]\nafter = "configure"\nrun = "true"\ngpu = true')
    main(["plan", "--source", str(project.source), "--format=json"])
    assert json.loads(capsys.readouterr().out)["cells"][0]["gpu"]
    cell = project.cell("--depth=configure", status="passed")
    assert statuses(cell) == {"profile": "skipped"}
    assert "no usable gfx90a GPU" in " ".join(cell["warnings"])
    cell = project.cell("--depth=configure", "--require-gpu", status="failed")
    assert first_error(cell)["id"] == "gpu.absent"
    request.getfixturevalue("gpu")
    assert statuses(project.cell("--depth=configure")) == {"profile": "passed"}


def test_a_failed_step_fails_a_cell_whose_tests_are_skipped(project, no_gpu):
    project.configure("[step.no]\nrun = 'false'\n[step.other]\nrun = 'false'\nenvs = 'sles-*'")
    cell = project.cell("--depth=test", status="failed")
    assert statuses(cell) == {"no": "failed"}, log_of(cell)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("[step.a]\nafter = 'build'", "run is missing"),
        ("[step.a]\ncommand = 'true'", "unknown key 'command'"),
        ("[step.a]\nrun = 'true'\nafter = 'biuld'", "Did you mean 'build'?"),
        ("[step.a]\nrun = 'true'\ntimeout = 30", "not a time with a unit"),
        ("[step.a]\nrun = 'true'\nkeep = '../*'", "is not a pattern below"),
        ("[step.'../a']\nrun = 'true'", "a step's name holds only"),
        ("[step.format]\nrun = 'true'\n[run]\nstep = 'fromat'", "Did you mean 'format'?"),
    ],
)
def test_a_bad_step_is_refused(project, refusal, table, message):
    project.configure(table)
    assert message in refusal()
