from ci.cache import store
from ci.cache.workspaces import Workspace
from envs.support import locks
from tests.support.cells import write
from tests.support.commands import rocm_ci


def test_prune_takes_the_folders_of_checkouts_that_are_gone(tmp_path, monkeypatch):
    monkeypatch.setenv("ROCM_CI_CACHE", str(tmp_path / "cache"))
    (tmp_path / "bin").mkdir()
    for engine in ("podman", "docker"):  # pruning must not reach the machine's own images
        (tmp_path / "bin" / engine).symlink_to("/bin/false")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    checkout, gone = write(tmp_path / "checkout", {"main.cpp": ""}), tmp_path / "gone"

    def made(area, name, origin):
        workspace = Workspace(write(store.area(area) / name, {"tree/file": ""}))
        workspace.create(origin)
        return workspace

    def left():
        return sorted(path.name for path in tmp_path.glob("cache/b*/*") if path.is_dir())

    made("builds", "current", checkout)
    made("builds", "orphan", gone)
    made("builds", "of-the-base", made("bases", "base", gone).path / "tree")
    busy = made("builds", "busy", gone)
    write(store.area("builds"), {"foreign/notes": ""})

    assert rocm_ci("env", "prune", "--dry-run").out.count("would remove") == 4
    assert len(left()) == 6
    with locks.locked(busy.lock, lambda: None):
        assert f"in use, kept: {busy.path}" in rocm_ci("env", "prune").out
    assert left() == ["busy", "current", "foreign"]
    rocm_ci("env", "prune", "--all")
    assert left() == ["foreign"]
    assert (checkout / "main.cpp").exists()
