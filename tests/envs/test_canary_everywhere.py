"""The same real cell on each Debian release, on each engine, and as an ordinary user."""

import json
import os
import shutil
from pathlib import Path

import pytest

from envs.support.paths import cache_dir
from tests.support.commands import rocm_ci
from tests.support.engines import (
    private_engine,
    private_variables,
    short_folder,
    stop_pause_process,
)
from tests.support.layers import base_root
from tests.support.users import User

pytestmark = pytest.mark.slow

CELL = ("run", "--project", "canary", "--gpu-targets", "gfx90a", "--compiler-cache", "none")


def assert_built(ran, out, owner):
    assert ran.code == 0, ran.out + ran.err
    (cell,) = json.loads((out / "results.json").read_text())["cells"]
    assert (cell["status"], cell["stage"]) == ("passed", "verify")
    objects = list(Path(cell["build_dir"]).rglob("*.o"))
    assert {path.stat().st_uid for path in objects} == {owner}
    shutil.rmtree(Path(cell["build_dir"]).parent)  # or the next engine would have nothing to do


@pytest.mark.parametrize(
    ("name", "engine"),
    [
        *((name, "bubblewrap") for name in ("debian-12", "debian-sid")),
        *(("debian-13", engine) for engine in ("podman", "docker", "apptainer")),
    ],
)
def test_the_canary_builds_and_verifies(name, engine, tmp_path):
    base_root(name)
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/environments").symlink_to(cache_dir() / "environments")
    words = (*CELL, "--env", name, "--engine", engine, "--out", tmp_path / "out")
    variables = {"ROCM_CI_CACHE": tmp_path / "cache"}
    if engine == "bubblewrap":
        ran = rocm_ci(*words, env=variables)
    else:
        with private_engine(engine) as started:
            ran = rocm_ci(*words, env=variables | started.variables)
    assert_built(ran, tmp_path / "out", os.geteuid())


@pytest.fixture(scope="module")
def user():
    """With an empty cache, so that the environment is built without root as well."""
    with short_folder() as folder:
        yield User(folder)
        stop_pause_process(folder / "home")


@pytest.mark.parametrize("engine", ["bubblewrap", "podman", "apptainer"])
def test_an_ordinary_user_can_do_the_same(user, engine):
    if engine != "bubblewrap" and not shutil.which(engine):
        pytest.skip(f"{engine} is not installed")
    out, variables = user.home / engine, private_variables(user.home)
    ran = user.python(
        "-m", "ci", *CELL, "--env=debian-13", "--engine", engine, "--out", out, env=variables
    )
    assert_built(ran, out, user.id)
    if engine == "podman":
        assert user.run("podman", "rmi", "--all", env=variables).out


def test_an_ordinary_user_can_install_packages_in_their_root_filesystem(user):
    root = user.python("-m", "ci", "env", "build", "debian-13", "--engine=bubblewrap").out.split()[
        -1
    ]
    code = (
        "import sys; from tests.support.layers import Layer\n"
        "with Layer(sys.argv[1], 'layer') as layer:\n"
        "    print(layer.sh('apt-get update; apt-get install -y libeigen3-dev; ls /usr/include'))"
    )
    ran = user.python("-c", code, root)
    assert "eigen3" in ran.out.split(), ran.err
    assert not Path(root, "usr/include/eigen3").exists()
    assert (
        user.python("-m", "ci", "env", "prune", "debian-13", env=private_variables(user.home)).code
        == 0
    )
    assert not Path(root).exists()
