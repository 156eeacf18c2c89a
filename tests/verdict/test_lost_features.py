"""A cell that passes by leaving out what its base builds."""

import re
from pathlib import Path

import pytest

from ci.cli import main
from tests.support.cells import log_of, write
from tests.support.history import Repository
from tests.support.plain import LIBRARY


def feature(option, package):
    return f'option({option} "" ON)\nif({option})\n  find_package({package} REQUIRED)\nendif()\n'


AT_THE_BASE = LIBRARY + feature("USE_FAST", "Fast") + feature("USE_RARE", "Rare")


@pytest.fixture
def judged(plain):
    """The environment has the package Fast, and lacks Rare."""
    write(plain.prefix, {"FastConfig.cmake": ""})
    repository = Repository(write(plain.source, {"lib/CMakeLists.txt": AT_THE_BASE}))
    repository.git("init", "-q", "-b", "main")
    repository.commit()
    repository.git("checkout", "-q", "-b", "patch")

    def run(lists, *flags):
        repository.commit({"lib/CMakeLists.txt": lists})
        return plain.cell("--base=main", f"-DCMAKE_PREFIX_PATH={plain.prefix}", *flags)

    return run


def test_a_misspelt_package_is_the_failure_of_the_change(plain, judged, capsys):
    cell = judged(AT_THE_BASE.replace("(Fast ", "(Fsat "), "--fail-on=new")
    assert (plain.code, cell["status"], cell["verdict"]) == (1, "failed", "new")
    (lost,) = (found for found in cell["findings"] if found["severity"] == "error")
    assert all(word in lost["summary"] for word in ("USE_FAST", "Fsat"))
    assert lost["evidence"][0]["file"] == "lib/CMakeLists.txt"
    # The cache is shared, so it may hold the bases of other tests too.
    (out,) = re.findall(r"on the merge base \w+, in (.+)", capsys.readouterr().err)
    of_the_base = Path(out, "logs", Path(cell["log"]).name)
    assert "Building C object" not in log_of({"log": of_the_base})


@pytest.mark.slow
def test_what_the_base_lacks_too_or_never_had_is_not_lost(plain, judged):
    cell = judged(AT_THE_BASE.replace("(Rare ", "(Rarer ") + feature("USE_NEW", "New"))
    assert (plain.code, cell["verdict"]) == (0, "unchanged")
    assert set(cell["disabled"]) == {"Rarer", "New"}


@pytest.mark.slow
def test_a_change_cannot_have_its_cell_skipped(plain, judged):
    config = plain.folder / "rocm-ci.toml"
    config.write_text(config.read_text() + '[variant.default]\nrequires = ["USE_RARE"]\n')
    cell = judged(LIBRARY, "--fail-on=new")
    assert (plain.code, cell["verdict"]) == (1, "new")


@pytest.mark.slow
def test_compare_sees_a_lost_feature(plain, judged, tmp_path):
    for name, lists in {"old": AT_THE_BASE, "new": AT_THE_BASE.replace("(Fast ", "(Fsat ")}.items():
        write(plain.source, {"lib/CMakeLists.txt": lists})
        plain.cell(f"-DCMAKE_PREFIX_PATH={plain.prefix}", status="passed")
        (plain.out / "results.json").rename(tmp_path / name)
    assert main(["compare", str(tmp_path / "old"), str(tmp_path / "new")]) == 1
