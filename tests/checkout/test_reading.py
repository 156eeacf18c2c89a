"""What a tree is found to need, before any machine is asked."""

import pytest

from doctor.checkout import locate, read_checkout
from envs.support.errors import UsageError
from tests.support.standins import make_standin

AI_OFF = {"MIOPEN_ENABLE_AI_KERNEL_TUNING": "OFF", "MIOPEN_ENABLE_AI_IMMED_MODE_FALLBACK": "OFF"}


def needs(root, **defines):
    return {need.name: dict(need.without) for need in read_checkout(root, None, defines).needs}


def test_each_need_of_miopen_comes_with_the_options_that_remove_it(tmp_path):
    assert needs(make_standin("miopen-recent", tmp_path)) == {
        **{name: {} for name in ("rocm-cmake", "hip", "boost", "bzip2", "bzip2-program")},
        **{name: {} for name in ("nlohmann-json", "half")},
        "sqlite3": {"MIOPEN_ENABLE_SQLITE": "OFF", "MIOPEN_ENABLE_SQLITE_KERN_CACHE": "OFF"},
        "comgr": {"MIOPEN_USE_COMGR": "OFF", "MIOPEN_USE_HIPRTC": "OFF"},
        "hiprtc": {"MIOPEN_USE_COMGR": "OFF", "MIOPEN_USE_HIPRTC": "OFF"},
        "rocblas": {"MIOPEN_USE_ROCBLAS": "OFF"},
        "hipblas": {"MIOPEN_USE_HIPBLASLT": "OFF"},
        "hipblaslt": {"MIOPEN_USE_HIPBLASLT": "OFF"},
        "rocrand": {"MIOPEN_BUILD_DRIVER": "OFF"},
        "composable-kernel": {"MIOPEN_USE_COMPOSABLEKERNEL": "OFF"},
        "rocmlir": {"MIOPEN_USE_MLIR": "OFF"},
        "frugally-deep": AI_OFF,
        "eigen": AI_OFF,
        "gtest": {"BUILD_TESTING": "OFF"},
    }


@pytest.mark.parametrize(
    ("defines", "gone"),
    [
        ({"MIOPEN_BACKEND": "HIPNOGPU"}, {"comgr", "hiprtc", "rocrand"}),
        ({"BUILD_SHARED_LIBS:BOOL": "0"}, {"rocmlir"}),
        ({"MIOPEN_ENABLE_AI_KERNEL_TUNING": "off"}, set()),
    ],
)
def test_defaults_follow_the_options_given(tmp_path, defines, gone):
    root = make_standin("miopen-recent", tmp_path)
    assert set(needs(root)) - set(needs(root, **defines)) == gone


@pytest.mark.parametrize(
    ("kind", "project", "expected"),
    [
        ("miopen-old", None, ("miopen", "3.0.0", "3.11", 17, None, ("C", "CXX"), False)),
        ("ck-old", None, ("ck", "1.1.0", "3.14", 17, None, ("C", "CXX"), True)),
        ("ck-recent", None, ("ck", "1.1.0", "3.14", 17, "3.8", ("CXX", "HIP"), True)),
        ("monorepo", None, ("miopen", "3.5.2", "3.25", 20, None, ("CXX",), False)),
        ("monorepo", "ck", ("ck", "1.2.0", "3.21", 20, "3.8", ("CXX", "HIP"), True)),
    ],
)
def test_versions_and_languages(tmp_path, kind, project, expected):
    tree = read_checkout(make_standin(kind, tmp_path), project)
    versions = tree.version, tree.cmake_minimum, tree.cxx_standard, tree.python_minimum
    assert (tree.project, *versions, tree.languages, tree.werror) == expected


def test_boost_is_asked_for_the_way_each_generation_asks(tmp_path):
    old, recent, current = (
        make_standin(kind, tmp_path / kind) for kind in ("miopen-old", "miopen-recent", "monorepo")
    )
    boost = read_checkout(old).boost
    assert (boost.components, boost.config_only, boost.static) == (("filesystem",), False, True)
    boost = read_checkout(recent, defines={"Boost_USE_STATIC_LIBS": "OFF"}).boost
    assert (boost.config_only, boost.static) == (True, False)
    assert read_checkout(current).boost is None


def test_options_include_those_not_reached_and_those_only_tested(write):
    tree = read_checkout(
        write(
            {
                "": """
                    # GPU_ARCH is gone.
                    option(EXTRA "with (brackets)" OFF)
                    set(LEVEL 3 CACHE STRING "")
                    if(GPU_ARCHS AND EXTRA)
                      add_subdirectory(extra)
                    endif()
                """,
                "extra/CMakeLists.txt": 'option(DEEP "" ON)',
            }
        )
    )
    assert tree.options == {"EXTRA": "OFF", "LEVEL": "3", "DEEP": "ON"}
    assert [tree.has(name) for name in ("GPU_ARCHS", "DEEP", "GPU_ARCH")] == [True, True, False]


@pytest.mark.parametrize(
    "script",
    [
        "execute_process(COMMAND x OUTPUT_VARIABLE said)\nif(said)\n@\nendif()",
        'set(said "")\nsome_command(said)\nif(NOT said)\n@\nendif()',
        "find_package(other)\nif(NOT other_FEATURE)\n@\nendif()",
        "if(NOT TARGET zlib)\n@\nendif()",
        "if(NOT EXISTS /opt/thing)\n@\nendif()",
        "if(CMAKE_SIZEOF_VOID_P EQUAL 4)\nreturn()\nendif()\n@",
        "if(CMAKE_SIZEOF_VOID_P EQUAL 4)\nset(skip 1)\nendif()\nif(NOT skip)\n@\nendif()",
        "file(STRINGS x lines)\nforeach(line ${lines})\n@\nendforeach()",
        "macro(leave)\nif(CMAKE_X)\nreturn()\nendif()\nendmacro()\nleave()\n@",
        "if(WIN32)\n@\nendif()",
        "function(never_called)\n@\nendfunction()",
        "#[[\n@\n]]",
    ],
)
def test_what_may_not_be_reached_is_no_need(write, script):
    assert needs(write(script.replace("@", "find_package(ZLIB REQUIRED)"))) == {}


@pytest.mark.parametrize(
    "script",
    [
        'if(CMAKE_X)\nmessage(FATAL_ERROR "no")\nendif()\n@',
        "if(CMAKE_X OR UNIX)\n@\nendif()",
        "if(CMAKE_X)\nset(a 1)\nelse()\nset(a 1)\nendif()\nif(a)\n@\nendif()",
        "function(leave)\nif(CMAKE_X)\nreturn(PROPAGATE a)\nendif()\nendfunction()\nleave()\n@",
        "function(a)\n@\nendfunction()\nfunction(b)\na()\nendfunction()\nadd_subdirectory(x)",
        "file(GLOB found x/*.txt)\nforeach(file ${found})\n@\nendforeach()",
        "foreach(index RANGE 500)\n@\nendforeach()",
    ],
)
def test_doubt_does_not_spread_further_than_it_must(write, script):
    files = {
        "": script.replace("@", "find_package(ZLIB REQUIRED)"),
        "x/CMakeLists.txt": "add_subdirectory(y)",
        "x/y/CMakeLists.txt": "b()",
    }
    assert needs(write(files)) == {"ZLIB": {}}


def test_an_option_is_no_way_out_while_something_still_links_the_package(write):
    script = """
        option(USE_SQLITE "" ON)
        if(USE_SQLITE)
          find_package(SQLite3 REQUIRED)
        endif()
        add_subdirectory(tools)
    """
    assert needs(write({"": script, "tools/CMakeLists.txt": ""})) == {
        "sqlite3": {"USE_SQLITE": "OFF"}
    }
    tool = "target_link_libraries(converter SQLite::SQLite3)"
    assert needs(write({"": script, "tools/CMakeLists.txt": tool})) == {"sqlite3": {}}


def test_a_way_out_can_be_an_early_return_or_a_negative_option(write):
    script = """
        option(NO_ZIP "" OFF)
        option(DOCS "" ON)
        if(NOT NO_ZIP)
          find_package(ZLIB REQUIRED)
        endif()
        if(NOT DOCS)
          return()
        endif()
        find_package(Doxygen REQUIRED)
    """
    assert needs(write(script)) == {"ZLIB": {"NO_ZIP": "ON"}, "Doxygen": {"DOCS": "OFF"}}


def test_rocrand_stays_needed_once_the_library_includes_it(tmp_path):
    root = make_standin("miopen-recent", tmp_path)
    (root / "src/kernels/miopen_rocrand.hpp").touch()
    assert needs(root, MIOPEN_BUILD_DRIVER="OFF")["rocrand"] == {}


def test_ck_built_inline_brings_its_own_needs(tmp_path):
    defines = {"MIOPEN_BUILD_CK": "ON", "GPU_TARGETS": "gfx90a"}
    tree = read_checkout(make_standin("monorepo", tmp_path), "miopen", defines)
    assert "composable-kernel" not in [need.name for need in tree.needs]
    assert tree.python_minimum == "3.8"


@pytest.mark.parametrize(
    ("code", "used"),
    [
        ("void f() { std::for_each_n(a, 3, g); }", True),
        ("using namespace std;\nvoid f() {\n    for_each_n(a, 3, g); }", True),
        ("int n = 1'000; char c = '\"'; auto x = std::for_each_n(a, n, g);", True),
        ("// std::for_each_n is missing in GCC 8\n/* std::for_each_n */", False),
        ('auto s = "std::for_each_n"; auto r = R"(\nstd::for_each_n)";', False),
        ("#if 0\nstd::for_each_n(a, 3, g);\n#endif", False),
        ("template <class I> I for_each_n(I i);\nvoid f() { miopen::for_each_n(a); }", False),
        (
            "namespace std { template <class I> I for_each_n(I i); }\nauto x = std::for_each_n(a);",
            False,
        ),
    ],
)
def test_only_a_real_call_of_for_each_n_counts(write, code, used):
    assert read_checkout(write({"": "", "src/a.cpp": code})).uses_for_each_n is used


def test_sources_that_are_not_built_do_not_count(write):
    call = "#include <filesystem>\nauto x = std::for_each_n(a, 3, g);"
    root = write(
        {
            "": "include(CTest)\nif(BUILD_TESTING)\nadd_subdirectory(test)\nendif()",
            "test/CMakeLists.txt": "",
            "test/a.cpp": call,
            "build/CMakeCache.txt": "",
            "build/_deps/b.cpp": call,
        }
    )
    on, off = (read_checkout(root, None, {"BUILD_TESTING": value}) for value in ("ON", "OFF"))
    assert (on.uses_for_each_n, on.uses_filesystem, on.filesystem_fallback) == (True, True, False)
    assert (off.uses_for_each_n, off.uses_filesystem) == (False, False)


def test_a_fallback_for_filesystem_is_seen(write):
    header = "#if NEW\n#include <filesystem>\n#else\n#  include <experimental/filesystem>\n#endif"
    tree = read_checkout(write({"": "", "src/filesystem.hpp": header}))
    assert (tree.uses_filesystem, tree.filesystem_fallback) == (True, True)


def test_the_pinned_ck_and_the_release_come_from_the_tree(write):
    files = {
        "": "rocm_setup_version(VERSION 3.2.0)",
        "requirements.txt": "# ROCm/composable_kernel@old\nROCm/composable_kernel@57cdd70b -DX=1\n",
    }
    tree = read_checkout(write(files))
    assert (tree.pinned_ck, tree.rocm_release) == ("57cdd70b", "6.2")
    changes = "## (Unreleased)\n## MIOpen 3.2.0 for ROCm 6.10.0\nSee ROCm 9.9\n## For ROCm 6.4"
    assert read_checkout(write({"CHANGELOG.md": changes})).rocm_release == "6.10"


def test_the_monorepo_is_found_from_its_top_and_from_either_project(tmp_path):
    top = make_standin("monorepo", tmp_path)
    for source in (top, top / "projects/miopen", top / "projects/composablekernel/CMakeLists.txt"):
        found = locate(source, "ck")
        assert (found.root, found.top, found.monorepo) == (
            top / "projects/composablekernel",
            top,
            True,
        )


def test_a_clone_in_a_folder_called_projects_is_no_monorepo(tmp_path):
    root = make_standin("miopen-old", tmp_path / "projects/miopen")
    (root / ".git").mkdir()
    assert (locate(root).top, locate(root).monorepo) == (root, False)


@pytest.mark.parametrize(
    ("source", "project", "complaint"),
    [
        ("nowhere", None, "no such folder"),
        ("miopen/src/tensor.cpp", None, "not a folder"),
        ("miopen/cmake", None, "no CMakeLists.txt"),
        ("build", None, "give it as --build-dir"),
        ("miopen", "ck", "holds MIOpen, not Composable Kernel"),
        ("sparse", "ck", "git sparse-checkout add projects/composablekernel"),
    ],
)
def test_a_wrong_source_is_named(tmp_path, write, source, project, complaint):
    make_standin("miopen-old", tmp_path / "miopen")
    make_standin("miopen-old", tmp_path / "sparse/projects/miopen")
    write({"CMakeCache.txt": ""}, folder="build")
    with pytest.raises(UsageError, match=complaint):
        locate(tmp_path / source, project)
