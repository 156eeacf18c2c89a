"""The variant deps, with local repositories."""

import hashlib
import shutil
from pathlib import Path

import pytest

from tests.support.cells import commit_all, error_ids, git, log_of, write
from tests.support.outcomes import first_error

_LIBRARY = """
cmake_minimum_required(VERSION 3.21)
set(CMAKE_C_COMPILER_FORCED ON)
project(answer C)
find_path(BASICS basics.h REQUIRED)
add_library(answer STATIC ${CMAKE_CURRENT_LIST_DIR}/answer.c)
target_include_directories(answer PRIVATE ${BASICS})
target_compile_definitions(answer INTERFACE ANSWER=${ANSWER})
install(TARGETS answer EXPORT answerConfig)
install(EXPORT answerConfig DESTINATION lib/cmake/answer)
"""
_USER = {
    "more.cmake": "find_package(answer REQUIRED)\ntarget_link_libraries(core answer)",
    "core.c": '_Static_assert(ANSWER == 42, "wrong answer");\n',
}
DEPS = "--variant=deps"


@pytest.fixture
def lines(project, tmp_path, monkeypatch):
    """A header in an archive, and a library that git finds under GitHub's address."""
    headers = write(tmp_path / "basics-1.0", {"basics.h": f"// {tmp_path}\n"})
    archive = Path(shutil.make_archive(str(tmp_path / "basics"), "gztar", tmp_path, headers.name))
    checksum = hashlib.sha256(archive.read_bytes()).hexdigest()
    files = {"build/CMakeLists.txt": _LIBRARY, "build/answer.c": "#include <basics.h>\nint a;\n"}
    commit_all(repository := write(tmp_path / "team/answer.git", files))
    git(repository, "tag", "v1")
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{tmp_path.as_uri()}/.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "https://github.com/")
    text = (
        "# pinned\nsqlite3@3.43.2 -DCMAKE_POSITION_INDEPENDENT_CODE=On\n"
        f"basics,{archive.as_uri()} -X header -H sha256:{checksum} --build\n"
        'team/answer@v1 -X subdir -DCMAKE_DIR=build -D ANSWER="42"\n'
    )
    project.edit({**_USER, "requirements.txt": text})
    return text


@pytest.mark.slow
def test_each_requirement_is_built_once_and_the_tree_builds_against_it(project, lines):
    cell = project.cell(DEPS, status="passed")
    assert "building team/answer" in log_of(cell)
    assert "has to supply sqlite3" in cell["reason"]
    other_gpu = ("--cell", "cmake/debian-13/gfx1100/deps", "--depth=configure")
    assert ", once" not in log_of(project.cell(*other_gpu, status="passed"))

    project.edit({"requirements.txt": lines.replace('"42"', "41")})
    log = log_of(project.cell(DEPS, status="failed"))
    assert "wrong answer" in log
    assert "building basics" not in log


def test_a_change_cannot_choose_what_is_fetched(project, lines):
    project.edit({"requirements.txt": "-f pins.txt", "pins.txt": lines})
    project.branch()
    project.edit({"pins.txt": lines + "team/other@v1\n"})
    cell = project.cell(DEPS, project.base, "--depth=configure", status="blocked")
    assert error_ids(cell) == ["request.untrusted"]
    assert "team/other" not in log_of(cell)


@pytest.mark.slow
def test_a_dependency_that_fails_is_named_and_not_kept(project):
    lists = "cmake_minimum_required(VERSION 3.21)\nproject(own NONE)\n"
    broken = f"{lists}message(FATAL_ERROR unfit)"
    project.edit({"requirements.txt": "own,./vendor", "vendor/CMakeLists.txt": broken})
    for _ in range(2):
        assert "dependency own did not build" in project.cell(DEPS, status="failed")["reason"]
    project.edit({"vendor/CMakeLists.txt": lists})
    project.cell(DEPS, "--depth=configure", status="passed")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("@v1", "@v9", "has no branch, tag or full commit id 'v9'"),
        ("sha256:", "sha256:00", "does not have the declared sha256 checksum"),
        ("-X subdir", "-X meson", "requirements.txt:4: -X meson is not a file"),
        ('"42"', '"42', "requirements.txt:4: No closing quotation"),
        ("# pinned", "-f requirements.txt", "includes itself"),
    ],
)
def test_a_mistake_is_named_before_anything_is_built(project, lines, old, new, message):
    project.edit({"requirements.txt": lines.replace(old, new)})
    cell = project.cell(DEPS, status="blocked")
    assert message in first_error(cell)["summary"]
    assert ", once" not in log_of(cell)


def test_a_tree_without_requirements_is_skipped(project):
    assert "needs requirements.txt" in project.cell(DEPS, status="skipped")["reason"]
