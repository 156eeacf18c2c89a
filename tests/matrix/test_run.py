"""Real builds in the embedded environment."""

import os
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from ci.cli import main
from ci.matrix.cell import Cell
from ci.matrix.settings import Settings
from ci.matrix.values import Source
from ci.run.scheduler import run_cells
from doctor.binary.contents import held_targets
from doctor.targets.ids import Target
from tests.support.cells import cmake_cache, commit_all, error_ids, git, log_of, write
from tests.support.commands import ROOT

MANY = {f"host/filler{n}.cpp": f"int filler{n}() {{ return {n}; }}\n" for n in range(12)}


def objects(cell):
    return {path.name.removesuffix(".o") for path in Path(cell["build_dir"]).rglob("*.cpp.o")}


def test_nox_sessions_build_the_canary_into_one_result(workshop):
    nox = ("-m", "nox", "-f", ROOT / "noxfile.py")
    with workshop.started("-t", "canary", "--", "--out", "there", command=nox) as process:
        output = process.communicate()[0]
    workshop.out = workshop.folder / "there"
    assert process.returncode == 0, output
    assert output.count("2 passed") == 1
    assert [cell["target"] for cell in workshop.cells] == ["gfx90a", "gfx1100"]
    for cell in workshop.cells:
        assert (cell["status"], cell["stage"], cell["findings"]) == ("passed", "verify", [])
        assert held_targets(Path(cell["build_dir"], "libcanary_library.so")) == {cell["target"]}
    assert all((workshop.out / name).exists() for name in ("junit.xml", "report.html"))


def test_an_unchanged_cell_compiles_nothing_and_leaves_the_source_alone(warm):
    warm.one(*warm.flags)
    before = {path: path.stat().st_mtime_ns for path in (warm.source, *warm.source.rglob("*"))}
    log = log_of(warm.one(*warm.flags))
    assert "Building" not in log
    assert "Nothing has changed since the doctor" in log
    assert {path: path.stat().st_mtime_ns for path in before} == before


def test_every_error_is_placed_in_the_users_tree_and_failed_reruns_it(warm):
    write(warm.source, {"host/a.cpp": "int a = first;\n", "host/b.cpp": "int b = second;\n"})
    ran = warm.run(*warm.flags, "-j", "1")
    (cell,) = warm.cells
    assert (ran.code, cell["status"], cell["stage"]) == (1, "failed", "build")
    assert error_ids(cell) == ["code.error", "code.error"]
    evidence = cell["findings"][0]["evidence"][0]
    assert log_of(cell).splitlines()[evidence["line"] - 1].startswith(f"{warm.source}/host/")
    assert "code.error" in ran.out
    assert shlex.split(cell["reproduce"])[:4] == ["rocm-ci", "run", "--cell", cell["id"]]

    write(warm.source, {"host/a.cpp": "", "host/b.cpp": ""})
    warm.one("--failed")


@pytest.mark.slow
def test_other_cells_go_on_and_only_infrastructure_is_retried(warm):
    write(warm.folder, {"rocm-ci.toml": '[env.gone]\nimage = "localhost/no-such-image:1"\n'})
    flags = (*warm.flags, "--env", "gone,debian-13", "--engine", "bubblewrap")
    ran = warm.run(*flags, "--retries", "1")
    gone, passed = warm.cells
    assert ran.code == 3
    assert (gone["status"], gone["stage"], len(gone["retries"])) == ("failed", "environment", 1)
    assert "retry 1 of 1" in ran.err
    assert (passed["status"], passed["retries"]) == ("passed", [])

    ran = warm.run("--failed", "--retries", "0")
    assert "debian-13" not in ran.err
    assert {cell["env"]: cell["status"] for cell in warm.cells} == {
        "gone": "failed",
        "debian-13": "passed",
    }
    assert [cell["env"] for cell in warm.cells if cell["carried_over"]] == ["debian-13"]

    write(warm.source, {"host/one.cpp": "#error since then\n"})
    ran = warm.run("--failed", "--retries", "0")
    assert "the source has changed" in ran.err
    assert [(cell["status"], cell["carried_over"]) for cell in warm.cells] == [
        ("failed", False)
    ] * 2


def test_a_file_that_is_replaced_by_an_older_one_is_compiled(warm):
    warm.one(*warm.flags)
    write(warm.source, {"host/one.cpp": "#error older\n"})
    os.utime(warm.source / "host/one.cpp", (0, 1_000_000))
    assert error_ids(warm.one(*warm.flags, status="failed")) == ["code.error"]


@pytest.mark.slow
def test_a_failed_configure_leaves_no_poisoned_cache(warm):
    poison = 'set(PROBED bad CACHE STRING "")\nmessage(FATAL_ERROR "no such thing")\n'
    write(warm.source, {"more.cmake": poison})
    assert warm.one(*warm.flags, status="failed")["stage"] == "configure"
    write(warm.source, {"more.cmake": 'set(PROBED good CACHE STRING "")\n'})
    assert cmake_cache(warm.one(*warm.flags))["PROBED"] == "good"


def test_verify_catches_a_project_that_ignores_the_target(warm):
    override = 'set_property(TARGET hip::device PROPERTY INTERFACE_COMPILE_OPTIONS "{}")\n'
    write(warm.source, {"more.cmake": override.format("-xhip;--offload-arch=gfx906")})
    cell = warm.one(*warm.flags, status="failed")
    assert (cell["stage"], error_ids(cell)) == ("verify", ["targets.no-code-object"])
    assert "gfx906, not gfx90a" in cell["findings"][0]["summary"]


def test_the_doctor_blocks_a_target_that_the_compiler_lacks(warm):
    cell = warm.one("--source", warm.source, "--gpu-targets", "gfx1201", status="blocked")
    assert (cell["stage"], cell["build_dir"]) == ("doctor", None)
    assert error_ids(cell) == ["targets.unsupported"]


def test_another_checkout_builds_from_the_cache_and_smoke_follows_its_change(warm, tmp_path):
    copy = shutil.copytree(warm.source, tmp_path / "a copy")
    big = "// " + "long " * 50 + "\n"
    changing = {"host/edited.cpp": big, "host/user.cpp": f'{big}#include "outer.hpp"\n'}
    headers = {"host/outer.hpp": '#include "inner.hpp"\n', "host/inner.hpp": ""}
    write(copy, {**MANY, **changing, **headers, "host/untouched.cpp": big, "unused.hpp": ""})
    base = commit_all(copy)
    write(copy, {"host/edited.cpp": big * 2, "host/inner.hpp": "\n", "unused.hpp": "\n"})

    cell = warm.one("--source", copy, "--gpu-targets", "gfx90a", "--base", base)
    assert {"kernel.cpp", "edited.cpp"} <= objects(cell)
    assert (cell["coverage"]["affected"], cell["coverage"]["unchecked"]) == (2, 0)
    assert "untouched.cpp" not in objects(cell)
    assert cell["uncompiled_changes"] == ["unused.hpp"]
    assert cell["cache_hit_rate"] == pytest.approx(2 / len(objects(cell)))
    assert git(copy, "status", "--porcelain", "--ignored").count("\n") == 2


def test_a_change_behind_an_old_error_is_listed_as_not_compiled(warm, monkeypatch):
    write(warm.source, {"host/late.cpp": ""})
    warm.one(*warm.flags)
    gate = "add_custom_target(gate false)\ncmake_language(DEFER CALL add_dependencies host gate)"
    write(warm.source, {"more.cmake": gate, "host/late.cpp": "int late;\n"})
    monkeypatch.setenv("ROCM_CI_CACHE", str(warm.cache))
    settings = Settings(
        source=Source(warm.source), changes=("host/late.cpp", "kernel.cpp"), out=warm.out
    )
    (result,) = run_cells([Cell("cmake", "debian-13", (Target("gfx90a"),))], settings)
    assert (result.status, result.uncompiled_changes) == ("failed", ("host/late.cpp",))


def test_full_installs_and_test_is_skipped_or_failed_without_a_gpu(warm, monkeypatch, capsys):
    monkeypatch.setattr(
        "ci.cell.sandbox.gpu_access.usable_gpus", lambda _: [SimpleNamespace(target="gfx1100")]
    )
    assert in_process(warm, monkeypatch, "--depth", "test") == 0
    (cell,) = warm.cells
    assert (cell["status"], cell["stage"]) == ("skipped", "test")
    assert "no usable gfx90a GPU, only gfx1100" in cell["reason"]
    assert cell["reason"] in capsys.readouterr().out
    assert Path(cell["build_dir"], "../install/lib/libhost.a").exists()

    assert in_process(warm, monkeypatch, "--depth", "test", "--require-gpu") == 1
    assert error_ids(warm.cells[0]) == ["gpu.absent"]


def test_each_test_has_a_result_where_there_is_a_gpu(warm, monkeypatch):
    tests = """enable_testing()
        add_test(good true)
        add_test(bad sh -c "seq 70000 && echo 'got <3>' && false")
        add_test(unbuilt no-such-program)
        add_test(excused sh -c "exit 77")
        set_tests_properties(excused PROPERTIES SKIP_RETURN_CODE 77)\n"""
    write(warm.source, {"more.cmake": tests})
    monkeypatch.setattr(
        "ci.cell.sandbox.gpu_access.usable_gpus", lambda _: [SimpleNamespace(target="gfx90a")]
    )
    assert in_process(warm, monkeypatch, "--depth", "test") == 1
    results = {test["name"]: test for test in warm.cells[0]["tests"]}
    statuses = {name: test["status"] for name, test in results.items()}
    assert statuses == {
        "good": "passed",
        "bad": "failed",
        "unbuilt": "failed",
        "excused": "skipped",
    }
    assert "got <3>" in results["bad"]["output"]


def in_process(workshop, monkeypatch, *flags):
    monkeypatch.setenv("ROCM_CI_CACHE", str(workshop.cache))
    monkeypatch.delenv("CCACHE_DIR", raising=False)
    monkeypatch.chdir(workshop.folder)
    return main(["run", *map(str, workshop.flags), *flags])


def test_a_bug_in_one_cell_fails_only_that_cell(warm, monkeypatch, take_crashes):
    def verify(job, *_, **__):
        assert job.cell.variant != "static"

    monkeypatch.setattr("ci.cell.stages.verify", verify)
    write(warm.folder, {"rocm-ci.toml": "[variant.static]"})
    assert in_process(warm, monkeypatch, "--variant=static,default", "-j1") == 1
    broken, sound = warm.cells
    assert (broken["status"], sound["status"]) == ("failed", "passed")
    assert "Traceback" in log_of(broken)
    assert "AssertionError" in take_crashes()


def test_a_wrong_ref_leaves_the_last_results_alone(warm, tmp_path):
    commit_all(repository := write(tmp_path / "repository", {"CMakeLists.txt": ""}))
    before = warm.one(*warm.flags)
    ran = warm.run("--project=cmake", "--source", repository, "--ref", "absent")
    assert (ran.code, warm.cells) == (2, [before])
    assert (warm.out / "report.html").exists()


def test_secrets_stay_out_of_the_log_and_the_results(warm):
    write(warm.source, {"more.cmake": 'message(FATAL_ERROR "https://me:hunter2pw@host.invalid")'})
    cell = warm.one(*warm.flags, status="failed")
    assert "host.invalid" in log_of(cell)
    assert "hunter2pw" not in log_of(cell) + (warm.out / "results.json").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("env", ["debian-12", "debian-sid"])
def test_the_canary_builds_on_other_generations(workshop, env):
    assert workshop.one("--cell", f"canary/{env}/gfx90a")["stage"] == "verify"


@pytest.mark.slow
def test_the_clients_use_the_installed_libraries(workshop):
    ran = workshop.run("--project", "ck-client,miopen-client", "--gpu-targets", "gfx90a,gfx1100")
    assert ran.code == 0, ran.out
    for cell in workshop.cells:
        assert held_targets(Path(cell["build_dir"], cell["project"])) == {cell["target"]}
        loaded = "loaded MIOpen" if cell["project"] == "miopen-client" else "loaded DevicePool2d"
        assert loaded in log_of(cell)
