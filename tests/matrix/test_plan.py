import codecs
import json
import re
import shlex

import pytest

from ci.cli import main, run_flags
from ci.matrix.cell import parse_cell
from ci.matrix.config import Config
from tests.support.standins import make_standin

CONFIG = """\
version = 1

[matrix]
projects = ["ck", "miopen"]
envs = ["sles-15.7", "ubuntu-24.04"]
gpu-targets = ["gfx90a", "gfx1100"]
exclude = [{ projects = "ck", envs = "ubuntu-*" }]

[run]
timeout = "1h30m"

[project.miopen]
gpu-targets = ["gfx942"]
"""
CONFIG_CELLS = [
    *("ck/sles-15.7/gfx90a", "ck/sles-15.7/gfx1100"),
    *("miopen/sles-15.7/gfx942", "miopen/ubuntu-24.04/gfx942"),
]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def plan(capsys):
    def run(*flags):
        code = main(["plan", "--format", "json", *map(str, flags)])
        out, err = capsys.readouterr()
        assert code == 0, err
        return json.loads(out)

    return run


@pytest.fixture
def ids(plan):
    return lambda *flags: [cell["id"] for cell in plan(*flags)["cells"]]


@pytest.fixture
def refusal(capsys):
    def run(*words):
        assert main(list(map(str, words))) == 2
        return capsys.readouterr().err

    return run


def test_the_default_matrix_covers_three_distro_families(plan):
    listed = plan()
    assert listed["schema"] == 1
    for project in ("miopen", "ck"):
        envs = {cell["env"] for cell in listed["cells"] if cell["project"] == project}
        assert {"sles-15.7", "almalinux-9", "ubuntu-24.04"} <= envs


def test_a_ref_does_not_change_which_project_a_checkout_is(ids, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("project(plain CXX)\n")
    expected = ["cmake/debian-13/gfx90a", "cmake/debian-13/gfx1100"]
    assert ids("--source", tmp_path, "--ref=main") == ids("--source", tmp_path) == expected


def test_the_canary_defaults_to_the_embedded_environment(ids):
    assert ids("--project", "canary") == ["canary/debian-13/gfx90a", "canary/debian-13/gfx1100"]


@pytest.mark.parametrize("typed", ["gfx90a,gfx942", " GFX90A ; gfx942;", "gfx90a MI300X gfx90a"])
def test_lists_are_read_as_typed(ids, typed):
    cells = ids("--project", " Canary", "--env", "HOST,", "--gpu-targets", typed)
    assert cells == ["canary/host/gfx90a", "canary/host/gfx942"]


def test_a_plus_joins_targets_into_one_cell(plan):
    (cell,) = plan("--project=canary", "--gpu-targets=gfx90a:xnack++gfx1100")["cells"]
    targets = tuple(map(str, parse_cell(cell["id"], Config()).targets))
    assert targets == ("gfx90a:xnack+", "gfx1100")


def test_slugs_are_unique_and_safe(plan):
    targets = "gfx90a,gfx90a:xnack+,gfx90a:xnack-,gfx90a+gfx908"
    cells = plan("--gpu-targets", targets, "--variant", "default,debug,debug+static")["cells"]
    slugs = {cell["slug"] for cell in cells}
    assert len(slugs) == len(cells)
    assert all(re.fullmatch(r"[\w.-]+", slug) for slug in slugs)


def test_cells_state_their_needs(plan):
    (smoke,) = plan("--cell", "ck/host/gfx90a")["cells"]
    (test,) = plan("--cell", "ck/host/gfx90a", "--depth", "test")["cells"]
    assert (smoke["gpu"], test["gpu"]) == (False, True)
    assert smoke["cores"] < test["cores"]
    assert test["memory_mb"] >= 2000 * test["cores"]


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        ("ck/host/gfx1100/asan", "needs XNACK"),
        ("ck/host/gfx1250/asan", "needs xnack+"),
        ("ck/host/gfx90a/nogpu", "only for miopen"),
        ("ck/host/gfx1100/codegen", "only for gfx9"),
        ("ck/host/gfx906", "no longer supports"),
        ("ck/sles-16.0@6.2/gfx90a", "AMD does not support"),
        ("ck/debian-13@7.2/gfx90a", "has ROCm 5.7"),
    ],
)
def test_impossible_cells_are_dropped_with_the_reason(plan, cell, reason):
    listed = plan("--cell", cell)
    assert listed["cells"] == []
    assert reason in listed["dropped"][0]["reason"]


def test_a_run_with_no_possible_cell_is_not_green(refusal):
    assert "no cell is left" in refusal("run", "--cell", "ck/host/gfx90a/nogpu")


def test_an_old_checkout_keeps_the_targets_that_it_supports(ids, tmp_path):
    source = make_standin("ck-old", tmp_path / "ck")
    (source / "CHANGELOG.md").write_text("## CK for ROCm 6.0.0\n")
    assert ids("--source", source, "--env=host", "--gpu-targets=gfx940") == ["ck/host/gfx940"]


def test_the_sanitizer_builds_for_xnack(ids):
    assert ids("--cell", "miopen/host/gfx90a/asan") == ["miopen/host/gfx90a:xnack+/asan"]


def test_the_rocm_version_is_an_axis(ids):
    cells = ids("--project=ck", "--env=rhel-9", "--gpu-targets=gfx90a", "--rocm-version=6.4,7.2")
    assert cells == ["ck/rhel-9@6.4/gfx90a", "ck/rhel-9@7.2/gfx90a"]


@pytest.mark.parametrize(("kind", "projects"), [("monorepo", {"miopen", "ck"}), ("ck-old", {"ck"})])
def test_the_source_decides_the_projects(plan, tmp_path, kind, projects):
    cells = plan("--source", make_standin(kind, tmp_path / kind))["cells"]
    assert {cell["project"] for cell in cells} == projects


def test_the_command_of_a_cell_gives_the_same_cell_and_settings(tmp_path):
    def parse(words):
        request = run_flags.parse_request(words[1:])
        settings = request.settings()
        return request.plan(settings).cells, settings

    (tmp_path / "rocm-ci.toml").write_text(CONFIG)
    flags = f"""run --project ck --env rhel-9 --rocm-version 7.2 --variant asan+debug --strict
        --source {tmp_path} --depth full -j 3 --memory 1.5g --timeout 90s --retries 0
        --engine Podman --mount {tmp_path} -D 'A=$(b) c;d'"""
    (cell,), settings = parse(shlex.split(flags))
    again, same = parse(settings.command_for(cell)[1:])
    assert again == (cell,)
    assert {**vars(same), "config": None} == {**vars(settings), "config": None}


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--project miopn", "Did you mean 'miopen'"),
        ("--env sles15.7", "Did you mean 'sles-15.7'"),
        ("--variant debug+statik", "Did you mean 'static'"),
        ("--gpu-targets gfx90aa", "gfx90a"),
        ("--gpu-targets ,", "--gpu-targets is empty"),
        ("--depth smok", "Did you mean 'smoke'"),
        ("--rocm-version latest", "not a ROCm version"),
        ("--cell canary", "not a cell id"),
        ("--memory 64", "--memory"),
        ("--timeout 0s", "--timeout"),
        ("--retries 99", "from 0 to"),
        ("-j 0", "--jobs"),
        ("-D GPU_TARGETS=gfx90a", "Use --gpu-targets"),
        ("--source nowhere", "no such folder"),
        ("--config nowhere.toml", "nowhere.toml"),
        ("--project cmake", "needs --source"),
        ("--project canary --base main", "--base needs --source"),
        ("--project canary --failed", "results.json"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_written(refusal, tmp_path, flags, said):
    assert said in refusal("run", *flags.split())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "saved",
    [
        CONFIG.encode(),
        codecs.BOM_UTF8 + CONFIG.replace("\n", "\r\n").encode(),
        CONFIG.encode("utf-16"),
        CONFIG.upper().encode(),
        CONFIG.replace("gpu-targets", "gpu_targets").replace('", "', " ; ").encode(),
        CONFIG.replace('["gfx90a", "gfx1100"]', '" gfx90a,gfx1100 "').encode(),
    ],
)
def test_the_file_is_read_as_people_save_it(ids, tmp_path, saved):
    (tmp_path / "rocm-ci.toml").write_bytes(saved)
    assert ids() == CONFIG_CELLS


def test_flags_override_the_file(ids, tmp_path):
    (tmp_path / "rocm-ci.toml").write_text(CONFIG)
    assert ids("--env=host", "--gpu-targets=gfx908") == ["ck/host/gfx908", "miopen/host/gfx908"]


def test_include_keeps_only_the_cells_that_fit(ids, tmp_path):
    rules = 'include = [{ gpu-targets = "gfx11*" }, { envs = ["ubuntu-24.04"] }]\nexclude'
    (tmp_path / "rocm-ci.toml").write_text(CONFIG.replace("exclude", rules))
    assert ids() == ["ck/sles-15.7/gfx1100", "miopen/ubuntu-24.04/gfx942"]


def test_a_team_adds_variants_and_environments(ids, tmp_path):
    (tmp_path / "rocm-ci.toml").write_text(
        '[variant.Int8]\nprojects = "ck"\ndefines = { DTYPES = "int8" }\n'
        '[env.ours]\nimage = "registry.example.invalid/rocm:7"\n'
    )
    flags = ("--project=ck,miopen", "--env=ours", "--gpu-targets=gfx90a", "--variant=int8")
    assert ids(*flags) == ["ck/ours/gfx90a/int8"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "it is empty"),
        ("version = 2", "reads 1 to 1"),
        ("[matrix", "not valid TOML"),
        ("[matrics]", "Did you mean 'matrix'"),
        ('envs = ["host"]', "envs belongs under [matrix]"),
        ('[matrix]\nenv = ["host"]', "Did you mean 'envs'"),
        ('[matrix]\nenvs = ["ubunto-24.04"]', "matrix: envs: unknown environment"),
        ("[matrix]\nenvs = []", "envs is empty"),
        ("[matrix]\nrocm-versions = [7.10]", "rocm_versions must list texts"),
        ('[matrix]\nexclude = [{ envs = "sless-15.7" }]', "exclude[1]: envs: unknown"),
        ('[matrix]\nexclude = [{ envs = "*" }]', "leave no cell"),
        ("[matrix]\nexclude = [{}]", "an empty rule"),
        ('[run]\ndepth = "ful"', "Did you mean 'full'"),
        ("[run]\ntimeout = 90", "run: timeout"),
        ('[run]\nstrict = "maybe"', "true or false"),
        ("[project.miopn]", "Did you mean 'miopen'"),
        ('[defines]\nGPU_TARGETS = "gfx90a"', "GPU_TARGETS would overrule"),
        ('[variant."a/b"]', "must hold no"),
        ('[variant.x]\nprojects = ["cq"]', "unknown project"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(refusal, tmp_path, text, said):
    (tmp_path / "rocm-ci.toml").write_text(text)
    message = refusal("plan")
    assert str(tmp_path / "rocm-ci.toml") in message
    assert said in message
