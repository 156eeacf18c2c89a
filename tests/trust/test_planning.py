"""What a change can do to the plan and the settings of its own check."""

import pytest

from ci.cli.run_flags import parse_request
from tests.support.cells import write
from tests.support.commands import rocm_ci
from tests.support.history import LISTS, Repository
from tests.support.standins import make_standin

BASE = """\
[matrix]
envs = "debian-13"
gpu-targets = "gfx90a,gfx1100"
[run]
source = "."
[defines]
OLD = 1
[variant.ours]
defines = { KIND = "old" }
"""
CELLS = ["cmake/debian-13/gfx90a", "cmake/debian-13/gfx1100"]
EVERYTHING = """\
[matrix]
projects = "canary"
envs = "host"
[run]
source = "elsewhere"
depth = "configure"
network = true
mounts = [".."]
out = "../stolen"
engine = "docker"
remote-cache = "http://localhost/cache"
install-missing = true
build-target = "nothing"
exclude-tests = "."
shards = 9
budget = "1s"
[step.own]
run = "true"
[defines]
NEW = 2
[project.cmake]
host-only = true
defines = { OWN = 3 }
[variant.default]
requires = ["NOPE"]
[variant.ours]
defines = { KIND = "new" }
variables = { LD_PRELOAD = "x" }
deps = true
[env.debian-13]
extends = "host"
"""


@pytest.fixture
def settings_of(monkeypatch):
    def read(request, *flags):
        monkeypatch.chdir(request.folder)
        monkeypatch.setenv("ROCM_CI_CACHE", str(request.workshop.cache))
        return parse_request(flags).settings()

    return read


@pytest.mark.parametrize("flags", [[], ["--source=."], ["--config=rocm-ci.toml"]])
def test_only_cmake_options_come_from_the_change(planned, settings_of, flags):
    request = planned({"rocm-ci.toml": BASE})
    honest = settings_of(request, "--base=main", *flags)
    request.commit({"rocm-ci.toml": EVERYTHING, "elsewhere/CMakeLists.txt": LISTS})
    settings = settings_of(request, "--base=main", *flags)

    differ = {key for key, value in vars(settings).items() if value != getattr(honest, key)}
    assert differ <= {"config", "base_config", "warnings"}
    config, old = settings.config, settings.base_config
    assert (config.axes, config.run, config.steps) == (old.axes, old.run, old.steps)
    assert not config.variants["ours"].deps
    assert not config.environments["debian-13"].is_host
    assert not config.project("cmake").host_only
    assert (config.variants["default"].requires, config.variants["ours"].variables) == ((), {})

    assert (config.defines, old.defines) == ({"NEW": "2"}, {"OLD": "1"})
    assert (config.project("cmake").defines, old.project("cmake").defines) == ({"OWN": "3"}, {})
    assert [side.variants["ours"].defines["KIND"] for side in (config, old)] == ["new", "old"]
    (warning,) = settings.warnings
    for key in ("run.depth", "env.debian-13.extends", "matrix.gpu-targets", "ours.variables"):
        assert key in warning
    assert "defines" not in warning


def test_the_plan_is_that_of_the_base_unless_the_change_is_trusted(planned):
    request = planned({"rocm-ci.toml": BASE})
    request.commit({"rocm-ci.toml": BASE.replace(",gfx1100", "")})
    ran = request.plan()
    assert (ran.out.split(), "not applied: matrix.gpu-targets" in ran.err) == (CELLS, True)
    assert request.plan("--trust-config").out.split() == CELLS[:1]
    assert request.command("plan").out.split() == CELLS[:1]
    (request.folder / "rocm-ci.toml").unlink()
    assert request.plan("--config=rocm-ci.toml").out.split() == CELLS


def test_a_file_that_the_change_adds_is_not_applied_but_one_outside_is(planned, tmp_path):
    narrow = '[matrix]\ngpu-targets = "gfx908"\n'
    request = planned({}).commit({"rocm-ci.toml": narrow})
    assert request.plan().out.split() == CELLS
    outside = write(tmp_path, {"team.toml": narrow}) / "team.toml"
    assert request.plan("--config", outside).out.split() == ["cmake/debian-13/gfx908"]


def test_a_change_cannot_drop_a_gpu_or_a_project_by_what_its_tree_says(planned, tmp_path):
    tree = make_standin("ck-old", tmp_path / "ck")
    files = {str(f.relative_to(tree)): f.read_text() for f in tree.rglob("*") if f.is_file()}
    request = planned(files | {"CHANGELOG.md": "## CK for ROCm 6.0.0\n"})
    request.commit({"CHANGELOG.md": "## CK for ROCm 9.0.0\n", "CMakeLists.txt": LISTS})
    assert request.plan("--env=host", "--gpu-targets=gfx940").out.split() == ["ck/host/gfx940"]


@pytest.mark.parametrize(
    "link", ["deps", "rocm-ci-out", "rocm-ci-out/logs", "rocm-ci.toml", "projects/miopen"]
)
def test_a_link_that_the_change_adds_is_not_mounted_or_written_through(planned, tmp_path, link):
    request = planned({"rocm-ci.toml": '[run]\nmounts = ["deps"]\n'})
    home = write(tmp_path / "home", {"private": "version = 1"})
    path = request.folder / link
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(home / "private" if link.endswith(".toml") else home)
    (request.folder / "deps").mkdir(exist_ok=True)
    ran = request.commit({}).command("run", "--base=main")
    assert (ran.code, f"{link} is a symbolic link" in ran.err) == (2, True)
    assert [path.name for path in home.iterdir()] == ["private"]


def test_a_link_that_the_base_has_too_is_followed(planned, tmp_path):
    request = planned({"team/ci.toml": BASE})
    (request.folder / "rocm-ci.toml").symlink_to("team/ci.toml")
    request.repository.git("branch", "-f", "main", request.repository.commit())
    request.commit({"team/ci.toml": BASE.replace(",gfx1100", "")})
    assert request.plan().out.split() == CELLS


def test_git_runs_no_script_of_the_work_tree(planned, tmp_path):
    request, marker = planned({}), tmp_path / "marker"
    script = f"#!/bin/sh\ntouch {marker}\ncat\n"
    names = ("tools/monitor", "tools/filter", "tools/post-index-change")
    request.commit({**dict.fromkeys(names, script), ".gitattributes": "* filter=ours\n"})
    for name in names:
        (request.folder / name).chmod(0o755)
    settings = {"core.fsmonitor": "tools/monitor", "core.hooksPath": "tools"}
    for key, value in {**settings, "filter.ours.clean": "tools/filter"}.items():
        request.repository.git("config", key, value)
    request.repository.write({"one.cpp": "int one() { return 7; }\n"})
    missing = write(tmp_path, {"ci.toml": '[env.gone]\nimage = "localhost/none:1"\n'}) / "ci.toml"
    flags = ("--env=gone", "--engine=bubblewrap", "--retries=0", "--config", missing)
    assert request.command("run", "--base=main", *flags).code == 3  # after git has had its turn
    assert not marker.exists()


def test_a_change_at_a_url_cannot_choose_its_submodules(planned, tmp_path):
    private = Repository.create(tmp_path / "private", {"note": "a-private-note"})
    request = planned({})
    local = {"GIT_ALLOW_PROTOCOL": "file"}
    request.repository.git("-c", "protocol.file.allow=always", "submodule", "add", private.folder)
    request.commit({})
    gone = write(tmp_path, {"ci.toml": '[env.gone]\nimage = "localhost/none:1"\n'}) / "ci.toml"
    flags = ("--source", request.folder.as_uri(), "--ref=patch", "--base=main", "--config", gone)
    flags += ("--cell=cmake/gone/gfx90a", "--engine=bubblewrap", "--retries=0")
    ran = request.workshop.run(*flags, env=local)
    assert (ran.code, "edits .gitmodules" in ran.err) == (2, True)
    assert not list(request.workshop.cache.glob("sources/*/private/note"))
    request.workshop.run(*flags, "--trust-config", env=local)
    assert list(request.workshop.cache.glob("sources/*/private/note"))


def test_every_report_says_that_a_cell_ran_on_the_host(plain, capsys):
    plain.cell("--env=host", "--depth=configure")
    reports = [(plain.out / n).read_text() for n in ("summary.md", "report.html", "junit.xml")]
    for text in (*reports, capsys.readouterr().out):
        assert "on the host, with no sandbox" in text


def test_failed_asks_for_a_secret_that_it_cannot_know(tmp_path):
    write(tmp_path, {"rocm-ci.toml": '[env.gone]\nimage = "localhost/none:1"\n'})
    flags = ("--project=canary", "--env=gone", "--engine=bubblewrap", "--retries=0")
    secret = "-DMY_TOKEN=open sesame"
    assert rocm_ci("run", *flags, secret, "-DPLAIN=1", cwd=tmp_path).code == 3
    assert "sesame" not in (tmp_path / "rocm-ci-out/results.json").read_text()
    ran = rocm_ci("run", "--failed", cwd=tmp_path)
    assert (ran.code, "-D MY_TOKEN again" in ran.err) == (2, True)
    assert rocm_ci("run", "--failed", secret, cwd=tmp_path).code == 3
    assert "-DPLAIN=1" in (tmp_path / "rocm-ci-out/results.json").read_text()
