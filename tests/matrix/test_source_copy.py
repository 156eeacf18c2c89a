"""Projects that write into their own source are built from a copy."""

import bz2
import shutil
from pathlib import Path

import pytest

from ci.cell.source_copy import update_copy, writes_into_itself
from ci.source.trees import Tree
from tests.support.cells import commit_all, git, log_of, write
from tests.support.standins import make_standin

UNPACKING = """
set(TABLES "${CMAKE_SOURCE_DIR}/host")
find_program(UNZIPPER bunzip2)
execute_process(COMMAND ${UNZIPPER} -k -f table.h.bz2 WORKING_DIRECTORY ${TABLES})
"""


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


@pytest.mark.parametrize(
    ("script", "writes"),
    [
        (UNPACKING, True),
        ("execute_process(COMMAND bzip2 -dk ${PROJECT_SOURCE_DIR}/${name}.bz2)", True),
        ('CONFIGURE_FILE(a.in\n  "${PROJECT_SOURCE_DIR}/a.h")', True),
        ("file(WRITE ${CMAKE_CURRENT_LIST_DIR}/a.h text)", True),
        ("add_custom_command(OUTPUT ${CMAKE_SOURCE_DIR}/a.h COMMAND make-it)", True),
        ("configure_file(${PROJECT_SOURCE_DIR}/a.in ${PROJECT_BINARY_DIR}/a.h)", False),
        ("execute_process(COMMAND git describe WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})", False),
        ("# file(WRITE ${CMAKE_SOURCE_DIR}/a.h text)", False),
    ],
)
def test_a_write_into_the_source_is_recognised(tmp_path, script, writes):
    assert writes_into_itself(write(tmp_path, {"cmake/any.cmake": script})) == writes


def test_an_unpacked_file_lands_in_the_copy_and_edits_reach_it(warm):
    (warm.source / "host/table.h.bz2").write_bytes(bz2.compress(b"int table = 1;\n"))
    write(warm.source, {"more.cmake": UNPACKING, "host/one.cpp": '#include "table.h"\n'})
    before = listing(warm.source)
    warm.one(*warm.flags)
    assert listing(warm.source) == before

    write(warm.source, {"host/one.cpp": "broken\n"})
    assert f"{warm.source}/host/one.cpp:1" in log_of(warm.one(*warm.flags, status="failed"))


def test_a_write_that_cannot_be_seen_can_be_declared(warm):
    script = "execute_process(COMMAND touch made.h WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})"
    write(warm.source, {"more.cmake": script, "host/one.cpp": '#include "../made.h"\n'})
    warm.one(*warm.flags, status="failed")
    write(warm.folder, {"rocm-ci.toml": "[project.cmake]\nwrites-source = true\n"})
    warm.one(*warm.flags)
    assert not (warm.source / "made.h").exists()


def test_the_copy_follows_the_source(tmp_path):
    files = ("ours/kept.h", "ours/gone.h", "ours/sub/a.h", "ours/b/CMakeCache.txt", "ours/out/log")
    top = write(tmp_path / "top", dict.fromkeys((*files, "theirs/a.h"), "old"))
    commit = commit_all(top)
    copy = tmp_path / "copy"

    def update():
        update_copy(Tree(top / "ours", top), copy, without=[top / "ours/out"], check=lambda: None)

    update()
    assert listing(copy / "ours") == ["gone.h", "kept.h", "sub", "sub/a.h"]
    assert (copy / "theirs").readlink() == top / "theirs"
    assert git(copy / "ours", "rev-parse", "HEAD") == commit

    write(copy, {"ours/made.h": ""})
    copied_at = (copy / "ours/kept.h").stat().st_mtime_ns
    (top / "ours/gone.h").unlink()
    shutil.rmtree(top / "ours/sub")
    (top / "ours/sub").symlink_to(top / "theirs")
    update()
    assert sorted(path.name for path in (copy / "ours").iterdir()) == ["kept.h", "made.h", "sub"]
    assert (copy / "ours/kept.h").stat().st_mtime_ns == copied_at
    assert (copy / "ours/sub/a.h").read_text() == "old"


@pytest.mark.slow
def test_ck_codegen_builds_from_a_read_only_monorepo(workshop):
    source = make_standin("monorepo", workshop.folder / "rocm-libraries")
    before = listing(source)
    cell = workshop.one("--source", source, "--cell=ck/debian-13/gfx90a/codegen")
    assert list(Path(cell["build_dir"]).rglob("headers.cpp.o"))
    assert listing(source) == before
