"""Selecting cells through nox. `nox -s floors` repeats these on the oldest nox that we support."""

import pytest

from tests.support.cells import commit_all, write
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


@pytest.fixture
def own_nox(plain):
    """A checkout with a noxfile of its own, and two cells."""
    matrix = '[matrix]\nprojects = "cmake"\ngpu-targets = "gfx90a,gfx1100"\n'
    noxfile = "from ci.sessions import register_matrix\nregister_matrix()\n"
    config = f"{matrix}[project.cmake]\nhost-only = true\n"
    write(plain.source, {"noxfile.py": noxfile, "rocm-ci.toml": config})
    where = (
        "--source=.",
        f"--out={plain.out}",
        "--mount",
        plain.prefix,
        f"-DVENDOR={plain.prefix}",
    )
    return lambda *flags: run_module("nox", "-s", "cmake", "--", *where, *flags, cwd=plain.source)


def test_the_selected_sessions_are_one_run(own_nox, plain):
    """This is what fails if nox changes its private `session._runner.manifest`."""
    ran = own_nox("--variant=debug", "--timeout=0.001s", "--retries=0")
    assert (ran.code, ran.out.count("2 failed"), ran.err.count("aborted: ci.timeout")) == (1, 1, 2)
    assert [cell["id"] for cell in plain.cells] == [
        f"cmake/debian-13/{gpu}/debug" for gpu in ("gfx90a", "gfx1100")
    ]


def test_a_session_cannot_use_an_environment_that_only_the_change_defines(own_nox, plain):
    base = commit_all(plain.source)
    own = '[matrix]\nprojects = "cmake"\nenvs = "mine"\n[env.mine]\nextends = "host"\n'
    write(plain.source, {"rocm-ci.toml": own})
    ran = own_nox(f"--base={base}")
    assert (ran.code, "unknown environment 'mine'" in ran.err) == (1, True), ran.err


def test_a_cell_among_the_flags_is_refused(own_nox):
    ran = own_nox("--cell=cmake/debian-13/gfx908")
    assert (ran.code, "--cell works only with rocm-ci run" in ran.err) == (1, True)


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "code"), [((), 0), (("--require-coverage",), 1)])
def test_a_partly_checked_change_is_a_warning_or_a_failure(own_nox, plain, flags, code):
    base = commit_all(plain.source)
    write(plain.source, {"lib/second/value.inl": "#define ONE 2\n"})
    ran = own_nox(f"--base={base}", "--depth=configure", "--gpu-targets=gfx90a", *flags)
    assert (ran.code, "the change is only partly checked" in ran.err) == (code, True), ran.err


@pytest.mark.slow
def test_named_targets_tests_and_steps_follow_the_two_dashes(own_nox, plain):
    with (plain.source / "rocm-ci.toml").open("a") as config:
        config.write('[step.look]\nrun = "test -x $BUILD_DIR/lib/plain"\n')
    ran = own_nox("--gpu-targets=gfx90a", "--build-target=plain", "--step=look")
    (cell,) = plain.cells
    assert (ran.code, cell["depth"], cell["steps"][0]["status"]) == (0, "full", "passed")
    assert "--tests needs --depth test" in own_nox("--tests=one", "--depth=syntax").err
