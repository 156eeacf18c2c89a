"""Each diagnosis fires on the real fault, is silent where all is well, and is cured by its fix."""

import os
import shutil

import pytest

from gauntlet.cases import Case, combine, load
from gauntlet.scene import Scene, faults_in
from tests.support.commands import doctor, doctor_json
from tests.support.conda import has_conda

FAULTS = load("faults")
QUICK = {
    "boost-absent": "boost.lookup",
    "only-gcc-7": "cxx.f",
    "compiler-is-gcc": "cxx.compiler",
    "device-libs-absent": "rocm.device-libs",
    "temp-missing": "tmpdir",
}
SLOW = {
    "gcc-without-cxx": "cxx.headers",
    "cc-of-an-unloaded-module": "cxx.c-compiler",
    "runtime-only": "rocm.headers",
    "rocm-path-is-stale": "rocm.variables",
    "temp-read-only": "tmpdir",
    "temp-full": "tmpdir",
    "ninja-absent": "dependency.build-tool",
    "boost-headers-only": "boost.lookup",
    "boost-shared-only": "boost.lookup",
    "boost-static-not-pic": "boost.link",
    "c-compiler-is-gone": "cxx.c-compiler",
    "temp-is-a-file": "tmpdir",
    "temp-empty": "tmpdir",
    "temp-through-tmp-variable": "tmpdir",
    "python-absent": "python",
    "boost-without-config-files": "boost",
    "boost-too-old": "boost",
    "boost-too-new": "boost",
    "flag-selects-gcc-8": "cxx",
    "gcc-8-filesystem-library": "cxx",
    "gcc-9-for-cxx20": "cxx",
    "libcxx-asked-for": "cxx",
    "hipcc-for-the-hip-language": "cmake.hip-language",
    "bare-clang-on-hip-5": "rocm",
    "device-libs-variable-is-stale": "rocm",
    "device-linker-absent": "hipbuild",
    "cmake-absent": "cmake.version",
}


def scene_for(case, folder):
    if case.conda and not has_conda():
        pytest.skip("old compilers come from conda-forge, through micromamba")
    if case.temp_volume and os.geteuid():
        pytest.skip("mounting a small volume needs root")
    return Scene(case, folder)


def ids(report):
    return [found["id"] for found in faults_in(report)]


@pytest.mark.parametrize(
    ("name", "checks"),
    [*QUICK.items(), *(pytest.param(*item, marks=pytest.mark.slow) for item in SLOW.items())],
)
def test_a_real_fault_is_named_and_its_fix_cures_it(name, checks, tmp_path):
    with scene_for(FAULTS[name], tmp_path) as scene:
        report = scene.doctor("--only", checks)
        assert ids(report) == FAULTS[name].causes
        scene.follow(faults_in(report))
        cured = scene.doctor("--only", checks)
        if scene.case.project != "canary":
            scene.examine("--only", "dependency.packages,network")
        built = scene.build()
    assert built.ok, built.stdout
    assert ids(cured) == []
    assert "passed" in {check["status"] for check in cured["checks"]}


@pytest.mark.parametrize(
    ("env", "unpackaged"),
    [
        ("debian-13", []),
        pytest.param("debian-sid", [], marks=pytest.mark.slow),
        pytest.param("debian-12", ["half"], marks=pytest.mark.slow),
    ],
)
def test_a_healthy_environment_draws_only_what_its_distro_lacks(env, unpackaged):
    ran = doctor_json("--env", env, "--gpu-targets", "gfx90a,gfx1030", "--deadline", "300")
    assert (ran.code, [found["subject"] for found in faults_in(ran.json)]) == (0, unpackaged)
    assert "crashed" not in {check["status"] for check in ran.json["checks"]}
    for proof in ("boost.link", "cxx.c-compiler", "cxx.for-each-n", "hipbuild.hiprtc"):
        assert ran.check(proof)["status"] == "passed"
    assert ran.check("hipbuild.offline")["status"] == "passed"


def test_five_faults_show_at_once_and_one_apply_mends_them(tmp_path):
    names = ("boost-absent", "device-libs-absent", "ninja-absent", "temp-missing")
    sqlite = Case("sqlite", ["dependency.missing"], inject="remove libsqlite3-dev")
    needs_sqlite = 'echo "find_package(SQLite3 REQUIRED)" >> "$SOURCE/CMakeLists.txt"'
    case = combine([*(FAULTS[name] for name in names), sqlite, Case("tree", inject=needs_sqlite)])
    with Scene(case, tmp_path) as scene:
        assert sorted(ids(scene.doctor())) == sorted(case.causes)
        assert not scene.build().ok
        shutil.rmtree(scene.build_dir, ignore_errors=True)

        mended = scene.doctor("fix", "--apply", "--yes")

        assert ids(mended) == []
        install = "sudo apt-get install" if os.geteuid() else "apt-get install"
        assert sum(command.startswith(install) for command in mended["plan"]["commands"]) == 1
        scene.variables |= mended["plan"]["variables"]
        built = scene.build()
    assert built.ok, built.stdout


def test_a_missing_cxx_library_hides_no_missing_package_and_invents_none(tmp_path):
    inject = "remove libstdc++-14-dev libsqlite3-dev $(installed 'libboost*-dev')"
    case = Case("bare", subject="SQLite3", project="miopen-old", inject=inject)
    with Scene(case, tmp_path) as scene:
        faults = scene.examine("--only", "cxx.headers,boost,dependency")
    errors = [found for found in faults if found["severity"] == "error"]
    causes = ["cxx.stdlib-missing", "boost.missing", "dependency.missing"]
    assert [found["id"] for found in errors] == causes
    assert errors[-1]["subject"] == "SQLite3"


def test_apply_changes_nothing_without_a_yes(tmp_path):
    with Scene(FAULTS["ninja-absent"], tmp_path) as scene:
        apply = ("fix", "--apply", "--rootfs", scene.layer.root, "--only", "dependency.build-tool")
        declined, unanswered = doctor(*apply, stdin=b"n\n"), doctor(*apply)
        assert not (scene.layer.root / "usr/bin/ninja").exists()
    assert "ninja-build" in declined.err
    assert "ninja is not on PATH" in declined.out
    assert unanswered.code == 2
    assert "--yes" in unanswered.err


@pytest.mark.parametrize(("source_uses_it", "severity"), [(True, "error"), (False, "info")])
def test_for_each_n_weighs_by_whether_the_source_uses_it(source_uses_it, severity, tmp_path):
    without = """sed -i 's/std::for_each_n(folders, 2/std::for_each(folders, folders + 2/' """
    inject = "only_gcc 8\n" + ("" if source_uses_it else f'{without} "$SOURCE/files.cpp"')
    with scene_for(Case("old", conda=["gcc-8"], inject=inject), tmp_path) as scene:
        (found,) = scene.doctor("--only", "cxx.for-each-n")["findings"]
    assert (found["id"], found["severity"]) == ("cxx.for-each-n", severity)
    assert "/usr/lib/gcc/" in found["summary"]


@pytest.mark.slow
def test_a_rig_of_sles_15s_generation_gets_zypper_advice(tmp_path):
    sles = """printf 'ID="sles"\\nVERSION_ID="15.7"\\nID_LIKE="suse"\\n' > /tmp/os-release
    mv /tmp/os-release /etc/os-release"""
    inject = f"only_gcc 7\nonly_boost 1.66\nrm /opt/boost/lib/*.a\n{sles}"
    with scene_for(Case("sles", conda=["gcc-7", "boost-1.66"], inject=inject), tmp_path) as scene:
        ran = doctor_json(
            *("--rootfs", scene.layer.root, "--project", "miopen", "--gpu-targets", "gfx90a"),
            "-DCMAKE_PREFIX_PATH=/opt/boost",
        )
    installed = {"cxx.for-each-n", "cxx.filesystem", "boost.missing", "boost.version"}
    assert set(ran.ids()) == {*installed, "boost.static-missing"}
    assert ran.finding("cxx.for-each-n")["severity"] == "warning"
    for cause in installed:
        assert any("zypper" in command for command in ran.finding(cause)["fix"]["commands"])


def test_hiprtc_is_not_blamed_for_a_bad_temp_folder_or_a_missing_gpu():
    hiprtc = ("--env", "debian-13", "--only", "hipbuild.hiprtc,targets.list")
    bad_temp = doctor_json(*hiprtc, "--gpu-targets", "gfx90a", env={"TMPDIR": "/no/such/folder"})
    assert bad_temp.ids() == ["tmpdir.unusable"]
    assert bad_temp.check("hipbuild.hiprtc")["reason"] == "needs tmpdir.usable to pass"
    if not os.path.exists("/dev/kfd"):
        no_target = doctor_json(*hiprtc)
        assert no_target.ids() == ["targets.autodetect"]
        assert no_target.check("hipbuild.hiprtc")["status"] == "passed"


def test_the_configure_command_works_as_printed(tmp_path):
    unaided = {"CMAKE_CXX_COMPILER": "", "Boost_USE_STATIC_LIBS": ""}
    with Scene(Case("bare", project="miopen-recent", defines=unaided), tmp_path) as scene:
        configure = scene.doctor()["configure"]
        scene.defines = configure["defines"]
        built = scene.build()
    assert built.ok, built.stdout
    assert configure["defines"]["Boost_USE_STATIC_LIBS"] == "OFF"
    assert any("mlir" in feature.lower() for feature in configure["disabled"])
