"""With --base, all that a change affects goes through the compiler, or the cell says that not."""

from pathlib import Path

import pytest

from tests.support.cells import commit_all, log_of, write
from tests.support.plain import FILES, LIBRARY
from tests.support.standins import make_standin

slow = pytest.mark.slow
LISTS, TOP = "lib/CMakeLists.txt", "CMakeLists.txt"
BROKEN = "#error broken\n"
# The smoke sample takes the smallest sources, so it has none that starts with this.
LONG = "// " + "long " * 40 + "\n"
FILLERS = {f"lib/filler{number}.c": "\n" for number in range(12)}
WITH_TESTS = FILES[TOP] + 'option(BUILD_TESTING "" OFF)\nif(BUILD_TESTING)\n'
WITH_TESTS += "  add_subdirectory(test)\nendif()\n"
TESTS = {
    TOP: WITH_TESTS,
    "test/CMakeLists.txt": "add_executable(check EXCLUDE_FROM_ALL check.c)\n",
    "test/check.c": '#include "../lib/api.h"\nint main(void) { return API; }\n',
    "lib/api.h": "#define API 0\n",
}
GENERATOR = """
add_custom_command(OUTPUT table.h DEPENDS table.txt
                   COMMAND cp ${CMAKE_CURRENT_SOURCE_DIR}/table.txt table.h)
target_sources(plain PRIVATE table.h)
"""
TEMPLATE = "#ifdef WIDE\nstatic int wide = 1;\n#endif\n"


def user_of(header, before=""):
    return f'{LONG}{before}#include "{header}"\n'


@pytest.fixture
def change(plain):
    """Commits a project that is too large to be built whole, edits it, and runs a cell."""

    def run(before, after, *flags, status=None):
        base = commit_all(write(plain.source, {**FILLERS, **before}))
        for name in (name for name, text in after.items() if text is None):
            (plain.source / name).unlink()
        write(plain.source, {name: text for name, text in after.items() if text is not None})
        return plain.cell("--base", base, *flags, status=status)

    return run


def is_clean(cell):
    counts = cell["coverage"]
    return not (counts["unchecked"] or counts["gaps"] or cell["uncompiled_changes"])


BREAKS = {
    "a branch that only the larger includer takes": (
        {
            "lib/t.h": TEMPLATE,
            "lib/narrow.c": user_of("t.h"),
            "lib/wide.c": user_of("t.h", "#define WIDE\n"),
        },
        {"lib/t.h": TEMPLATE.replace("1", "typo")},
    ),
    "a bad definition": (
        {"lib/user.c": LONG + "int fast;\n"},
        {LISTS: LIBRARY + "target_compile_definitions(plain PRIVATE fast=1)\n"},
    ),
    "garbage in a test that is turned off": (TESTS, {"test/check.c": "garbage\n"}),
    "a deleted header": ({"lib/a.h": "", "lib/user.c": user_of("a.h")}, {"lib/a.h": None}),
    "a renamed header": (
        {"lib/a.h": "\n", "lib/user.c": user_of("a.h")},
        {"lib/a.h": None, "lib/b.h": "\n"},
    ),
    "a deleted header that hid a broken one": (
        {"lib/first/a.h": "", "lib/second/a.h": BROKEN, "lib/user.c": user_of("a.h")},
        {"lib/first/a.h": None},
    ),
    "a header that is only looked for": (
        {"lib/user.c": f'{LONG}#if __has_include("extra.h")\n{BROKEN}#endif\n'},
        {"lib/extra.h": ""},
    ),
    "an included file of any name": (
        {"lib/a.h": '#include "list.txt"\n', "lib/list.txt": "", "lib/user.c": user_of("a.h")},
        {"lib/list.txt": BROKEN},
    ),
    "a template of CMake's": (
        {
            LISTS: LIBRARY + "configure_file(v.h.in v.h)\n",
            "lib/v.h.in": "",
            "lib/user.c": user_of("v.h"),
        },
        {"lib/v.h.in": BROKEN},
    ),
    "a generator's input": (
        {LISTS: LIBRARY + GENERATOR, "lib/table.txt": "", "lib/user.c": user_of("table.h")},
        {"lib/table.txt": BROKEN},
    ),
    "a header that only a test depends on": (TESTS, {"lib/api.h": "#define RENAMED 0\n"}),
    "the CMake code of the tests": (TESTS, {"test/CMakeLists.txt": "add_executable(check no.c)\n"}),
    "a library that a small program lacks": (
        TESTS,
        {"test/CMakeLists.txt": TESTS["test/CMakeLists.txt"] + "target_link_libraries(check no)\n"},
    ),
    "what only code generation finds": (
        {"lib/user.c": LONG},
        {"lib/user.c": LONG + '__asm__("no_such_instruction");\n'},
    ),
}


@pytest.mark.parametrize(
    "name", [name if i < 2 else pytest.param(name, marks=slow) for i, name in enumerate(BREAKS)]
)
def test_a_break_outside_the_sample_is_new(change, name):
    cell = change(*BREAKS[name], status="failed")
    assert cell["verdict"] == "new", log_of(cell)


def test_the_compilers_scan_decides_what_is_affected(change):
    files = {
        "lib/first/common.h": "",
        "lib/user.c": user_of("common.h"),
        "lib/never.c": f'{LONG}#if 0\n#include "common.h"\n#include "unused.h"\n#endif\n',
        "lib/unused.h": "",
    }
    cell = change(files, {"lib/first/common.h": "\n", "lib/unused.h": BROKEN}, status="passed")
    counts = {"sources": 16, "compiled": 4, "affected": 1, "unchecked": 0, "gaps": []}
    assert (cell["coverage"], cell["uncompiled_changes"]) == (counts, ["lib/unused.h"])


def test_an_edit_that_an_if_leaves_out_is_named(change):
    header = "#ifndef T_H\n#define T_H\n#ifdef WIDE\n#define W 1\n"
    header += "#elif SOLVER\nint s = 1;\n#endif\n#endif\n"
    source = f"{LONG}#ifdef _WIN32\n// note 1\n#else\nint u = 1;\n"
    source += "#if 0\nint a;\nint b;\n#endif\n#endif\n"
    before = {
        "lib/t.h": header,
        "lib/narrow.c": user_of("t.h"),
        "lib/wide.c": user_of("t.h", LONG + "#define WIDE\n"),
        "lib/user.c": source,
    }
    after = {"lib/t.h": header.replace("1", "2"), "lib/user.c": source.replace("1", "2")}
    after["lib/user.c"] = after["lib/user.c"].replace("int a;\n", "")
    (gap,) = change(before, after, status="passed")["coverage"]["gaps"]
    assert gap.endswith("#if or #else at lib/t.h:5, lib/user.c:6")


@slow
def test_a_harmless_change_of_cmake_code_affects_nothing(change):
    cell = change(TESTS, {LISTS: LIBRARY + "# a comment\n"}, "--require-coverage", status="passed")
    assert (cell["coverage"]["affected"], is_clean(cell)) == (0, True)


def test_the_budget_bounds_the_check_and_the_rest_is_counted(change, plain):
    waits = "add_custom_command(OUTPUT late.h COMMAND sleep 600)\n"
    waits += "add_library(late EXCLUDE_FROM_ALL ../late.c late.h)\n"
    files = {LISTS: LIBRARY + waits, "late.c": user_of("late.inl"), "late.inl": ""}
    cell = change(files, {"late.inl": BROKEN}, "--budget=1s", "--require-coverage", status="passed")
    assert (cell["coverage"]["unchecked"], plain.code, plain.processes()) == (1, 1, [])


@slow
@pytest.mark.parametrize(
    ("before", "after", "gap"),
    [
        (
            {},
            {LISTS: LIBRARY + "target_link_libraries(plain no)\n"},
            "link steps that were not run",
        ),
        ({}, {LISTS: LIBRARY + "install(FILES no DESTINATION .)\n"}, "what is installed"),
        ({**TESTS, "test/check.c": BROKEN}, {"test/check.c": BROKEN * 2}, "without the change"),
    ],
)
def test_what_cannot_be_checked_is_named(change, before, after, gap):
    (found,) = change(before, after, status="passed")["coverage"]["gaps"]
    assert gap in found


@slow
def test_a_new_error_shows_behind_an_old_one(change):
    files = {"lib/a.h": "", "lib/old.c": user_of("a.h", BROKEN)}
    files["lib/user.c"] = user_of("a.h", LONG) + "int value;\n"
    cell = change(files, {"lib/a.h": "#define value 1\n"}, "-j1", status="failed")
    assert sorted(item["verdict"] for item in cell["judgements"]) == ["new", "pre-existing"]


@slow
def test_an_old_compile_error_leaves_the_link_untested(change):
    after = {"lib/main.c": FILES["lib/main.c"].replace("one", "absent")}
    cell = change({"lib/old.c": LONG + BROKEN}, after, "--depth=full", status="failed")
    assert cell["verdict"] == "pre-existing"
    assert "untested" in cell["verdict_reason"]
    assert "before it linked lib/plain" in cell["verdict_reason"]


def test_syntax_checks_every_source_and_makes_no_object(plain):
    write(plain.source, FILLERS)
    cell = plain.cell("--depth=syntax", "--fresh", status="passed")
    assert (cell["coverage"]["compiled"], cell["coverage"]["sources"]) == (14, 14)
    assert not list(Path(cell["build_dir"]).rglob("*.c.o"))
    assert "Checking" not in log_of(plain.cell("--depth=syntax", status="passed"))
    write(plain.source, {"lib/second/value.inl": "#define ONE x\n"})
    cell = plain.cell("--depth=syntax", status="failed")
    assert (cell["coverage"]["compiled"], cell["failed_sources"]) == (13, ["lib/one.c"])


def test_a_cpp_file_in_the_hip_language_is_checked_as_hip(workshop):
    lists = "cmake_minimum_required(VERSION 3.21)\nproject(k HIP)\nadd_library(k k.cpp)\n"
    lists += "set_source_files_properties(k.cpp PROPERTIES LANGUAGE HIP)\n"
    code = "#ifndef __HIP__\n#error not HIP\n#endif\n#ifdef __gfx90a__\nint x = typo;\n#endif\n"
    source = write(workshop.folder / "k", {TOP: lists, "k.cpp": code})
    cell = workshop.one(
        "--source", source, "--gpu-targets=gfx90a", "--depth=syntax", status="failed"
    )
    assert ("'typo'" in log_of(cell), "not HIP" in log_of(cell)) == (True, False)


def test_a_result_says_what_was_built(plain):
    commit = commit_all(plain.source)
    clean = plain.cell(status="passed")
    assert (clean["commit"], clean["dirty"], clean["base_commit"]) == (commit, False, None)
    assert all(clean["versions"][tool] for tool in ("compiler", "hip", "cmake"))
    write(plain.source, {"notes.txt": ""})
    edited = plain.cell("--base", commit, status="passed")
    assert (edited["dirty"], edited["base_commit"]) == (True, commit)
    assert edited["started_at"] >= clean["started_at"] > "2000"


@slow
def test_a_timeout_names_the_sources_that_were_compiling(plain):
    stalls = """
        execute_process(COMMAND mkfifo ${CMAKE_BINARY_DIR}/pipe)
        set_property(SOURCE one.c PROPERTY COMPILE_OPTIONS -include${CMAKE_BINARY_DIR}/pipe)
    """
    write(plain.source, {LISTS: LIBRARY + stalls})
    plain.cell("--depth=configure", "--compiler-cache=none", status="passed")
    cell = plain.cell("--timeout=15s", "--compiler-cache=none", status="failed")
    assert cell["findings"][0]["summary"].endswith("while compiling lib/one.c")


@slow
def test_the_device_side_is_scanned_and_checked(warm):
    device_only = f'{LONG}#ifdef __HIP_DEVICE_COMPILE__\n#include "device.h"\n#endif\n'
    more = "add_library(more STATIC user.cpp small.cpp)\ntarget_link_libraries(more hip::device)\n"
    source = warm.folder / "device-side"
    files = {p.name: p.read_text() for p in warm.source.iterdir() if p.is_file()}
    files |= {f"host/filler{number}.cpp": "" for number in range(12)}
    files |= {"more.cmake": more, "user.cpp": device_only, "small.cpp": "", "device.h": ""}
    flags = ("--source", source, "--gpu-targets=gfx90a", "--base", commit_all(write(source, files)))
    write(source, {"device.h": "\n"})
    assert is_clean(warm.one(*flags))
    write(source, {"device.h": "#ifdef __gfx90a__\nint x;\n#elif __gfx1100__\nint y;\n#endif\n"})
    (gap,) = warm.one(*flags)["coverage"]["gaps"]
    assert gap.endswith("at device.h:3")
    write(source, {"device.h": "int x = typo;\n"})
    assert warm.one(*flags, status="failed")["failed_sources"] == ["user.cpp"]


@slow
def test_miopens_kernels_are_compared_with_the_base(workshop):
    source = make_standin("miopen-recent", workshop.folder / "MIOpen")
    kernel = "__global__ void scale(int* x) { *x = FACTOR; }\n"
    kernels = {
        "Offline.cpp": '#include "factor.hpp"\n' + kernel,
        "factor.hpp": "#define FACTOR 2\n",
        "Parameter.cpp": kernel,
    }
    write(source / "src/kernels", kernels)
    flags = ("--source", source, "--cell=miopen/debian-13/gfx90a", "--base", commit_all(source))
    write(source / "src/kernels", {"Parameter.cpp": "\n" + kernel, "New.cpp": kernel})
    (gap,) = workshop.one(*flags)["coverage"]["gaps"]
    assert gap.endswith("src/kernels/New.cpp, src/kernels/Parameter.cpp")
    write(source / "src/kernels", {"factor.hpp": "#define FAKTOR 2\n"})
    cell = workshop.one(*flags, status="failed")
    assert (cell["verdict"], len(cell["judgements"])) == ("new", 1)
