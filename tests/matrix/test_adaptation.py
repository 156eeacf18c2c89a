"""A cell adapts its configure command to what the environment lacks, and to nothing else."""

import hashlib
import shutil

import pytest

from tests.support.cells import cmake_cache, commit_all, error_ids, log_of, write
from tests.support.plain import LIBRARY

OPTIONAL = 'option(EXTRA "" ON)\nif(EXTRA)\n{}\nendif()\n'
FETCH = """
include(FetchContent)
FetchContent_Declare(parts {})
FetchContent_MakeAvailable(parts)
target_link_libraries(plain PRIVATE parts::parts)
"""
PARTS = {"CMakeLists.txt": "add_library(parts::parts INTERFACE IMPORTED GLOBAL)\n"}


def add(plain, script):
    write(plain.source, {"lib/CMakeLists.txt": LIBRARY + script})


def configures(cell):
    """How many times the cell ran CMake on the tree, and whether it also ran trials."""
    log = log_of(cell)
    return log.count("$ cmake -S"), log.count("=== doctor ===") > 1


def test_a_tree_that_configures_at_once_pays_for_one_configure(plain):
    add(plain, "find_package(not_needed QUIET)")
    cell = plain.cell(status="passed")
    assert (configures(cell), cell["disabled"]) == ((1, False), {})


def test_a_feature_is_off_only_while_its_dependency_is_missing(plain):
    add(plain, OPTIONAL.format("find_package(extra REQUIRED PATHS ${VENDOR})"))
    cell = plain.cell(status="passed")
    assert "-DEXTRA=OFF" in cell["disabled"]["extra"]
    assert configures(cell) == (2, True)

    again = plain.cell(status="passed")
    assert (configures(again), again["disabled"]) == ((0, False), cell["disabled"])

    strict = plain.cell("--strict", status="blocked")
    assert (strict["stage"], error_ids(strict)) == ("doctor", ["dependency.missing"])

    write(plain.prefix, {"extra-config.cmake": ""})
    cell = plain.cell(status="passed")
    assert (cell["disabled"], cmake_cache(cell)["EXTRA"]) == ({}, "ON")


def test_a_feature_that_the_user_asked_for_blocks_the_cell(plain):
    add(plain, OPTIONAL.format("find_package(extra REQUIRED)"))
    cell = plain.cell("-DEXTRA=ON", status="blocked")
    assert (cell["stage"], error_ids(cell)) == ("doctor", ["dependency.missing"])
    assert cell["findings"][0]["evidence"][0]["file"] == "lib/CMakeLists.txt"


def test_an_error_of_the_code_turns_nothing_off(plain):
    add(plain, OPTIONAL.format("add_library(extra misspelt.c)"))
    cell = plain.cell(status="failed")
    assert (cell["stage"], cell["disabled"]) == ("configure", {})


def test_an_option_that_the_tree_never_reads_is_reported_on_every_run(plain):
    for _ in range(2):
        (found,) = plain.cell("-DFASTT=ON", status="passed")["findings"]
        assert (found["id"], found["fix"]["text"]) == ("option.unknown", "Did you mean FAST?")


@pytest.fixture
def parts(tmp_path):
    """A project outside the cell's sandbox, so as far out of its reach as the internet."""
    return write(tmp_path / "parts", PARTS)


def test_a_repository_is_fetched_outside_the_cell(plain, parts):
    add(plain, FETCH.format(f"GIT_REPOSITORY {parts.as_uri()} GIT_TAG {commit_all(parts)}"))
    assert plain.cell(status="passed")["disabled"] == {}


@pytest.mark.slow
def test_an_archive_is_fetched_once_and_its_checksum_is_checked(plain, parts):
    archive = parts.with_name("parts.tar.gz")
    shutil.make_archive(str(parts), "gztar", parts.parent, parts.name)
    checksum = hashlib.sha256(archive.read_bytes()).hexdigest()

    add(plain, FETCH.format(f"URL {archive.as_uri()} URL_HASH SHA256={'0' * 64}"))
    assert "checksum" in plain.cell(status="blocked")["findings"][0]["summary"]

    add(plain, FETCH.format(f"URL {archive.as_uri()} URL_HASH SHA256={checksum}"))
    plain.cell(status="passed")
    archive.unlink()
    plain.cell("--fresh", status="passed")


def test_a_download_that_cannot_be_had_blocks_with_flags_that_work(plain, parts):
    add(plain, FETCH.format(f"URL {parts.as_uri()}/absent.tar.gz"))
    cell = plain.cell(status="blocked")
    (found,) = (found for found in cell["findings"] if found["severity"] == "error")
    assert (found["id"], found["blame"], cell["retries"]) == ("network.download", "environment", [])
    assert "--mount DIR -D FETCHCONTENT_SOURCE_DIR_PARTS=DIR" in found["fix"]["text"]
    plain.cell("--mount", parts, f"-DFETCHCONTENT_SOURCE_DIR_PARTS={parts}", status="passed")


def test_a_download_during_the_build_is_not_retried(plain):
    add(plain, "add_custom_target(fetch ALL git ls-remote https://example.invalid/a.git)")
    cell = plain.cell("--depth=full", status="failed")
    (found,) = (found for found in cell["findings"] if found["severity"] == "error")
    assert (found["id"], found["blame"], cell["retries"]) == ("network.download", "environment", [])
    assert "--network" in found["fix"]["text"]
