import os

import pytest

from ci.source.commit_trees import export
from ci.source.history import changed_files, find_base, merge_base, repository_of
from envs.support.errors import InfrastructureError, UsageError
from tests.support.history import METACHARACTERS, Repository


@pytest.fixture
def upstream(tmp_path):
    return Repository.create(tmp_path / "upstream")


def base_of(repository, ref):
    find_base.cache_clear()
    return merge_base(repository_of(repository.folder), ref)


def diverge(upstream, target="main", commits=3):
    """Put commits on both a branch `patch` and its target. Returns where they part."""
    fork = upstream.commit()
    upstream.branch("patch", {"one.cpp": "// patched\n"})
    for branch in ("patch", target):
        upstream.git("checkout", "-q", "-B", branch, *([fork] if branch == target else []))
        for number in range(commits):
            upstream.git("commit", "-q", "--allow-empty", "-m", f"{branch} {number}")
    return fork


def test_changes_are_those_of_the_work_tree_since_the_merge_base(upstream):
    diverge(upstream)
    upstream.commit({"only-on-main.cpp": ""})
    upstream.git("checkout", "-q", "patch")
    upstream.write({"two.cpp": "// edited\n", "sub dir/né.cpp": ""})
    (upstream.folder / "kernel.cpp").unlink()
    os.utime(upstream.folder / "CMakeLists.txt", (1, 1))
    before = upstream.state()

    changed = changed_files(upstream.folder / "sub dir", "main")

    names = ("kernel.cpp", "one.cpp", "sub dir/né.cpp", "two.cpp")
    assert changed == tuple(upstream.folder / name for name in names)
    assert upstream.state() == before


@pytest.mark.parametrize("spelling", ["{}", "origin/{}", "refs/remotes/origin/{}"])
@pytest.mark.parametrize("target", ["main", METACHARACTERS])
def test_a_shallow_clone_of_one_branch_finds_its_base(upstream, tmp_path, target, spelling):
    fork = diverge(upstream, target)
    clone = upstream.narrow_clone(tmp_path / "clone", "patch")
    before = clone.state()
    assert base_of(clone, spelling.format(target)) == fork
    assert clone.state() == before


def test_a_distant_base_is_reached_without_fetching_all_history(upstream, tmp_path):
    for _ in range(160):
        upstream.git("commit", "-q", "--allow-empty", "-m", "old")
    fork = diverge(upstream, commits=60)
    clone = upstream.narrow_clone(tmp_path / "clone", "patch")
    assert base_of(clone, "main") == fork
    assert clone.git("rev-parse", "--is-shallow-repository") == "true"


def test_a_merge_made_only_in_the_clone_has_the_merged_tip_for_its_base(upstream, tmp_path):
    diverge(upstream)
    merged = upstream.git("rev-parse", "main")
    clone = upstream.narrow_clone(tmp_path / "clone", "patch")
    clone.git("fetch", "-q", "--depth=9", "origin", "patch", "main:refs/tmp/main")
    clone.git("merge", "-q", "--no-edit", "refs/tmp/main")
    upstream.commit()
    assert base_of(clone, "main") == merged


def test_commits_and_ancestors_beyond_a_shallow_clone(upstream, tmp_path):
    fork = diverge(upstream)
    by_id = upstream.narrow_clone(tmp_path / "one", "patch")
    by_distance = upstream.narrow_clone(tmp_path / "two", "patch")
    assert base_of(by_id, fork) == base_of(by_distance, "HEAD~4") == fork


def test_a_reused_workspace_sees_that_the_target_has_moved(upstream, tmp_path):
    diverge(upstream)
    clone = upstream.narrow_clone(tmp_path / "clone", "patch")
    base_of(clone, "main")
    newer = upstream.commit()
    upstream.git("checkout", "-q", "-B", "patch")
    upstream.commit()
    clone.git("fetch", "-q", "--depth=1")
    clone.git("checkout", "-q", "origin/patch")
    assert base_of(clone, "main") == newer


@pytest.mark.parametrize("ref", ["no-such-branch", "--upload-pack=true", "a:b", "HEAD~99", "*"])
def test_a_base_that_does_not_exist_is_bad_usage(upstream, tmp_path, ref):
    clone = upstream.narrow_clone(tmp_path / "clone", "main")
    before = clone.git("for-each-ref")
    for repository in (upstream, clone):
        with pytest.raises(UsageError, match="--base"):
            base_of(repository, ref)
    assert clone.git("for-each-ref") == before


def test_a_remote_that_cannot_be_reached_is_infrastructure(upstream, tmp_path):
    clone = upstream.narrow_clone(tmp_path / "clone", "main")
    upstream.folder.rename(tmp_path / "gone")
    with pytest.raises(InfrastructureError, match="cannot fetch the base"):
        base_of(clone, "develop")


def test_a_folder_without_git_is_refused(tmp_path):
    with pytest.raises(UsageError, match="needs a git checkout"):
        changed_files(tmp_path, "main")


def test_the_base_tree_follows_commits_and_keeps_unchanged_files_old(upstream, tmp_path):
    library = Repository.create(tmp_path / "library", {"library.h": "old"})
    upstream.git(
        "-c", "protocol.file.allow=always", "submodule", "-q", "add", library.folder, "lib"
    )
    first = upstream.commit({"gone.cpp": ""})
    Repository(upstream.folder / "lib").commit({"library.h": "new"})
    (upstream.folder / "gone.cpp").unlink()
    second = upstream.commit({"one.cpp": "// second\n"})
    repository, tree, before = repository_of(upstream.folder), tmp_path / "tree", upstream.state()

    export(repository, first, tree, tmp_path / "indexes")
    assert (tree / "lib" / "library.h").read_text() == "old"
    untouched = (tree / "two.cpp").stat().st_mtime_ns
    export(repository, second, tree, tmp_path / "indexes")

    assert (tree / "lib" / "library.h").read_text() == "new"
    assert (tree / "one.cpp").read_text() == "// second\n"
    assert not (tree / "gone.cpp").exists()
    assert (tree / "two.cpp").stat().st_mtime_ns == untouched
    assert upstream.state() == before


def test_a_sparse_work_tree_gets_a_base_as_sparse(upstream, tmp_path):
    commit = upstream.commit({"projects/ck/a.cpp": "", "projects/other/b.cpp": ""})
    upstream.git("worktree", "add", "-q", "-b", "patch", tmp_path / "linked")
    linked = Repository(tmp_path / "linked")
    linked.git("sparse-checkout", "set", "projects/ck")
    linked.write({"projects/ck/a.cpp": "// edited"})

    export(repository_of(linked.folder), commit, tmp_path / "tree", tmp_path / "indexes")

    assert [path.name for path in (tmp_path / "tree").glob("projects/*/*")] == ["a.cpp"]
    assert changed_files(linked.folder, "main") == (linked.folder / "projects/ck/a.cpp",)


@pytest.mark.parametrize("ref", ["origin/main", "main"])
def test_a_ci_job_fetches_a_base_that_an_earlier_job_left(upstream, tmp_path, monkeypatch, ref):
    upstream.git("clone", "-q", upstream.folder, tmp_path / "runner")
    runner, old = Repository(tmp_path / "runner"), upstream.git("rev-parse", "HEAD")
    new = upstream.commit({"later.cpp": ""})
    upstream.branch("patch")
    runner.git("fetch", "-q", "--refmap=", "origin", "patch")
    runner.git("checkout", "-q", "FETCH_HEAD")
    assert base_of(runner, ref) == old
    monkeypatch.setenv("CI", "true")
    assert base_of(runner, ref) == new

    upstream.folder.rename(tmp_path / "gone")
    assert base_of(runner, ref) == old
    assert "may be out of date" in find_base(repository_of(runner.folder), ref)[1][0]
