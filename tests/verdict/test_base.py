"""`rocm-ci run --base` on real builds in a real repository."""

import shlex

import pytest

from ci.matrix.cell import Cell
from ci.matrix.settings import Settings
from ci.matrix.values import Source
from ci.results import CellResult
from ci.run.base_builds import judge
from doctor.core.causes import finding
from doctor.targets.ids import Target
from tests.support.cells import Workshop, write
from tests.support.commands import rocm_ci
from tests.support.history import BROKEN_ONE, HEALTHY, LISTS, Repository
from tests.support.results import load

BUILT_THE_BASE = "on the merge base"


@pytest.fixture
def run(tmp_path):
    def run_in(repository, *flags, out="out"):
        cell = ("--project=cmake", "--env=debian-13", "--gpu-targets=gfx90a")
        where = ("--source", repository.folder, "--out", tmp_path / out)
        ran = rocm_ci("run", *cell, *where, *flags, cwd=repository.folder)
        assert ran.code in (0, 1), ran.err
        (ran.cell,) = load(tmp_path / out)
        return ran

    return run_in


@pytest.fixture
def broken(tmp_path):
    repository = Repository.create(tmp_path / "my repo", HEALTHY | {"one.cpp": BROKEN_ONE})
    repository.branch("patch")
    return repository


def judgements(ran):
    return sorted(item["verdict"] for item in ran.cell["judgements"])


def test_a_project_that_was_broken_before(broken, run):
    broken.commit({"one.cpp": "\n" * 10 + BROKEN_ONE})
    before = broken.state()
    moved = run(broken, "--base=main", "--fail-on=new")
    assert (moved.code, moved.cell["verdict"]) == (0, "pre-existing")
    assert moved.cell["verdict_reason"].endswith("stopped before it linked libtiny.so.")
    assert BUILT_THE_BASE in moved.err
    assert broken.state() == before

    broken.commit({"one.cpp": BROKEN_ONE.replace("uno", "eins")})
    different = run(broken, "--base=main", "--fail-on=new")
    assert (different.code, different.cell["verdict"]) == (1, "new")

    broken.commit({"one.cpp": HEALTHY["one.cpp"]})
    fixed = run(broken, "--base=main")
    assert (fixed.code, fixed.cell["verdict"]) == (0, "fixed")
    assert BUILT_THE_BASE not in different.err + fixed.err


@pytest.mark.slow
def test_broken_by_the_patch_in_a_shallow_clone_of_its_branch(tmp_path, run):
    upstream = Repository.create(tmp_path / "upstream")
    upstream.branch("patch", {"two.cpp": "// harmless\n"})
    clone = upstream.narrow_clone(tmp_path / "clone", "patch")
    green = run(clone, "--base=main")
    assert (green.code, green.cell["verdict"]) == (0, "unchanged")
    assert BUILT_THE_BASE not in green.err

    clone.write({"one.cpp": BROKEN_ONE})
    red = run(clone, "--base=main", "--fail-on=new")
    assert (red.code, red.cell["verdict"]) == (1, "new")


@pytest.mark.slow
def test_a_new_error_beside_an_old_one(broken, run):
    broken.commit({"two.cpp": "int two() { return 22; }\n"})
    harmless = run(broken, "--base=main")
    assert (harmless.code, harmless.cell["verdict"]) == (1, "pre-existing")

    broken.commit({"two.cpp": "int two() { return uno; }\n"})
    same_name = run(broken, "--base=main", "--fail-on=new")
    assert (same_name.code, same_name.cell["verdict"]) == (1, "new")

    broken.commit({"two.cpp": "int two() { return dos; }\n"})
    worse = run(broken, "--base=main", "--fail-on=new")
    assert (worse.code, worse.cell["verdict"]) == (1, "new")
    assert judgements(worse) == ["new", "pre-existing"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "lists",
    [
        LISTS + 'message(FATAL_ERROR "no such option")\n',
        LISTS
        + "add_executable(generator one.cpp)\nadd_custom_target(generate COMMAND generator)\n"
        + "add_dependencies(tiny generate)\n",
    ],
    ids=["at configure", "in a generator"],
)
def test_an_old_failure_can_leave_the_change_untested(tmp_path, run, lists):
    files = HEALTHY | {"CMakeLists.txt": lists, "one.cpp": BROKEN_ONE}
    repository = Repository.create(tmp_path / "repo", files)
    repository.branch("patch", {"two.cpp": "this would not compile\n"})
    ran = run(repository, "--base=main")
    assert ran.cell["verdict"] == "pre-existing"
    assert "The change is untested" in ran.cell["verdict_reason"]


@pytest.mark.slow
def test_the_base_is_built_without_the_options_of_the_change(tmp_path, run):
    files = HEALTHY | {"rocm-ci.toml": "", "one.cpp": "#ifdef BAD\n#error bad\n#endif\n"}
    repository = Repository.create(tmp_path / "repo", files)
    repository.branch("patch", {"rocm-ci.toml": '[defines]\nCMAKE_CXX_FLAGS = "-DBAD"\n'})
    ran = run(repository, "--base=main", "--fail-on=new")
    assert (ran.code, ran.cell["verdict"]) == (1, "new")


@pytest.mark.slow
def test_compare_sees_a_cure_between_two_checkouts(broken, run, tmp_path):
    run(broken, out="before")
    run(Repository.create(tmp_path / "mended"), out="after")
    ran = rocm_ci("compare", tmp_path / "before", tmp_path / "after", "--format=json")
    assert (ran.code, ran.json["cells"][0]["verdict"]) == (0, "fixed")


@pytest.mark.slow
def test_the_base_of_a_passing_cell_is_built_on_request(broken, run):
    broken.commit({"one.cpp": HEALTHY["one.cpp"]})
    assert run(broken, "--base=main").cell["verdict"] == "unchanged"
    cell = run(broken, "--base=main", "--base-cells=all").cell
    assert cell["verdict"] == "fixed"
    assert "--base-cells all" in cell["reproduce"]


def test_a_url_is_reproduced_as_the_url(broken, tmp_path):
    url, cell = broken.folder.as_uri(), "--cell=cmake/debian-13/gfx90a"
    workshop = Workshop(tmp_path / "workshop")
    result = workshop.one(cell, "--source", url, "--ref=patch", "--base=main", "--depth=configure")
    assert shlex.join(["--source", url, "--ref", "patch", "--base", "main"]) in result["reproduce"]


@pytest.mark.parametrize(
    ("project", "verdict"), [("canary", "pre-existing"), ("miopen-client", "unknown")]
)
def test_a_project_of_our_own_is_not_built_twice(broken, capsys, project, verdict):
    cell = Cell(project, "host", (Target("gfx90a"),))
    missing = finding("rocm.not-found", "no HIP")
    head = CellResult(cell.id, project, "host", "gfx90a", "blocked", "doctor", findings=(missing,))
    (result,) = judge([cell], [head], Settings(source=Source(broken.folder), base="main"))
    assert (result.verdict, capsys.readouterr().err) == (verdict, "")


@pytest.mark.slow
def test_a_remembered_base_does_not_outlive_a_change_in_a_mount(tmp_path, run):
    prefix = write(tmp_path / "prefix", {"api.h": "#define OLD 1\n"})
    uses = f'#include "{prefix}/api.h"\nint one() {{ return OLD; }}\n'
    repository = Repository.create(tmp_path / "repo", HEALTHY | {"one.cpp": uses})
    repository.branch("patch", {"two.cpp": "// harmless\n"})
    flags = ("--base=main", "--base-cells=all", "--mount", prefix)
    assert run(repository, *flags).cell["verdict"] == "unchanged"
    write(prefix, {"api.h": "#define NEW 1\n"})
    assert run(repository, *flags).cell["verdict"] == "pre-existing"
