"""Environments are built once, never used half-built, and pruned with care."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from envs.build import disk_cache
from envs.build.disk_cache import environments_dir
from envs.build.logged_commands import Build
from envs.build.opening import environment_key
from envs.catalog.definition import environments
from envs.support.errors import InfrastructureError
from tests.support.commands import rocm_ci
from tests.support.engines import wait_until

KEY = "debian-13-0123456789ab"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ROCM_CI_CACHE", str(tmp_path))
    (tmp_path / "bin").mkdir()
    for engine in ("podman", "docker"):  # pruning must not reach the machine's own images
        (tmp_path / "bin" / engine).symlink_to("/bin/false")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")


def stored(key):
    return disk_cache.obtain(key, Build("test"), lambda folder: (folder / "root").mkdir())


def test_racing_cells_build_once():
    said, made = [], []

    def make(folder):
        made.append(threading.get_ident())
        wait_until(lambda: len(said) >= 3)
        assert disk_cache.find(KEY) is None
        (folder / "root").mkdir()

    with ThreadPoolExecutor(4) as pool:
        folders = set(
            pool.map(lambda _: disk_cache.obtain(KEY, Build("x", said.append), make), range(4))
        )
    assert (len(made), len(folders)) == (1, 1)
    assert said[0] == b"Waiting for another build of x.\n"


@pytest.mark.parametrize("ending", [InfrastructureError, KeyboardInterrupt])
def test_a_build_that_ends_early_leaves_nothing(ending):
    def make(folder):
        (folder / "root").mkdir()
        raise ending

    with pytest.raises(ending):
        disk_cache.obtain(KEY, Build("test"), make)
    assert disk_cache.stored_names() == []
    assert (stored(KEY) / "root").is_dir()


def test_prune_takes_the_outdated_and_spares_the_current_the_busy_and_the_foreign():
    current = stored(environment_key(environments()["debian-13"]))
    outdated, busy = stored(KEY), stored("debian-12-0123456789ab")
    leftover, foreign = environments_dir() / f"{KEY}.partial-x1", environments_dir() / "my-notes"
    leftover.mkdir()
    foreign.mkdir()
    folders = (current, outdated, busy, leftover, foreign)
    assert f"would remove: {KEY} (" in rocm_ci("env", "prune", "--dry-run").out
    assert all(folder.exists() for folder in folders)
    with disk_cache.in_use(busy):
        assert f"in use, kept: {busy.name}" in rocm_ci("env", "prune").out
    assert [folder for folder in folders if folder.exists()] == [current, busy, foreign]
    rocm_ci("env", "prune", "--all")
    assert [folder for folder in folders if folder.exists()] == [foreign]
