"""Every cell builds from a private copy of the source."""

import os
import shutil
from pathlib import Path

import pytest

from ci.cell.folder.source_copy import SourceCopy
from doctor.checkout.private_copy import Original
from tests.support.cells import commit_all, git, write
from tests.support.standins import make_standin


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_copy_follows_the_source(tmp_path):
    files = ("ours/kept.h", "ours/gone.h", "ours/sub/a.h", "ours/b/CMakeCache.txt", "ours/out/log")
    top = write(tmp_path / "top", dict.fromkeys((*files, "ours/edited.h", "theirs/a.h"), "old"))
    path = tmp_path / "copy"

    def updated():
        copy = SourceCopy(Original(top, [top / "ours"], without=[top / "ours/out"]), path)
        copy.update()
        return copy

    updated().forget_differences()
    assert listing(path / "ours") == ["edited.h", "gone.h", "kept.h", "sub", "sub/a.h"]
    assert (path / "theirs").readlink() == top / "theirs"

    write(path, {"ours/made.h": ""})
    copied_at = (path / "ours/kept.h").stat().st_mtime_ns
    write(top, {"ours/kept.h": "old", "ours/edited.h": "new"})
    (top / "ours/gone.h").unlink()
    shutil.rmtree(top / "ours/sub")
    (top / "ours/sub").symlink_to(top / "theirs")
    updated()
    assert updated().differences == {
        "ours/edited.h": "edited",
        "ours/gone.h": "removed",
        "ours/sub": "relinked",
        "ours/sub/a.h": "removed",
    }
    assert sorted(os.listdir(path / "ours")) == ["edited.h", "kept.h", "made.h", "sub"]
    assert (path / "ours/kept.h").stat().st_mtime_ns == copied_at
    assert (path / "ours/sub/a.h").read_text() == "old"

    write(path, {"ours/kept.h": "patched by the build"})
    updated().restore()
    assert (path / "ours/kept.h").read_text() == "old"
    assert not (path / "ours/made.h").exists()


def test_git_answers_in_a_copy_without_touching_the_checkout(tmp_path):
    top = write(tmp_path / "top", {"a.h": "old"})
    commit = commit_all(top)
    git(top, "tag", "--annotate", "--message=First", "1.0")
    Original(top, [top]).copy_to(tmp_path / "clean/source")
    write(top, {"a.h": "new"})
    before = contents(top)
    Original(top, [top]).copy_to(tmp_path / "dirty/source")

    assert git(tmp_path / "clean/source", "describe", "--dirty") == "1.0"
    assert git(tmp_path / "dirty/source", "describe", "--dirty") == "1.0-dirty"
    assert git(write(tmp_path / "dirty/build", {"x": ""}), "rev-parse", "HEAD") == commit
    git(tmp_path / "dirty/source", "config", "core.hooksPath", "hooks")
    assert contents(top) == before


@pytest.mark.slow
def test_ck_codegen_builds_from_a_read_only_monorepo(workshop):
    source = make_standin("monorepo", workshop.folder / "rocm-libraries")
    before = listing(source)
    cell = workshop.one("--source", source, "--cell=ck/debian-13/gfx90a/codegen")
    assert list(Path(cell["build_dir"]).rglob("headers.cpp.o"))
    assert listing(source) == before
