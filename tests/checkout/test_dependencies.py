"""What a tree needs, found by the real CMake in Debian 13."""

import pytest

from tests.support.standins import make_standin

ONLY = "dependency.packages"


def by_subject(ran, *severities):
    return {found["subject"]: found for found in ran.findings(*severities)}


def apply(layer, commands):
    """A layer's shell is root already, and has no sudo."""
    layer.sh("\n".join(['sudo() { env "$@"; }', *dict.fromkeys(commands)]))


def package(folder, name, config="", version=None):
    """Install a CMake package under `folder`."""
    home = folder / "lib/cmake" / name
    home.mkdir(parents=True)
    (home / f"{name}Config.cmake").write_text(config)
    if version:
        (home / f"{name}ConfigVersion.cmake").write_text(
            f"set(PACKAGE_VERSION {version})\n"
            "if(NOT PACKAGE_FIND_VERSION VERSION_GREATER PACKAGE_VERSION)\n"
            "set(PACKAGE_VERSION_COMPATIBLE TRUE)\nendif()"
        )


@pytest.mark.parametrize("arguments", [(), ("--project", "miopen"), ("--project", "ck")])
def test_a_healthy_machine_with_no_tree_draws_nothing(check, arguments):
    ran = check(ONLY, *arguments)
    assert (ran.ids(), ran.check(ONLY)["status"]) == ([], "passed")


def test_every_unmet_need_shows_in_one_run_and_the_options_given_cure_them(
    check, configure, tmp_path
):
    source = make_standin("miopen-recent", tmp_path / "miopen")
    before = sorted(source.rglob("*"))
    ran = check(ONLY, "--source", source)
    found = by_subject(ran, "error")
    assert set(found) == {
        *("hiprtc", "rocblas", "hipblas", "hipblaslt", "rocrand", "composable_kernel"),
        *("rocMLIR", "frugally-deep", "Eigen3", "GTest"),
    }
    assert "librocblas-dev" in " ".join(found["rocblas"]["fix"]["commands"])
    assert found["hiprtc"]["fix"]["commands"] == []  # HIP's own package is installed already
    assert found["GTest"]["evidence"][0]["file"] == "test/CMakeLists.txt"
    assert list(by_subject(ran, "info")) == ["roctracer"]
    assert sorted(source.rglob("*")) == before

    without = {name: value for f in found.values() for name, value in f["fix"]["without"].items()}
    assert check(ONLY, "--source", source, defines=without).ids() == []
    done = configure(source, without)
    assert done.ok, done.output


@pytest.mark.slow
def test_removed_packages_are_named_and_the_commands_bring_them_back(check, layer, write):
    source = write("""
        find_package(ROCM REQUIRED)
        find_package(nlohmann_json 3.9.1 REQUIRED)
        find_package(PkgConfig)
        pkg_check_modules(SQLITE3 REQUIRED sqlite3)
        find_program(UNZIPPER NAMES lbunzip2 bunzip2)
    """)
    assert check(ONLY, "--source", source).ids() == []
    layer.sh("dpkg --purge --force-depends rocm-cmake nlohmann-json3-dev libsqlite3-dev bzip2")
    expected = {"rocm-cmake", "nlohmann_json", "SQLite3", "bzip2"}
    assert set(by_subject(check(ONLY, "--project", "miopen", root=layer.root), "error")) == expected
    found = by_subject(check(ONLY, "--source", source, root=layer.root), "error")
    assert set(found) == expected
    assert found["rocm-cmake"]["id"] == "rocm.not-found"
    apply(layer, [command for each in found.values() for command in each["fix"]["commands"]])
    assert check(ONLY, "--source", source, root=layer.root).ids() == []


@pytest.mark.slow
def test_a_missing_pkg_config_is_not_taken_for_the_module_that_it_looks_for(check, layer, write):
    source = write("find_package(PkgConfig)\npkg_check_modules(SQLITE3 REQUIRED sqlite3)")
    layer.sh("dpkg --purge --force-depends pkg-config pkgconf pkgconf-bin")
    found = by_subject(check(ONLY, "--source", source, root=layer.root), "error")
    assert list(found) == ["pkg-config"]
    apply(layer, found["pkg-config"]["fix"]["commands"])
    assert check(ONLY, "--source", source, root=layer.root).ids() == []


def test_a_compiler_that_cannot_link_makes_no_package_look_missing(check, write):
    source = write("find_package(hip REQUIRED)")
    defines = {"CMAKE_CXX_FLAGS": "-stdlib=libc++"}
    ran = check("cxx.headers", "--only", ONLY, "--source", source, defines=defines)
    assert ran.ids() == ["cxx.stdlib-missing"]


@pytest.mark.slow
def test_half_in_the_wrong_layout_is_told_from_half_missing(check, layer, write):
    source = write("find_path(HALF_INCLUDE_DIR half/half.hpp)")
    layer.sh("rm -r /usr/local/include/half")
    found = check(ONLY, "--source", source, root=layer.root).finding("dependency.missing")
    assert "installed as /usr/include/half.hpp" in found["summary"]
    wrong = check(
        ONLY, "--source", source, root=layer.root, defines={"HALF_INCLUDE_DIR": "/usr/include"}
    )
    assert "holds no half/half.hpp" in wrong.finding("dependency.missing")["summary"]
    apply(layer, found["fix"]["commands"])
    assert check(ONLY, "--source", source, root=layer.root).ids() == []

    layer.sh(
        "rm /usr/local/include/half/half.hpp; mv /usr/include/half.hpp /usr/local/include/half"
    )
    old = write("find_path(HALF_INCLUDE_DIR half.hpp)", folder="old")
    defines = check(ONLY, "--source", old, root=layer.root).finding("dependency.missing")["fix"][
        "defines"
    ]
    assert defines == {"HALF_INCLUDE_DIR": "/usr/local/include/half"}
    assert check(ONLY, "--source", old, root=layer.root, defines=defines).ids() == []


def test_each_way_of_failing_gets_its_own_words_and_hides_no_other(check, write):
    source = write(
        """
        list(APPEND CMAKE_PREFIX_PATH ${PROJECT_SOURCE_DIR}/deps)
        find_package(aborts REQUIRED)
        find_package(aged 2.0 REQUIRED)
        find_package(orphan REQUIRED)
        find_package(composable_kernel REQUIRED COMPONENTS device_mha_operations)
        find_package(sound 1.0 REQUIRED)
        find_package(hinted REQUIRED HINTS ${PROJECT_SOURCE_DIR}/other)
        find_package(SQLite3 99 REQUIRED)
        find_package(BZip2 CONFIG REQUIRED)
        find_package(BZip2)
        find_package([=[a"b )]=] REQUIRED)
        """,
        name="any",
    )
    deps = source / "deps"
    package(deps, "aborts", 'message(FATAL_ERROR "libaborts.a does not exist")')
    package(deps, "aged", version="1.4")
    package(deps, "orphan", "include(CMakeFindDependencyMacro)\nfind_dependency(parent)")
    package(deps, "composable_kernel", "include(${CMAKE_CURRENT_LIST_DIR}/mhaTargets.cmake)")
    package(deps, "sound", version="1.4")
    package(source / "other", "hinted")
    found = by_subject(check(ONLY, "--source", source), "error")
    assert set(found) == {
        "aborts",
        "aged",
        "orphan",
        "composable_kernel",
        "SQLite3",
        "BZip2",
        'a"b )',
    }
    assert "libaborts.a does not exist" in found["aborts"]["evidence"][1]["text"]
    assert "dependency parent" in found["orphan"]["evidence"][1]["text"]
    assert found["orphan"]["fix"]["text"] == "Install parent, which orphan needs."
    assert found["composable_kernel"]["fix"]["commands"] == []
    assert "components device_mha_operations" in found["composable_kernel"]["fix"]["text"]
    assert "without the CMake package" in found["BZip2"]["summary"]
    assert found["aged"]["summary"].endswith("needs aged 2.0, and CMake finds only 1.4.")
    assert [found[name]["id"] for name in ("aged", "SQLite3")] == ["dependency.version"] * 2


def test_a_lookup_that_is_not_required_counts_only_if_the_build_fails_without_it(check, write):
    source = write(
        {
            "": """
                add_library(app app.cpp)
                find_package(optional)
                if(optional_FOUND)
                  find_package(companion REQUIRED)
                  target_link_libraries(app optional::optional)
                endif()
                find_package(preferred QUIET)
                if(NOT preferred_FOUND)
                  find_package(SQLite3 REQUIRED)
                endif()
                find_program(TOOL insisted)
                if(NOT TOOL)
                  message(FATAL_ERROR "no tool")
                endif()
                find_package(linked)
                find_library(LIBRARY unchecked)
                find_library(SECOND also_unchecked)
                target_link_libraries(app linked::linked ${LIBRARY} ${SECOND})
                list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR})
                find_package(Own REQUIRED)
                find_package(hip REQUIRED)
                if(hip_VERSION VERSION_LESS 6)
                  find_package(for_old_hip REQUIRED)
                else()
                  find_package(for_new_hip REQUIRED)
                endif()
                execute_process(COMMAND echo -n ${PROJECT_SOURCE_DIR}/far OUTPUT_VARIABLE somewhere)
                find_package(far REQUIRED PATHS ${somewhere})
            """,
            "FindOwn.cmake": "find_path(OWN_HEADER absent.h)\nset(Own_FOUND 1)",
            "app.cpp": "",
        },
        name="any",
    )
    package(source / "far", "far")
    found = by_subject(check(ONLY, "--source", source))
    assert set(found) == {"insisted", "linked", "unchecked", "also_unchecked", "for_old_hip"}
    assert [found["linked"]["evidence"][0][key] for key in ("file", "line")] == [
        "CMakeLists.txt",
        18,
    ]


def test_a_ck_other_than_the_pinned_one_is_pointed_out(check, write):
    files = {
        "": "find_package(composable_kernel PATHS ${PROJECT_SOURCE_DIR}/ck)",
        "requirements.txt": f"ROCm/composable_kernel@{'a' * 40}",
        "ck/include/ck/version.h": f"#define CK_COMMIT_ID {'b' * 40}",
    }
    source = write(files)
    package(source / "ck", "composable_kernel")
    assert check(ONLY, "--source", source).ids("info") == ["dependency.version"]
    write({"requirements.txt": f"ROCm/composable_kernel@{'b' * 40}"})
    assert check(ONLY, "--source", source).ids("info") == []


def test_a_module_that_the_installed_rocm_cmake_lacks(check, write):
    script = "find_package(ROCM REQUIRED)\ninclude(ROCMSetupVersion)\ninclude(ROCMOfTomorrow)"
    found = check(ONLY, "--source", write(script)).finding("dependency.version")
    assert found["summary"].endswith("has no module ROCMOfTomorrow.")


def test_cks_download_of_googletest_is_met_by_the_distros_copy(check, configure, layer, tmp_path):
    source = make_standin("ck-old", tmp_path / "ck")
    found = check("network", "--source", source).finding("network.download")
    local = {"FETCHCONTENT_SOURCE_DIR_GTEST": "/usr/src/googletest"}
    assert (found["severity"], found["fix"]["defines"]) == ("warning", local)
    assert check("network", "--source", source, defines=local).ids() == []
    assert configure(source, local).ok

    layer.sh("rm -r /usr/src/googletest")
    found = check("network", "--source", source, root=layer.root).finding("network.download")
    assert found["fix"]["without"] == {"BUILD_TESTING": "OFF"}
    assert "FETCHCONTENT_SOURCE_DIR_GTEST" in found["fix"]["text"]


@pytest.mark.slow
def test_a_ck_that_builds_no_tests_downloads_nothing(check, tmp_path):
    source = make_standin("ck-recent", tmp_path / "ck")
    assert check("network", "--source", source, "--gpu-targets", "gfx90a").ids() == [
        "network.download"
    ]
    assert check("network", "--source", source, "--gpu-targets", "gfx90a,gfx1100").ids() == []


def test_what_the_monorepo_would_download_is_not_missing(check, tmp_path):
    ran = check(f"{ONLY},network", "--source", make_standin("monorepo", tmp_path / "libraries"))
    assert {"Eigen3", "frugally-deep", "GTest"}.isdisjoint(by_subject(ran, "error"))
    downloads = {f["subject"]: f["fix"] for f in ran.findings() if f["id"] == "network.download"}
    assert set(downloads) == {"Eigen3", "frugally-deep", "GTest"}
    assert downloads["Eigen3"]["without"] == {"MIOPEN_STANDALONE_BUILD": "OFF"}
