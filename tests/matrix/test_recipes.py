"""The MIOpen and CK recipes, on stand-ins that take those projects' options."""

from pathlib import Path

import pytest

from doctor.binary.contents import held_targets
from tests.support.cells import cmake_cache, commit_all, error_ids, git, log_of, write
from tests.support.standins import make_standin

EMBEDDING = """
add_custom_command(OUTPUT inlined_kernels/batch_0.cpp.hpp COMMAND false)
file(GLOB fillers filler*.cpp)
target_sources(MIOpen PRIVATE ${fillers} inlined_kernels/batch_0.cpp.hpp)
"""


def cell_flags(source, cell):
    project, _, rest = cell.partition("/")
    return ("--source", source, "--cell", f"{project}/debian-13/{rest}")


def objects(cell):
    return {path.name: path for path in Path(cell["build_dir"]).rglob("*.cpp.o")}


@pytest.mark.slow
def test_miopen_smoke_lists_what_is_off_and_compiles_a_kernel(workshop):
    source = make_standin("miopen-recent", workshop.folder / "MIOpen")
    lists = source / "src/CMakeLists.txt"
    write(
        source,
        {lists: lists.read_text() + EMBEDDING, **{f"src/filler{n}.cpp": "" for n in range(12)}},
    )
    flags = cell_flags(source, "miopen/gfx1100")

    cell = workshop.one(*flags)
    assert {name for name in objects(cell) if not name.startswith("MIOpen")} == {
        "tmp_dir.cpp.o",
        "handlehip.cpp.o",
        "tensor.cpp.o",
    }
    assert held_targets(objects(cell)["MIOpenVecAdd.cpp.o"]) == {"gfx1100"}
    assert "rocMLIR" in cell["disabled"]
    assert cmake_cache(cell)["MIOPEN_USE_MLIR"] == "OFF"
    assert "MIOPEN_STANDALONE_BUILD" not in cmake_cache(cell)

    assert "rocMLIR" in workshop.one(*flags, "--strict", status="blocked")["reason"]

    write(source, {"src/kernels/MIOpenVecAdd.cpp": "__global__ void add() { broken }\n"})
    cell = workshop.one(*flags, status="failed")
    assert (cell["stage"], error_ids(cell)) == ("verify", ["code.error"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "project"),
    [
        *(("miopen-old", "miopen"), ("miopen-recent", "miopen"), ("monorepo", "miopen")),
        *(("ck-old", "ck"), ("ck-recent", "ck"), ("monorepo", "ck")),
    ],
)
def test_every_form_goes_through_every_depth(workshop, kind, project):
    flags = cell_flags(make_standin(kind, workshop.folder / kind), f"{project}/gfx90a")
    cell = workshop.one(*flags, "--depth=configure")
    assert (cell["stage"], objects(cell)) == ("configure", {})
    prefix = Path(cell["build_dir"]).with_name("install")
    assert workshop.one(*flags, "--depth=smoke")["stage"] == "verify"
    assert not prefix.exists()
    workshop.one(*flags, "--depth=full")
    assert list(prefix.glob("lib/cmake/*/*onfig.cmake"))
    workshop.run(*flags, "--depth=test")
    assert workshop.cells[0]["stage"] == "test"
    assert workshop.cells[0]["status"] in ("passed", "skipped")
    assert project != "miopen" or list(Path(workshop.cells[0]["build_dir"]).rglob("test_tensor"))


@pytest.mark.slow
def test_ck_smoke_takes_cheap_instances_for_every_target(workshop):
    source = make_standin("ck-recent", workshop.folder / "ck")
    lists = source / "library/CMakeLists.txt"
    costly = "file(GLOB costly src/*.cpp)\nadd_library(costly OBJECT ${costly})\n"
    instances = {f"library/src/device_gemm{n}_instance.cpp": "" for n in range(12)}
    write(source, {lists: lists.read_text() + costly, **instances})
    built = objects(workshop.one(*cell_flags(source, "ck/gfx90a+gfx1100")))
    pooling = "device_max_pool2d_fwd_instance.cpp.o"
    assert set(built) == {"host_tensor.cpp.o", pooling}
    assert held_targets(built[pooling]) == {"gfx90a", "gfx1100"}


@pytest.mark.slow
def test_variants_shape_the_build(workshop):
    source = make_standin("monorepo", workshop.folder / "rocm-libraries")

    def built(cell):
        result = workshop.one(*cell_flags(source, cell), "--depth=full")
        return result, Path(result["build_dir"])

    cell, build = built("ck/gfx90a+gfx1100/fp16+codegen+profiler+no-werror")
    assert cmake_cache(cell)["GPU_ARCHS"] == "gfx90a;gfx1100"
    assert cmake_cache(cell)["DTYPES"] == "fp16"
    assert "headers.cpp.o" in objects(cell)
    assert list(build.rglob("ckProfiler"))

    cell, build = built("miopen/gfx90a/debug+static+nogpu")
    assert cmake_cache(cell)["MIOPEN_BACKEND"] == "HIPNOGPU"
    assert b".debug_info" in next(build.rglob("libMIOpen.a")).read_bytes()

    cell, build = built("ck/gfx90a/asan")
    pooling = objects(cell)["device_max_pool2d_fwd_instance.cpp.o"]
    assert held_targets(pooling) == {"gfx90a:xnack+"}
    assert b"__asan_" in pooling.read_bytes()


@pytest.mark.slow
def test_werror_goes_on_and_off(workshop):
    unused = "\n[[deprecated]] int old() { return 1; }\nint fresh() { return old(); }\n"
    ck = make_standin("ck-old", workshop.folder / "ck")
    miopen = make_standin("miopen-old", workshop.folder / "MIOpen")
    for path in (ck / "library/src/utility/host_tensor.cpp", miopen / "src/tensor.cpp"):
        path.write_text(path.read_text() + unused)
    assert error_ids(workshop.one(*cell_flags(ck, "ck/gfx90a"), status="failed")) == ["cxx.werror"]
    workshop.one(*cell_flags(ck, "ck/gfx90a/no-werror"))
    cell = workshop.one(*cell_flags(miopen, "miopen/gfx90a/werror"), status="failed")
    assert error_ids(cell) == ["cxx.werror"]


def test_a_variant_that_the_tree_cannot_have_is_skipped_with_the_reason(workshop):
    source = make_standin("ck-old", workshop.folder / "ck")
    cell = workshop.one(*cell_flags(source, "ck/gfx90a/codegen"), status="skipped")
    assert "CK_USE_CODEGEN" in cell["reason"]


@pytest.mark.slow
@pytest.mark.parametrize("form", ["old", "recent", "monorepo"])
def test_the_chain_builds_ck_then_miopen_then_the_clients(workshop, form):
    if form == "monorepo":
        source = make_standin(form, workshop.folder / form)
        ck = source / "projects/composablekernel"
    else:
        source = make_standin(f"miopen-{form}", workshop.folder / "MIOpen")
        ck = make_standin(f"ck-{form}", workshop.folder / "ck")
        write(source, {"requirements.txt": f"ROCm/composable_kernel@{commit_all(ck)} -DA=b\n"})
        write(workshop.folder, {"rocm-ci.toml": f'[project.ck]\nsource = "{ck.as_uri()}"\n'})
        write(ck, {"CMakeLists.txt": "later, and broken"})
        commit_all(ck)
    flags = (*cell_flags(source, "miopen/gfx90a/chain"), "--depth=full")

    cell = workshop.one(*flags)
    ck_prefix = Path(cmake_cache(cell)["composable_kernel_DIR"]).parents[2]
    assert ck_prefix.is_relative_to(workshop.cache)
    assert not list(ck_prefix.parent.rglob("profiler.cpp.o"))
    assert "composable_kernel" not in cell["disabled"]
    assert "loaded MIOpen" in log_of(cell)
    assert "=== verify ck-client ===" in log_of(cell)

    again = log_of(workshop.one(*flags))
    assert "reusing the installed ck" in again
    # Only a kernel that needs parameters is tried again.
    assert all("MIOpenFill.cpp" in line for line in again.splitlines() if "Building" in line)
    if form == "monorepo":
        instance = next(ck.rglob("device_grouped_conv2d_fwd_instance.cpp"))
        instance.write_text(instance.read_text() + "int changed = 1;\n")
        assert "reusing" not in log_of(workshop.one(*flags))


@pytest.mark.slow
def test_the_test_framework_is_fetched_ahead(workshop):
    framework = write(workshop.folder / "googletest", {"README": ""})
    declared = f"GTest GIT_REPOSITORY {framework.as_uri()} GIT_TAG {commit_all(framework)}"
    source = make_standin("ck-recent", workshop.folder / "ck")
    write(source, {"cmake/gtest.cmake": f"FetchContent_Declare({declared})"})
    workshop.run(*cell_flags(source, "ck/gfx90a"), "--depth=test")
    (cell,) = workshop.cells
    assert (cell["stage"], cell["disabled"]) == ("test", {})
    assert list(Path(cell["build_dir"]).rglob("test_blocks"))


@pytest.mark.slow
def test_a_worktree_builds_and_its_history_is_readable(workshop):
    main = make_standin("ck-old", workshop.folder / "ck")
    commit = commit_all(main)
    git(main, "worktree", "add", "--detach", workshop.folder / "worktree")
    cell = workshop.one(*cell_flags(workshop.folder / "worktree", "ck/gfx90a"), "--depth=configure")
    assert commit in Path(cell["build_dir"], "include/ck/version.h").read_text()
