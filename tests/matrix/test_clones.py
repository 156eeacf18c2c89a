import shutil
from contextlib import ExitStack

import pytest

from ci.source.clones import Clone, staleness
from envs.support.errors import UsageError
from tests.support.cells import commit_all, git, write
from tests.support.standins import make_standin


@pytest.fixture
def upstream(tmp_path, monkeypatch):
    monkeypatch.setenv("ROCM_CI_CACHE", str(tmp_path / "clones"))
    folder = write(make_standin("monorepo", tmp_path / "upstream"), {"projects/rocblas/big": "1"})
    commit_all(folder)
    git(folder, "tag", "first")
    write(folder, {"projects/miopen/news": "2"})
    commit_all(folder)
    return folder


def fetched(upstream, ref=None, said=None):
    with ExitStack() as held:
        clone = Clone(upstream.as_uri(), ref, ["projects/miopen"])
        return clone.open(held, ([] if said is None else said).append)


def test_a_clone_is_shallow_and_sparse(upstream):
    clone = fetched(upstream)
    assert [path.name for path in (clone / "projects").iterdir()] == ["miopen"]
    assert git(clone, "rev-list", "--count", "HEAD") == "1"
    assert not (fetched(upstream, "first") / "projects/miopen/news").exists()


def test_an_update_touches_only_what_changed(upstream):
    lists = fetched(upstream) / "projects/miopen/CMakeLists.txt"
    written = lists.stat().st_mtime_ns
    write(upstream, {"projects/miopen/news": "3"})
    commit_all(upstream)
    assert (fetched(upstream) / "projects/miopen/news").read_text() == "3"
    assert lists.stat().st_mtime_ns == written


def test_the_earlier_copy_serves_when_upstream_is_gone(upstream):
    clone, said = fetched(upstream), []
    gone = upstream.rename(upstream.with_name("gone"))
    assert fetched(upstream, said=said) == clone
    assert any("fetched earlier" in line for line in said)
    assert "fetched earlier" in staleness(clone)[0]
    gone.rename(upstream)
    assert staleness(fetched(upstream)) == []


def test_the_clone_that_cells_can_read_does_not_hold_the_url(upstream):
    assert str(upstream) not in (fetched(upstream) / ".git/config").read_text()


@pytest.mark.parametrize("ref", ["no-such-branch", "--upload-pack=touch made", "a:b", "*"])
def test_a_wrong_ref_is_bad_usage(upstream, ref):
    with pytest.raises(UsageError, match="has no branch"):
        fetched(upstream, ref)


@pytest.mark.slow
def test_a_cell_builds_a_url(workshop, upstream):
    flags = ("--source", upstream.as_uri(), "--ref", "first", "--cell", "miopen/debian-13/gfx90a")
    cell = workshop.one(*flags)
    assert cell["source"].startswith(str(workshop.cache))
    assert f"--source {upstream.as_uri()} --ref first" in cell["reproduce"]
    assert cell["warnings"] == []
    shutil.rmtree(upstream)
    assert "fetched earlier" in workshop.one(*flags)["warnings"][0]
