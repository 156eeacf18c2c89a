"""Selecting cells through nox. `nox -s floors` repeats these on the oldest nox that we support."""

import pytest

from tests.support.commands import ROOT, run_module


@pytest.fixture
def nox(tmp_path):
    return lambda *words: run_module("nox", "-f", ROOT / "noxfile.py", *words, cwd=tmp_path)


@pytest.mark.parametrize(
    "choice", [("-k", "miopen and sles_15_7"), ("-t", "sles-15.7", "-k", "miopen")]
)
def test_tags_and_keywords_select_one_environment(nox, choice):
    selected = [item["session"] for item in nox("--list", "--json", *choice).json]
    assert selected == [f"miopen(sles-15.7/{gpu})" for gpu in ("gfx90a", "gfx942", "gfx1100")]


def test_a_keyword_that_nox_would_read_as_a_subtraction_is_refused(nox):
    ran = nox("--list", "-k", "miopen and sles-15.7")
    assert (ran.code, ran.out, "Write sles_15_7" in ran.err) == (1, "", True)
