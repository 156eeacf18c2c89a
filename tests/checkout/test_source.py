"""An incomplete clone, options that do not suit a tree, and tools of another age."""

import os
import shutil
import subprocess

import pytest

from tests.support.commands import doctor_json
from tests.support.layers import base_root
from tests.support.standins import make_standin

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
GIT_SETTINGS = {
    "user.name": "test",
    "user.email": "test@example.invalid",
    "protocol.file.allow": "always",
}
GIT_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_COUNT": str(len(GIT_SETTINGS)),
    **{f"GIT_CONFIG_KEY_{n}": key for n, key in enumerate(GIT_SETTINGS)},
    **{f"GIT_CONFIG_VALUE_{n}": value for n, value in enumerate(GIT_SETTINGS.values())},
}


def sh(folder, *commands):
    script = "\n".join(commands)
    subprocess.run(["sh", "-ec", script], cwd=folder, env=os.environ | GIT_VARIABLES, check=True)


def commit(folder):
    sh(folder, "git init -q", "git add .", "git commit -qm files")


def on_host(only, source, *defines):
    """Without running the tree, as on a machine that has no CMake."""
    options = (f"-D{define}" for define in defines)
    return doctor_json("--only", only, "--no-configure", "--source", source, *options)


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
def test_a_clone_without_its_lfs_data_is_mended_by_the_fix(write, tmp_path):
    origin = write({"": "", "src/kernels/gfx90a.kdb.bz2": "kernels"})
    sh(origin, "git init -q", "git lfs install --local", "git lfs track '*.bz2'")
    commit(origin)
    sh(tmp_path, f"GIT_LFS_SKIP_SMUDGE=1 git clone -q file://{origin} 'my clone'")
    found = on_host("source", tmp_path / "my clone").finding("source.lfs-pointer")
    assert (found["severity"], found["subject"]) == ("warning", "gfx90a.kdb.bz2")
    sh(tmp_path, *found["fix"]["commands"])
    assert on_host("source", tmp_path / "my clone").ids() == []


def test_a_pointer_that_the_build_unpacks_is_an_error_and_an_archive_cannot_pull(write):
    source = write({"": "", "src/kernels/a.kdb.bz2": POINTER, "src/kernels/b.db.bz2": POINTER})
    found = on_host("source", source).finding("source.lfs-pointer")
    assert (found["severity"], found["subject"]) == ("error", "b.db.bz2")
    assert found["fix"]["commands"] == []


def test_dvc_data_is_missed_until_it_is_there(write):
    listing = "deps:\n- path: input\nouts:\n- md5: 0\n  size: 9\n  path: gfx942.kdb.bz2\n"
    source = write({"": "", "src/kernels/gfx942.kdb.bz2.dvc": listing, ".git/HEAD": ""})
    found = on_host("source", source).finding("source.lfs-pointer")
    assert [item["file"] for item in found["evidence"]] == ["src/kernels/gfx942.kdb.bz2"]
    assert found["fix"]["commands"][-1].startswith("dvc ")
    write({"src/kernels/gfx942.kdb.bz2": "kernels"})
    assert on_host("source", source).ids() == []


def test_an_empty_submodule_is_an_error_only_when_the_build_enters_it(write, tmp_path):
    commit(write({"CMakeLists.txt": ""}, folder="fin"))
    origin = make_standin("miopen-old", tmp_path / "origin")
    sh(origin, "git init -q", f"git submodule add -q {tmp_path}/fin fin")
    commit(origin)
    sh(tmp_path, "git clone -q origin clone")
    clone = tmp_path / "clone"
    assert on_host("source", clone).finding("source.submodule")["severity"] == "info"
    found = on_host("source", clone, "MIOPEN_ENABLE_FIN=ON").finding("source.submodule")
    assert (found["severity"], found["fix"]["without"]) == ("error", {"MIOPEN_ENABLE_FIN": "OFF"})
    sh(tmp_path, *found["fix"]["commands"])
    assert on_host("source", clone, "MIOPEN_ENABLE_FIN=ON").json["findings"] == []


def test_a_sparse_checkout_that_lacks_shared_files_is_mended_by_the_fix(write):
    project = "project(MIOpen)\ninclude(${PROJECT_SOURCE_DIR}/../../shared/ctest/Labels.cmake)"
    top = write({"projects/miopen/CMakeLists.txt": project, "shared/ctest/Labels.cmake": ""})
    commit(top)
    sh(top, "git sparse-checkout set projects/miopen")
    found = on_host("source", top).finding("dependency.missing")
    assert found["subject"] == "shared/ctest"
    sh(top, *found["fix"]["commands"])
    assert on_host("source", top).ids() == []


@pytest.mark.parametrize(
    ("kind", "define", "cause", "advice"),
    [
        ("ck-old", "GPU_ARCHS=gfx90a", "option.unknown", "Use GPU_TARGETS"),
        ("ck-recent", "INSTANCES_ONLY=ON", "option.unknown", "GPU_ARCHS"),
        ("miopen-old", "MIOPEN_USE_HIPBLASLT=OFF", "option.unknown", "Leave it out"),
        ("miopen-old", "MIOPEN_USE_COMPOSABLE_KERNEL=0", "option.unknown", "COMPOSABLEKERNEL?"),
        ("ck-old", "INSTANCES_ONLY=OFF", "option.misread", "-UINSTANCES_ONLY"),
        ("ck-recent", "DTYPES=fp16;pf32", "option.misread", "-DDTYPES='fp16;fp32'"),
        ("ck-recent", "DTYPES=FP16,bf16", "option.misread", "-DDTYPES='fp16;bf16'"),
        ("ck-recent", "DTYPES=tf32", "option.misread", "knows bf16"),
        ("ck-recent", "DTYPE=fp16", "option.unknown", "Did you mean DTYPES?"),
        ("miopen-old", "MIOPEN_BACKEND=hip", "option.misread", "Did you mean HIP?"),
    ],
)
def test_an_option_that_will_not_do_what_was_meant(tmp_path, kind, define, cause, advice):
    ran = on_host("option", make_standin(kind, tmp_path), define)
    assert ran.ids() == [cause]
    assert advice in ran.finding(cause)["fix"]["text"]


def test_options_for_the_tree_for_cmake_and_for_packages_draw_nothing(tmp_path):
    defines = (
        *("DTYPES=fp16;int8", "BUILD_DEV=OFF", "GPU_TARGETS=gfx90a", "CMAKE_BUILD_TYPE=Debug"),
        *("hip_DIR=/x", "ROCM_SYMLINK_LIBS=OFF", "Python3_EXECUTABLE=/x", "CK_USE_CODEGEN:BOOL=ON"),
    )
    assert on_host("option", make_standin("ck-recent", tmp_path), *defines).ids() == []


def test_a_macro_joined_to_text_breaks_only_with_offline_compiler_paths(write):
    option = 'option(MIOPEN_OFFLINE_COMPILER_PATHS_V2 "" OFF)'
    source = write({"": option, "src/build.cpp": '\nfail("no " MIOPEN_HIP_COMPILER " here");'})
    assert on_host("option", source).ids() == []
    found = on_host("option", source, "MIOPEN_OFFLINE_COMPILER_PATHS_V2=1").finding("code.error")
    assert (found["evidence"][0]["file"], found["evidence"][0]["line"]) == ("src/build.cpp", 2)
    write({"src/build.cpp": 'fail("no " + std::string(MIOPEN_HIP_COMPILER) + " here");'})
    assert on_host("option", source, "MIOPEN_OFFLINE_COMPILER_PATHS_V2=1").ids() == []


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("2.20.0", []),
        ("3.0.0", [("rocm.too-old", "info")]),
        ("3.3.0", [("rocm.too-old", "warning")]),
    ],
)
def test_a_source_newer_than_hip(check, write, version, expected):
    ran = check("rocm.source-age", "--source", write(f"rocm_setup_version(VERSION {version})"))
    assert [(found["id"], found["severity"]) for found in ran.json["findings"]] == expected


def test_a_source_older_than_hip_is_told_the_tag_and_the_environment(check, write):
    source = write({"": "", "CHANGELOG.md": "## hipAny 1.0 for ROCm 5.2.0"}, name="any")
    found = check("rocm.source-age", "--source", source).finding("rocm.too-new")
    assert found["severity"] == "warning"
    assert "rocm-5.7.*" in found["fix"]["text"]
    assert "--env debian-12`" in found["fix"]["text"]


@pytest.mark.slow
def test_a_distros_hip_is_advised_only_for_a_source_that_it_can_build(check, write, layer):
    layer.sh(
        "rm -r /etc/os-release /usr/bin/hip* /usr/include/hip /usr/lib/*/cmake/hip*"
        " /usr/lib/*/libamdhip64*; printf 'ID=debian\\nVERSION_ID=12\\n' > /etc/os-release"
    )

    def fix_for(version):
        source = write(f"rocm_setup_version(VERSION {version})")
        return check("rocm", "--source", source, root=layer.root).finding("rocm.not-found")["fix"]

    assert "apt-get install" in " ".join(fix_for("2.17.0")["commands"])
    assert (fix_for("3.3.0")["commands"], "--env " in fix_for("3.3.0")["text"]) == ([], True)


OLD_PROJECT = {
    "": "add_subdirectory(old)",
    "old/CMakeLists.txt": "cmake_minimum_required(VERSION 2.8)",
}


def test_old_projects_and_werror_are_fine_with_tools_of_their_time(check, write, tmp_path):
    assert check("cmake.policies", "--source", write(OLD_PROJECT)).ids() == []
    assert check("cxx.werror", "--source", make_standin("ck-old", tmp_path / "ck")).ids() == []


@pytest.mark.slow
def test_cmake_4_refuses_an_old_minimum_until_the_fix(check, configure, write):
    sid, source, gcc = base_root("debian-sid"), write(OLD_PROJECT), {"CMAKE_CXX_COMPILER": "g++"}
    found = check("cmake.policies", "--source", source, root=sid).finding("cmake.policy-minimum")
    assert not configure(source, gcc, root=sid).ok
    cure = found["fix"]["defines"]
    assert configure(source, gcc | cure, root=sid).ok
    assert check("cmake.policies", "--source", source, root=sid, defines=cure).ids() == []


@pytest.mark.slow
def test_only_a_new_clangs_own_warnings_are_turned_off(check, configure, inside, write):
    sid = base_root("debian-sid")
    files = {
        "": """
            add_compile_options(-Weverything -Wno-missing-prototypes -Wno-c++98-compat -Werror)
            add_library(ck OBJECT two.cpp)
        """,
        "two.cpp": """
            struct S { S(); S(const S&); };
            S either(bool first) { S x, y; if(first) return x; return y; }
        """,
    }
    source = write(files, name="composable_kernel")
    ran = check("cxx.werror,cxx.compiler", "--source", source, root=sid)
    clang = {"CMAKE_CXX_COMPILER": ran.json["facts"]["compiler"]["path"]}
    fix = ran.finding("cxx.werror")["fix"]["defines"]
    for defines, builds in ((clang, False), (clang | fix, True)):
        assert configure(source, defines, root=sid).ok
        assert inside("ninja", "-C", "build", root=sid).ok is builds
    assert check("cxx.werror", "--source", source, root=sid, defines=fix).ids() == []
    write({"two.cpp": "int no_return() {}"})
    assert "-Wreturn-type" in inside("ninja", "-C", "build", root=sid).stdout
