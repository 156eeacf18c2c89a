"""What is read from a tree without running it."""

import pytest

from doctor.checkout import locate, read_checkout
from envs.support.errors import UsageError
from tests.support.standins import make_standin


@pytest.mark.parametrize(
    ("kind", "project", "expected"),
    [
        ("miopen-old", None, ("miopen", "3.0.0", "3.11", 17, ("C", "CXX"))),
        ("ck-old", None, ("ck", "1.1.0", "3.14", 17, ("C", "CXX"))),
        ("ck-recent", None, ("ck", "1.1.0", "3.14", 17, ("CXX", "HIP"))),
        ("monorepo", None, ("miopen", "3.5.2", "3.15", 20, ("CXX",))),
        ("monorepo", "ck", ("ck", "1.2.0", "3.21", 20, ("CXX", "HIP"))),
    ],
)
def test_versions_and_languages(tmp_path, kind, project, expected):
    tree = read_checkout(make_standin(kind, tmp_path), project)
    versions = tree.version, tree.cmake_minimum, tree.cxx_standard
    assert (tree.project, *versions, tree.languages) == expected


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffcmake_minimum_required(VERSION 3.21)\r\nproject(a VERSION 1.2 LANGUAGES CXX)\r\n",
        '#[[ project(b) ]] CMAKE_MINIMUM_REQUIRED (VERSION "3.21...4.0")\n'
        "Project(a VERSION 1.2 CXX)",
        "cmake_minimum_required(VERSION 3.21)\n"
        "set(v 1.2) # )\nproject(a VERSION ${v} CXX)\n<<<< (((",
    ],
)
def test_a_file_reads_the_same_however_it_is_written(write, text):
    tree = read_checkout(write({"CMakeLists.txt": text}))
    assert (tree.cmake_minimum, tree.version, tree.languages) == ("3.21", "1.2", ("CXX",))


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
    assert bool(read_checkout(write({"": "", "src/a.cpp": code})).library_use.for_each_n) is used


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
    on, off = (read_checkout(root, None, {"BUILD_TESTING": v}).library_use for v in ("ON", "OFF"))
    assert on.for_each_n == (str(root / "test/a.cpp"), 2)
    assert (on.filesystem.line, on.filesystem_fallback) == (1, False)
    assert (off.for_each_n, off.filesystem) == (None, None)


def test_a_fallback_for_filesystem_is_seen(write):
    header = "#if NEW\n#include <filesystem>\n#else\n#  include <experimental/filesystem>\n#endif"
    tree = read_checkout(write({"": "", "src/filesystem.hpp": header}))
    assert (tree.library_use.filesystem.line, tree.library_use.filesystem_fallback) == (2, True)


@pytest.mark.parametrize(
    ("otherwise", "is_needed"),
    [("", False), ("#error none", True), ("#include <experimental/filesystem>", True)],
)
def test_filesystem_is_not_needed_by_a_file_that_does_without_it(write, otherwise, is_needed):
    header = f"#if __has_include(<filesystem>)\n#include <filesystem>\n#else\n{otherwise}\n#endif"
    tree = read_checkout(write({"": "", "src/options.hpp": header}))
    assert bool(tree.library_use.filesystem) is is_needed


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
