from xml.etree import ElementTree

import pytest

from tests.support.commands import rocm_ci
from tests.support.results import cell, compile_error, download_error, load, save

BROKEN = compile_error("/src/a.cpp", 3, "no member named 'x'")


@pytest.fixture
def report(tmp_path):
    return lambda *words: rocm_ci("report", *words, "--out", tmp_path / "out")


def test_results_and_logs_of_two_machines_are_merged(tmp_path, report):
    one = save(tmp_path / "one", cell(log="/far/away/cell.log"), logs={"cell.log": "all is well"})
    failed = cell("failed", BROKEN, target="gfx942", log="/x/cell.log", reproduce="rocm-ci run -j1")
    two = save(tmp_path / "two", failed, logs={"cell.log": "the last words"})

    ran = report(one, two / "results.json")

    assert ran.code == 1
    assert ran.out.endswith("1 passed, 1 failed\n")
    out = tmp_path / "out"
    logs = [(out / item["log"]).read_text() for item in load(out)]
    assert logs == ["all is well", "the last words"]
    for name in ("report.html", "summary.md", "junit.xml"):
        text = (out / name).read_text()
        assert all(part in text for part in ("code.error", "a.cpp:3:5", "Mend it", "run -j1")), name
    assert "the last words" in (out / "report.html").read_text()


def test_a_folder_of_downloads_is_searched_and_an_earlier_merge_is_not(tmp_path, report):
    save(tmp_path / "a" / "deep", cell("failed", BROKEN))
    assert report(tmp_path).code == 1
    save(tmp_path / "a" / "deep", cell())
    assert report(tmp_path).code == 0


def test_a_results_folder_can_be_reported_in_place(tmp_path, report):
    save(tmp_path / "out", cell(log="a.log"), logs={"a.log": "kept"})
    assert report(tmp_path / "out").code == 0
    assert (tmp_path / "out" / "logs" / "a.log").read_text() == "kept"


@pytest.mark.parametrize("order", [1, -1])
def test_a_retry_supersedes_an_infrastructure_failure_and_is_reported(tmp_path, report, order):
    attempts = [
        save(tmp_path / "1", cell("failed", download_error())),
        save(tmp_path / "2", cell()),
    ]
    ran = report(*attempts[::order])
    assert ran.code == 0
    assert "Retried after: network.download" in ran.out


@pytest.mark.parametrize("order", [1, -1])
def test_a_pass_never_hides_a_failure(tmp_path, report, order):
    attempts = [save(tmp_path / "1", cell("failed", BROKEN)), save(tmp_path / "2", cell())]
    assert report(*attempts[::order]).code == 1


@pytest.mark.parametrize("format", ["json", "github"])
def test_a_planned_cell_that_never_reported_is_no_pass(tmp_path, report, format):
    flags = ("--project=cmake", "--env=debian-13", "--gpu-targets=gfx90a,gfx942")
    (tmp_path / "plan.json").write_text(rocm_ci("plan", *flags, f"--format={format}").out)
    folders = save(tmp_path / "one", cell()), tmp_path / "never-came"

    ran = report(*folders, "--plan", tmp_path / "plan.json", "--fail-on=new", "--format=json")

    assert ran.code == 3
    assert [item["status"] for item in ran.json["cells"]] == ["passed", "failed"]
    assert ran.json["cells"][1]["findings"][0]["id"] == "ci.agent-lost"


@pytest.mark.parametrize(
    ("other", "any_code", "new_code"),
    [
        (cell("skipped", reason="no GPU"), 0, 0),
        (cell("skipped"), 1, 1),
        (cell("blocked"), 1, 1),
        (cell("interrupted"), 3, 3),
        (cell("failed", download_error()), 3, 3),
        (cell("failed", BROKEN, verdict="pre-existing"), 1, 0),
        (cell("failed", BROKEN, verdict="unknown"), 1, 1),
    ],
)
def test_exit_codes(tmp_path, report, other, any_code, new_code):
    folder = save(tmp_path / "in", cell(target="gfx942"), other)
    assert (report(folder).code, report(folder, "--fail-on=new").code) == (any_code, new_code)


def test_junit_counts_cells_and_tests(tmp_path, report):
    tests = [{"name": status, "status": status} for status in ("passed", "failed", "skipped")]
    judged = [{"what": "test failed", "verdict": "pre-existing"}]
    cells = [
        cell("failed", tests=tests, judgements=judged),
        cell("skipped", target="gfx942", reason="no GPU"),
        cell("failed", download_error(), target="gfx1100"),
    ]
    report(save(tmp_path / "in", *cells))
    suite = ElementTree.parse(tmp_path / "out" / "junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == [*"6212"]
    assert (
        suite.find("testcase[@name='failed']/failure").get("message").startswith("[pre-existing]")
    )


def test_a_green_cell_shows_what_it_left_out(tmp_path, report):
    report(save(tmp_path / "in", cell(disabled={"MLIR": "not installed"})))
    for name in ("report.html", "summary.md", "junit.xml"):
        assert "Switched off: MLIR (not installed)" in (tmp_path / "out" / name).read_text()


def test_the_summary_of_a_huge_matrix_fits_a_github_comment_and_keeps_the_failure(tmp_path, report):
    many = [cell(id=f"cmake/e{n}/gfx90a", env=f"e{n}", reason="r" * 40) for n in range(2000)]
    report(save(tmp_path / "many", *many, cell("failed", BROKEN)))
    summary = (tmp_path / "out" / "summary.md").read_text()
    assert len(summary) < 65_536
    assert all(part in summary for part in ("2000 passed", "a.cpp:3:5", "shortened to fit"))
