"""--artifacts."""

import json
import subprocess
import tarfile
from pathlib import Path

import pytest

from ci.cli import main
from tests.support.cells import commit_all, error_ids
from tests.support.outcomes import built_targets, first_error

_INSTALL = """
add_library(squeeze SHARED squeeze.c)
add_executable(tool tool.c)
target_link_libraries(tool squeeze)
set_target_properties(tool PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
install(TARGETS squeeze tool)
"""
_CPACK = """
set(CPACK_PACKAGE_CONTACT nobody)
set(CPACK_SET_DESTDIR ON)
set(CPACK_RPM_PACKAGE_RELOCATABLE OFF)
include(CPack)
"""
_FILES = {
    "more.cmake": _INSTALL,
    "squeeze.c": "int squeeze(void) { return 0; }\n",
    "tool.c": "int squeeze(void);\nint main(void) { return squeeze(); }\n",
}
_WITH_SQLITE = {
    "squeeze.c": "#include <sqlite3.h>\nint squeeze(void) { return sqlite3_initialize(); }\n",
    "more.cmake": f"{_INSTALL}target_link_libraries(squeeze PRIVATE sqlite3)\n",
}
DIRECTORY = "artifacts/cmake_debian-13_gfx90a"


def manifest_of(project):
    return json.loads((project.out / DIRECTORY / "manifest.json").read_text())


def with_cpack(project, settings="", files=_FILES):
    project.edit({**_FILES, **files, "more.cmake": files["more.cmake"] + settings + _CPACK})


@pytest.mark.slow
def test_an_archive_holds_the_installation_with_its_checksum_and_record(project):
    project.edit(_FILES)
    commit = commit_all(project.source)
    cell = project.cell("--artifacts=tar", "-DMY_TOKEN=hunter2hunter2", status="passed")
    (artifact,) = cell["artifacts"]
    assert artifact["proof"] == "unpacked in a clean environment, 2 file(s) loaded"
    with tarfile.open(project.out / artifact["file"]) as archive:
        files = {member.name.partition("/")[2] for member in archive if member.isfile()}
    assert files == {"bin/tool", "lib/libsqueeze.so"}
    subprocess.run(["sha256sum", "--check", "SHA256SUMS"], cwd=project.out / DIRECTORY, check=True)
    manifest = manifest_of(project)
    assert (manifest["commit"], manifest["environment"]["name"]) == (commit, "debian-13")
    assert manifest["versions"]["compiler"]
    assert manifest["options"]["CMAKE_INSTALL_PREFIX"] == "/opt/rocm"
    assert "hunter2" not in json.dumps(manifest)
    assert {"hipcc", "cmake"} <= set(manifest["proofs"]["tar"]["builder_only_packages"])
    assert Path(artifact["file"]).name in project.report("report.html")

    assert main(["report", str(project.out), "--out", str(project.folder / "merged")]) == 0
    assert (project.folder / "merged" / artifact["file"]).is_file()


@pytest.mark.slow
def test_a_package_is_installed_beside_only_what_it_needs(project):
    with_cpack(project, "set(CPACK_DEBIAN_PACKAGE_DEPENDS rocblas)", _WITH_SQLITE)
    cell = project.cell("--artifacts=deb,rpm", status="passed")
    (artifact,) = cell["artifacts"]
    assert artifact["proof"] == "installed in a clean environment, 2 file(s) loaded"
    listing = subprocess.check_output(["dpkg-deb", "-c", project.out / artifact["file"]], text=True)
    assert "./opt/rocm/lib/libsqueeze.so" in listing
    proof = manifest_of(project)["proofs"]["deb"]
    assert proof["runtime_packages"] == ["libsqlite3-0"]
    assert "libsqlite3-dev" in proof["builder_only_packages"]
    warnings = " ".join(cell["warnings"])
    assert "declares rocblas" in warnings
    assert "needs libsqlite3-0, but does not declare" in warnings

    with_cpack(project, "set(CPACK_DEBIAN_PACKAGE_DEPENDS libsqlite3-0)", _WITH_SQLITE)
    assert "declare" not in " ".join(project.cell("--artifacts=deb", status="passed")["warnings"])


@pytest.mark.slow
def test_an_rpm_is_made_where_the_environment_has_no_rpmbuild(project):
    with_cpack(project)
    (artifact,) = project.cell("--artifacts=rpm", status="passed")["artifacts"]
    assert artifact["file"].endswith(".rpm")
    assert artifact["proof"].endswith("2 file(s) loaded")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "evidence"),
    [
        ({"more.cmake": _INSTALL.replace("squeeze tool)", "tool)")}, "libsqueeze.so => not found"),
        ({"lone.c": "int gone(void);\nint f(void) { return gone(); }"}, "undefined symbol: gone"),
        ({"lone.c": "__attribute__((constructor)) void f(void) { __builtin_trap(); }"}, "status"),
    ],
)
def test_an_artifact_that_does_not_load_fails_the_cell(project, files, evidence):
    lone = "add_library(lone SHARED lone.c)\ninstall(TARGETS lone)"
    project.edit({**_FILES, "more.cmake": lone, **files})
    cell = project.cell("--artifacts=tar", status="failed")
    assert (cell["stage"], error_ids(cell)) == ("package", ["artifact.broken"])
    assert evidence in first_error(cell)["evidence"][0]["text"]


@pytest.mark.slow
def test_a_package_whose_script_fails_does_not_install(project):
    project.edit({"postinst": "#!/bin/sh\nexit 7\n"})
    (project.source / "postinst").chmod(0o755)
    with_cpack(project, "set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_SOURCE_DIR}/postinst)")
    assert "does not install" in first_error(project.cell("--artifacts=deb"))["summary"]


def test_a_project_without_cpack_is_told_before_its_build(project):
    cell = project.cell("--artifacts=deb", status="blocked")
    assert "does not set up CPack" in first_error(cell)["summary"]
    assert not built_targets(cell)


@pytest.mark.slow
def test_a_project_that_installs_nothing_gets_no_empty_archive(project):
    cell = project.cell("--artifacts=tar", status="failed")
    assert "installs nothing" in first_error(cell)["summary"]


@pytest.mark.slow
def test_artifacts_in_the_file_give_way_to_a_quicker_run(project):
    project.configure("[run]\nartifacts = 'deb'")
    assert project.cell(status="blocked")["depth"] == "full"
    assert not project.cell("--depth=smoke", status="passed")["artifacts"]
    assert not project.cell("--build-target=core", status="passed")["artifacts"]


def test_bad_kinds_and_depths_are_refused(refusal):
    assert "Did you mean 'deb'?" in refusal("--artifacts=tar,dbe")
    assert "--artifacts needs --depth full" in refusal("--artifacts=tar", "--depth=smoke")
