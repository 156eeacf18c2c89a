"""`rocm-ci env`, and the user's own environments."""

import json
import os
import pty
import re
import select
import subprocess
import sys

import pytest

from envs.build.opening import environment_key
from envs.build.setup_steps import recipe_for
from envs.catalog.definition import environments
from envs.support.table import Table
from tests.support.cells import commit_all, write
from tests.support.commands import ROOT, environment, rocm_ci
from tests.support.engines import dead_port, short_folder
from tests.support.layers import base_root
from tests.support.users import User

PROMISED = """sles-15.7 sles-15.6 sles-16.0 opensuse-leap-15.6 rhel-8 rhel-9 rhel-10 almalinux-8
almalinux-9 ubuntu-22.04 ubuntu-24.04 fedora debian-12 debian-13 debian-sid host sles-15.7-stock
rhel-8-stock"""


@pytest.fixture
def env(tmp_path):
    """With a cache of its own, and engines that fail at once: the machine's own are left alone."""
    (tmp_path / "bin").mkdir()
    for name in ("podman", "docker", "apptainer"):
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\necho 'no {name} today' >&2\nexit 1\n")
        (tmp_path / "bin" / name).chmod(0o755)
    variables = {
        "ROCM_CI_CACHE": tmp_path / "cache",
        "PATH": f"{tmp_path}/bin:{os.environ['PATH']}",
    }

    def run(*words, config=""):
        (tmp_path / "rocm-ci.toml").write_text(f"version = 1\n{config}")
        return rocm_ci("env", *words, env=variables, cwd=tmp_path)

    run.variables = variables
    return run


def own(**tables):
    return environments(Table(tables, "rocm-ci.toml: env"))


def test_list_has_the_shipped_and_the_user_s(env):
    ran = env("list", "--format", "json", config='[env.amd]\nimage = "rocm/dev:7.2"')
    listed = {entry["name"]: entry for entry in ran.json["environments"]}
    assert set(PROMISED.split()) <= listed.keys()
    assert (listed["amd"]["image"], listed["amd"]["built"]) == ("rocm/dev:7.2", [])


def test_the_docs_table_has_every_environment():
    rows = re.findall(r"^\| (`[^|]*)\|", (ROOT / "docs/environments.md").read_text(), re.MULTILINE)
    assert set(environments()) <= set(re.findall(r"`([^`]+)`", "".join(rows)))


def test_show_follows_the_rocm_version_and_the_project(env):
    text = env("show", "SLES-15.7", "--rocm-version", "6.4.3", "--project", "miopen").out
    assert "FROM registry.suse.com/bci/bci-base:15.7\n" in text
    assert "/rocm/zyp/6.4.3/main" in text
    assert {"gcc13-c++", "python311", "rocblas-devel"} <= set(text.split())
    assert "# No package of rocmlir" in text


def miopen_for(release, folder):
    files = {"CMakeLists.txt": "project(MIOpen)", "CHANGELOG.md": f"## MIOpen for ROCm {release}.0"}
    return write(folder / "miopen", files)


@pytest.mark.parametrize(
    ("name", "written_for", "expected"),
    [
        ("ubuntu-24.04", "6.2", "/apt/6.2.4 "),
        ("ubuntu-24.04", "7.13", "amdrocm-ck7.14 "),  # 7.13 is packaged for one GPU family
        ("ubuntu-24.04", "10.9", "amdrocm-ck10.1 "),  # not released yet
        ("sles-15.7", "5.7", "/zyp/6.4.3/"),  # the oldest that it can have
        ("sles-15.6", "10.1", "/zyp/6.4.3/"),  # the newest
    ],
)
def test_the_default_rocm_follows_the_source(env, tmp_path, name, written_for, expected):
    assert expected in env("show", name, "--source", miopen_for(written_for, tmp_path)).out


def test_a_cell_takes_the_rocm_of_its_base(env, tmp_path):
    source = miopen_for("6.2", tmp_path)
    base = commit_all(source)
    miopen_for("7.0", tmp_path)
    cell = ("run", "--cell", "miopen/rhel-9/gfx90a", "--source", source, "--retries=0")
    assert "using ROCm 7.0.2" in rocm_ci(*cell, env=env.variables, cwd=tmp_path).err
    assert "using ROCm 6.2.4" in rocm_ci(*cell, "--base", base, env=env.variables, cwd=tmp_path).err


def test_the_user_s_rocm_wins_over_the_source_s(env, tmp_path):
    show = ("show", "rhel-9", "--source", miopen_for("6.2", tmp_path))
    assert "/el9/7.0/" in env(*show, "--rocm-version", "7.0").out
    assert "/el9/7.1/" in env(*show, config='[env.rhel-9]\nrocm-version = "7.1"').out


@pytest.mark.parametrize("name", ["sles-15.7", "rhel-8", "almalinux-8"])
def test_a_stock_variant_keeps_the_distro_s_library(name):
    usual, stock = environments()[name], environments()[f"{name}-stock"]
    newer = re.compile(r"gcc13-c\+\+|gcc-toolset")
    assert newer.search(str(recipe_for(usual).steps))
    assert not newer.search(str((recipe_for(stock).steps, stock.defines)))
    assert "--gcc-install-dir" in stock.defines["CMAKE_CXX_FLAGS"]


@pytest.mark.parametrize(
    ("name", "version", "says"),
    [
        ("sles-15.6", "7.2", "AMD does not support ROCm 7.2 on sles-15.6"),
        ("sles-16.0", "7.2.3", "AMD does not support ROCm 7.2.3 on sles-16.0"),
        ("rhel-9", "8.0", "AMD does not support ROCm 8.0"),
        ("rhel-9", "6.5", "AMD does not support ROCm 6.5. It packages 6.0, 6.1, 6.2"),
        ("rhel-9", "7.10", "AMD does not support ROCm 7.10 on rhel-9"),
        ("debian-13", "6.4", "debian-13 has ROCm 5.7 and cannot be given 6.4"),
        ("rhel-9", "latest", "'latest' is not a ROCm version"),
    ],
)
def test_an_unsupported_pair_is_refused_before_anything_is_built(env, name, version, says):
    ran = env("build", name, "--rocm-version", version)
    assert ran.code == 2
    assert says in ran.err


def test_the_key_follows_what_is_installed_and_nothing_else():
    same = {"extends": "rhel-9", "about": "x", "defines": {"A": 1}, "proxy": "http://p:1"}
    found = own(same=same, more={"extends": "same", "install": "gdb"})
    key = environment_key(found["rhel-9"])
    assert environment_key(found["same"]) == key
    assert environment_key(found["same"], "7.2.3", ["cmake", "rocmlir"]) == key
    others = [(found["more"],), (found["same"], "6.4.3"), (found["same"], None, ["rocblas"])]
    assert len({key, *(environment_key(*arguments) for arguments in others)}) == 4


def test_a_table_with_a_shipped_name_adjusts_it():
    found = own(**{"ubuntu-24.04": {"mirror": "https://mirror.example/ubuntu/"}})["ubuntu-24.04"]
    assert "|https://mirror.example/ubuntu|" in recipe_for(found).steps[0][0]
    assert found.defines == {"Boost_USE_STATIC_LIBS": "OFF"}


@pytest.mark.parametrize(
    ("table", "says"),
    [
        ('extends = "sles-157"', "Did you mean 'sles-15.7'"),
        ('extend = "rhel-9"', "Did you mean 'extends'"),
        ('about = "x"', "give `extends` or `image`"),
        ('extends = "b"\n[env.b]\nextends = "mine"', "circle"),
        ('image = "--privileged"', "not an image name"),
        ('image = "x"\ninstall = ["gdb"]', "install applies to an environment that is built"),
        ('extends = "rhel-9"\nneeds = ["rocbals"]', "Did you mean 'rocblas'"),
        ('extends = "rhel-9"\ninstall = "--nogpgcheck"', "is not a package"),
        ('extends = "debian-13"\nmirror = "http://me:hunter22@m/"', "a password would stay"),
        ('extends = "rhel-9"\nmirrors = {"https://a" = "https://b/$(id)"}', "not a plain address"),
        ('extends = "rhel-9"\nsecrets = {"../x" = "file"}', "not a plain file name"),
        ('extends = "host"\nvariables = {"A B" = "1"}', "cannot be set"),
    ],
)
def test_a_mistake_names_the_file_and_the_cure(env, table, says):
    ran = env("list", config=f"[env.mine]\n{table}")
    assert ran.code == 2
    assert "rocm-ci.toml: env." in ran.err
    assert says in ran.err
    assert "hunter22" not in ran.err


def test_with_no_engine_each_says_why(env):
    ran = env("build", "sles-15.7")
    assert ran.code == 3
    assert all(f"no {name} today" in ran.err for name in ("podman", "docker", "apptainer"))
    assert env("build", "sles-15.7", "--engine", "bubblewrap").code == 2


def test_verify_tries_every_environment_and_reports_each(env, tmp_path):
    assert set(env("verify", "--list").out.split()) == {
        name for name in environments() if name != "host" and not name.endswith("-stock")
    }
    ran = env("verify", "sles-15.7", "rhel-9", config="[run]\nretries = 0")
    cells = json.loads((tmp_path / "rocm-ci-out/results.json").read_text())["cells"]
    assert ran.code == 3
    assert [(cell["id"], cell["stage"]) for cell in cells] == [
        ("canary/sles-15.7/gfx90a", "environment"),
        ("canary/rhel-9/gfx90a", "environment"),
    ]


def test_an_unreachable_mirror_is_infrastructure_and_leaves_nothing(env, tmp_path):
    with dead_port() as port:
        config = f'[env.debian-13]\nmirror = "http://127.0.0.1:{port}/debian"'
        ran = env("build", "debian-13", config=config)
    assert ran.code == 3
    assert f"127.0.0.1:{port}" in ran.err.partition("error: cannot build debian-13")[2]
    assert not any(path.is_dir() for path in tmp_path.glob("cache/environments/debian-13*"))
    log = tmp_path / "cache/logs/debian-13.log"
    assert str(log) in ran.err
    assert "I: " in log.read_text()
    assert "I: " not in ran.err


def test_a_user_without_subordinate_ids_is_given_the_command():
    if os.geteuid():
        pytest.skip("only root can make such a user")
    with short_folder() as folder:
        user = User(folder, subordinate_ids=False)
        ran = user.python("-m", "ci", "env", "build", "debian-13", "--engine", "bubblewrap")
    assert ran.code == 3
    assert "sudo usermod --add-subuids" in ran.err


def test_shell_runs_a_command_with_the_source_read_only(tmp_path):
    base_root()
    (tmp_path / "CMakeLists.txt").write_text("project(x HIP)")
    command = "cat CMakeLists.txt; . /etc/os-release; echo $VERSION_ID; touch new || exit 9"
    ran = rocm_ci(
        "env",
        "shell",
        "cmake/debian-13/gfx90a",
        "--engine=bubblewrap",
        "--source",
        tmp_path,
        "-c",
        command,
    )
    assert (ran.code, ran.out) == (9, "project(x HIP)13\n")


def test_ctrl_c_in_the_shell_stops_the_command_and_not_the_shell():
    base_root()
    ours, theirs = pty.openpty()

    def expect(text):
        seen = b""
        while text not in seen:
            assert select.select([ours], [], [], 60)[0], seen
            seen += os.read(ours, 1)

    argv = [
        "setsid",
        "--ctty",
        "--wait",
        sys.executable,
        "-m",
        "ci",
        "env",
        "shell",
        "debian-13",
        "--engine=bubblewrap",
    ]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(argv, env=environment(), **streams) as shell:
        try:
            expect(b"You are in debian-13")
            os.write(ours, b"sh -c 'echo sleep$((1+1)); exec sleep 600'\n")
            expect(b"sleep2")
            os.write(ours, b"\x03")
            expect(b"^C")
            os.write(ours, b"exit 5\n")
            assert shell.wait(60) == 5
        finally:
            shell.kill()
            os.close(ours)
            os.close(theirs)
