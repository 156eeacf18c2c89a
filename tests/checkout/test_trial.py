"""Trial configures: the options that they prove, what they admit to, and what they may touch."""

import http.server
import os
import threading

import pytest

from tests.support.commands import doctor, doctor_json

ONLY = "dependency.packages"
AI_OFF = {"TUNING": "OFF", "FALLBACK": "OFF"}
EVERY_KIND_OF_GUARD = {
    "": """
        macro(differ result one other)
          if((${one} AND NOT ${other}) OR (${other} AND NOT ${one}))
            set(${result} TRUE)
          endif()
        endmacro()
        foreach(name COMGR HIPRTC TUNING FALLBACK SQLITE DOCS TOOLS OUTER)
          option(${name} "" ON)
        endforeach()
        option(NO_ZIP "" OFF)
        differ(MISMATCH COMGR HIPRTC)
        if(MISMATCH)
          message(FATAL_ERROR "COMGR and HIPRTC must be equal")
        endif()
        if(HIPRTC)
          find_package(paired REQUIRED)
        endif()
        if(TUNING OR FALLBACK)
          find_package(either REQUIRED)
        endif()
        if(NOT NO_ZIP)
          find_library(ZIP negative REQUIRED)
        endif()
        if(SQLITE)
          find_package(still_linked REQUIRED)
        endif()
        add_library(converter empty.cpp)
        target_link_libraries(converter still_linked::library)
        function(needs name)
          find_package(${name} REQUIRED)
        endfunction()
        set(WANTS_IT ${OUTER})
        if(WANTS_IT)
          needs(in_a_function)
        endif()
        if(TOOLS)
          add_subdirectory(tools)
        endif()
        if(NOT DOCS)
          return()
        endif()
        find_program(DOXYGEN NAMES after_return REQUIRED)
    """,
    "tools/CMakeLists.txt": "add_subdirectory(deep)",
    "tools/deep/CMakeLists.txt": "find_package(in_a_subdirectory REQUIRED)",
    "empty.cpp": "",
}
HALF_DRIVER = {
    "": """
        option(DRIVER "" ON)
        add_library(library library.cpp)
        if(DRIVER)
          add_subdirectory(driver)
        endif()
    """,
    "library.cpp": "// half_float::detail::expr is only mentioned here\n",
    "driver/CMakeLists.txt": "add_executable(driver main.cpp)",
    "driver/main.cpp": '#include "../test/verify.hpp"\nint main() {}\n',
    "test/verify.hpp": "#include <half/half.hpp>\nusing Lazy = half_float::detail::expr;\n",
}


def withouts(ran):
    return {found["subject"]: found["fix"]["without"] for found in ran.findings("error")}


def test_each_need_gets_the_options_that_remove_it_or_none(check, write):
    assert withouts(check(ONLY, "--source", write(EVERY_KIND_OF_GUARD, name="any"))) == {
        "paired": {"HIPRTC": "OFF", "COMGR": "OFF"},
        "either": AI_OFF,
        "negative": {"NO_ZIP": "ON"},
        "still_linked": {},
        "in_a_function": {"OUTER": "OFF"},
        "in_a_subdirectory": {"TOOLS": "OFF"},
        "after_return": {"DOCS": "OFF"},
    }


def test_build_with_is_printed_only_for_a_command_that_has_configured(debian, configure, write):
    script = 'option(EXTRA "" ON)\nif(EXTRA)\nfind_package(absent REQUIRED)\nendif()\n'
    flags = ("--rootfs", debian, "--gpu-targets=gfx90a", "--source")
    source = write(script, name="any")
    assert "Build with:" in doctor(*flags, source).out
    assert configure(source, {"EXTRA": "OFF"}).ok

    write(f'{script}message(FATAL_ERROR "a mistake")', name="any")
    said = doctor(*flags, source).out
    assert "uild with:" not in said
    assert "CMakeLists.txt:7: a mistake" in said


def test_an_error_of_the_code_turns_nothing_off(check, write):
    script = 'option(EXTRA "" ON)\nif(EXTRA)\nadd_library(extra misspelt.cpp)\nendif()'
    (found,) = check(ONLY, "--source", write(script, name="any")).findings()
    assert (found["severity"], found["fix"]["without"]) == ("error", {})
    assert "misspelt.cpp" in found["evidence"][0]["text"]


def test_the_commands_of_a_missing_package_hide_no_later_need(check, write):
    script = "find_package(tooling REQUIRED)\ntooling_setup(x)\nfind_package(later REQUIRED)"
    assert set(withouts(check(ONLY, "--source", write(script, name="any")))) == {"tooling", "later"}


def test_what_could_not_be_judged_is_a_warning(check, write):
    script = 'find_package(absent REQUIRED)\nmath(EXPR next "${absent_VERSION} +")'
    ran = check(ONLY, "--source", write(script, name="any"))
    assert ran.ids() == ["dependency.missing", "configure.incomplete"]
    assert ran.finding("configure.incomplete")["evidence"][0]["line"] == 4


def test_a_tree_that_redefines_the_same_commands_configures(check, write):
    script = r"""
        macro(find_package)
          _find_package(${ARGV})
        endmacro()
        find_package(BZip2 REQUIRED)
        project(again CXX)
        find_program(WITH_A_KEYWORD_BOTH_ARE_NAMES lbzcat bzcat REQUIRED)
        find_program(SHELL_PATH sh PATHS "C:\\Program Files\\a" NO_CACHE REQUIRED)
        if(NOT SHELL_PATH OR DEFINED CACHE{SHELL_PATH} OR NOT TARGET BZip2::BZip2)
          message(FATAL_ERROR "a result did not reach the caller")
        endif()
    """
    ran = check(ONLY, "--source", write(script, name="any"))
    assert (ran.ids(), ran.json["facts"]["dependencies"]["BZip2"]) == ([], True)


def test_a_program_that_the_lookup_names_as_a_path_is_handed_to_it(check, configure, write):
    script = """
        find_program(UNZIPPER lbunzip2 bunzip2)
        execute_process(COMMAND ${UNZIPPER} --help RESULT_VARIABLE ret ERROR_QUIET)
        if(NOT ret EQUAL 0)
          message(FATAL_ERROR "file is empty!")
        endif()
    """
    (found,) = check(ONLY, "--source", write(script)).findings()
    assert (found["fix"]["commands"], found["fix"]["defines"]) == (
        [],
        {"UNZIPPER": "/usr/bin/bunzip2"},
    )
    assert configure(write(script), found["fix"]["defines"]).ok


def test_a_name_that_the_installed_half_lacks_is_foreseen(check, configure, inside, write):
    source = write(HALF_DRIVER, name="any")
    (found,) = check(ONLY, "--source", source).findings()
    assert (found["id"], found["fix"]["without"]) == ("dependency.version", {"DRIVER": "OFF"})
    assert [found["evidence"][0][key] for key in ("file", "line")] == ["test/verify.hpp", 2]
    for defines, builds in (({}, False), (found["fix"]["without"], True)):
        assert configure(source, defines).ok
        assert inside("ninja", "-C", "build").ok is builds
    write({"test/verify.hpp": "#ifdef OLD_HALF\nusing Lazy = half_float::detail::expr;\n#endif\n"})
    assert check(ONLY, "--source", source).ids() == []


NEEDS_TIDE = """
        option(TIDE "" ON)
        if(TIDE)
          find_package(Tide REQUIRED)
          target_link_libraries(library PRIVATE Tide::tide)
        endif()
"""


@pytest.mark.parametrize("condition", ["1", "0"])
def test_a_dropped_name_behind_a_missing_package_counts_only_if_it_is_compiled(
    check, write, condition
):
    header = f"#if {condition} > 0\n{HALF_DRIVER['test/verify.hpp']}#endif\n"
    files = {**HALF_DRIVER, "": HALF_DRIVER[""] + NEEDS_TIDE, "test/verify.hpp": header}
    half = {"half": {"DRIVER": "OFF"}} if condition == "1" else {}
    found = withouts(check(ONLY, "--source", write(files, name="any")))
    assert found == {"Tide": {"TIDE": "OFF"}, **half}


@pytest.fixture
def copies(tmp_path, monkeypatch):
    """A file that gets a line for each copy of the tree. Only the first one finds room."""
    copies, cp = tmp_path / "copies", tmp_path / "bin" / "cp"
    cp.parent.mkdir()
    cp.write_text(
        f'#!/bin/sh\necho >> "{copies}"\n[ $(wc -l < "{copies}") = 1 ] && exec /bin/cp "$@"\n'
        'echo "cp: No space left on device" >&2\nexit 1\n'
    )
    cp.chmod(0o755)
    monkeypatch.setenv("PATH", f"{cp.parent}:{os.environ['PATH']}")
    return copies


def test_with_no_room_for_a_second_copy_the_result_is_the_same(check, write, copies):
    source = write({**HALF_DRIVER, "": HALF_DRIVER[""] + NEEDS_TIDE}, name="any")
    found = withouts(check(ONLY, "--source", source))
    assert found == {"Tide": {"TIDE": "OFF"}, "half": {"DRIVER": "OFF"}}
    assert copies.read_text() == "\n\n"


def test_a_dropped_name_that_no_option_removes_costs_no_second_copy(check, write, copies):
    source = write(
        {**HALF_DRIVER, "": "add_library(library driver/main.cpp)" + NEEDS_TIDE}, name="any"
    )
    assert withouts(check(ONLY, "--source", source)) == {"Tide": {"TIDE": "OFF"}, "half": {}}
    assert copies.read_text() == "\n"


def test_options_that_are_unread_overruled_or_refused(check, write):
    script = """
        option(COMGR "" ON)
        option(HIPRTC "" ON)
        option(FORCED "" OFF)
        set(FORCED OFF)
        if(HIPRTC)
        elseif(COMGR)
          message(FATAL_ERROR "COMGR needs HIPRTC")
        endif()
        find_package(BZip2)
    """
    given = {"HIPRTC": "OFF", "FORCED": "ON", "CMAKE_BUILD_TIPE": "Debug", "BZip2_ROOT": "/usr"}
    ran = check("option", "--source", write(script, name="any"), defines=given)
    assert ran.ids() == ["option.conflict", "option.unknown", "option.misread"]
    assert ran.finding("option.conflict")["fix"]["defines"] == {"COMGR": "OFF"}
    assert ran.finding("option.unknown")["fix"]["text"] == "Did you mean CMAKE_BUILD_TYPE?"
    assert ran.finding("option.misread")["subject"] == "FORCED"


def test_a_failed_file_download_is_a_download(check, write):
    script = """
        file(DOWNLOAD https://example.invalid/a.zip a.zip STATUS status)
        list(GET status 0 code)
        if(NOT code EQUAL 0)
          message(FATAL_ERROR "no luck")
        endif()
    """
    ran = check("network", "--source", write(script, name="any"))
    assert ran.finding("network.download")["subject"] == "https://example.invalid/a.zip"


def test_commands_that_lack_an_argument_crash_no_check(check, write):
    script = 'file(DOWNLOAD)\nlist(GET)\nfind_package(Python3 "" REQUIRED)'
    ran = check("network,python", "--source", write(script, name="any"))
    assert [each["id"] for each in ran.json["checks"] if each["status"] == "crashed"] == []


@pytest.fixture
def server():
    """Records the paths that are asked for."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{listening.server_port}", asked
        listening.shutdown()


def test_on_the_host_the_tree_reaches_neither_the_network_nor_the_checkout(server, write, tmp_path):
    address, asked = server
    source = write(
        f"""
        execute_process(COMMAND touch {tmp_path}/ran ${{PROJECT_SOURCE_DIR}}/a {tmp_path}/tree/b)
        file(DOWNLOAD {address}/file file)
        """,
        name="any",
    )
    flags = ("--only", ONLY, "--source", source)
    unrun = doctor_json(*flags, "--no-configure")
    assert "--no-configure" in unrun.finding("configure.incomplete")["summary"]
    assert not (tmp_path / "ran").exists()

    assert doctor_json(*flags).ids() == []
    assert (tmp_path / "ran").exists()
    assert ([path.name for path in source.iterdir()], asked) == (["CMakeLists.txt"], [])
