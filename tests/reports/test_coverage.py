"""Every report says what a pass covers, and what was built."""

import json

import pytest

from tests.support.commands import rocm_ci
from tests.support.results import cell, error, save

COUNTS = {"sources": 7017, "compiled": 4, "affected": 0, "unchecked": 0}
ORIGIN = {
    "commit": "a" * 40,
    "dirty": True,
    "base_commit": "b" * 40,
    "versions": {"compiler": "clang 21", "hip": "64", "cmake": "41"},
    "started_at": "20261229",
}


def reports(tmp_path, *cells):
    ran = rocm_ci("report", save(tmp_path / "in", *cells), "--out", tmp_path / "out")
    assert ran.code == 0
    files = (tmp_path / "out" / name for name in ("summary.md", "report.html", "junit.xml"))
    return [" ".join(ran.out.split()), *(file.read_text() for file in files)]


def test_a_pass_shows_its_coverage_warnings_and_origin(tmp_path):
    warning = error("rocm.too-new", "the compiler is newer", severity="warning")
    notes = {"disabled": {"rocMLIR": "absent"}, "warnings": ["Runs on the host"]}
    result = cell("passed", warning, coverage=COUNTS, carried_over=True, **notes, **ORIGIN)
    for text in reports(tmp_path, result):
        assert "passed: 4 of 7,017 sources, carried over" in text
        assert all(part in text for part in ("rocMLIR", "Runs on the host", "compiler is newer"))
        assert f"{'a' * 12} with uncommitted edits, base {'b' * 12}" in text
        assert "clang 21, HIP 64, CMake 41, 20261229" in text
        assert "partly" not in text


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"coverage": {**COUNTS, "affected": 9, "unchecked": 5}}, "5 not checked"),
        ({"coverage": {**COUNTS, "gaps": ["The link was not run"]}}, "The link was not run"),
        ({"uncompiled_changes": ["garbage"]}, "not compiled: garbage"),
    ],
)
def test_a_partly_checked_change_is_marked_everywhere(tmp_path, fields, words):
    for text in reports(tmp_path, cell(**fields)):
        assert "partly checked" in text
        assert words in text
    strict = rocm_ci("report", tmp_path / "in", "--out", tmp_path / "out", "--require-coverage")
    assert strict.code == 1


def test_a_run_of_skipped_cells_says_that_nothing_was_built(tmp_path):
    for text in reports(tmp_path, cell("skipped", reason="no such option", stage="doctor"))[:3]:
        assert "nothing was built" in text


@pytest.mark.parametrize("field", ["commit", "depth"])
def test_mixed_results_are_not_merged(tmp_path, field):
    one = save(tmp_path / "one", cell(**{field: "smoke"}))
    two = save(tmp_path / "two", cell(target="gfx942", **{field: "full"}))
    ran = rocm_ci("report", one, two, "--out", tmp_path / "out")
    assert (ran.code, f"different {field}s" in ran.err) == (2, True)


def test_a_result_of_a_lesser_depth_does_not_meet_the_plan(tmp_path):
    plan = rocm_ci("plan", "--cell=canary/debian-13/gfx90a", "--depth=full", "--format=json").json
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    results = save(tmp_path / "in", cell(id=plan["cells"][0]["id"], depth="configure"))
    ran = rocm_ci("report", results, "--plan", tmp_path / "plan.json", "--out", tmp_path / "out")
    assert (ran.code, "the plan says full" in ran.err) == (2, True)
