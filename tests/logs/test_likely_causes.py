"""Failures in words that no ordinary rule knows, and findings that the log does not prove."""

import pytest

from doctor.logs import analyse
from tests.support.logs import errors, findings, progress

TRACE = 'Traceback (most recent call last):\n  File "{}", line 9, in run\n    go()\n'
INSTALLED = TRACE.format("/v/lib/python3.12/site-packages/net/run.py")


def first(log):
    return findings(log)[0]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("solver: error: no offload architecture was chosen", "targets.autodetect"),
        ("solver: error: bfloat16 is unsupported on this hardware", "targets.unsupported"),
        ("solver: error: ptxas gave up", "dependency.version"),
        ("solver: error: rocsolver_status_bad_pivot", "code.error"),
        ("solver: error: the mesh directory does not exist", "dependency.missing"),
    ],
)
def test_the_topic_of_an_unknown_error_gives_a_likely_cause(line, cause):
    found = first(f"{line}\nmake: *** [run] Error 1\n")
    assert (found.id, found.confidence, found.evidence[0].line) == (cause, "likely", 1)
    assert found.blame == "unknown"
    assert len(found.candidates) > 1
    assert found.decide


def test_wide_words_neither_fail_a_healthy_run_nor_outrank_a_known_cause():
    remark = "solver: error: the mesh directory does not exist\n"
    assert errors(remark + progress(99)) == []
    assert errors(f"{remark}ar: lib.a: No space left on device\n") == [("resources.disk-full", 2)]


def test_a_message_that_goes_on_in_the_next_line_is_read_whole():
    assert errors("RuntimeError: the back end says:\nptxas gave up\n") == [
        ("dependency.version", 1)
    ]
    assert errors("RuntimeError: the back end gave up.\nsee ptxas\n") == [("unknown", 1)]


def test_an_exception_is_likely_a_bug_only_inside_an_installed_program():
    assert first(f"{INSTALLED}MoonError: full\n").id == "code.error"
    assert first(f"{TRACE.format('mine.py')}MoonError: full\n").id == "unknown"


def test_a_users_fallback_rule_needs_no_fixed_words(tmp_path):
    (tmp_path / "rules.toml").write_text(
        "schema = 1\n[[rule]]\ncause = 'ci.engine'\nfallback = true\nmatch = 'E\\d+'\n"
    )
    (tmp_path / "bad.log").write_text("pack: error: E42\n")
    (tmp_path / "good.log").write_text("pack: wrote E42\n")
    rules = [tmp_path / "rules.toml"]
    (found,) = analyse([tmp_path / "bad.log"], rule_files=rules).findings
    assert (found.id, found.confidence) == ("ci.engine", "likely")
    assert not analyse([tmp_path / "good.log"], rule_files=rules).findings


@pytest.mark.parametrize(
    ("proved", "open_to_doubt"),
    [
        ("ROCk module is NOT loaded", "RuntimeError: No HIP GPUs are available"),
        (
            "a.cpp:(.text+0x9): undefined reference to `phase'",
            "app: symbol lookup error: libmoon.so: undefined symbol: phase",
        ),
        (
            "/src/a.cpp:9:1: error: expected expression",
            "/tmp/spack-stage/spack-src/a.cpp:9:1: error: expected expression",
        ),
        (
            "a.cpp:9:1: error: no member named 'szie' in 'Box'; did you mean 'size'?",
            "a.cpp:9:1: error: no member named 'box_size' in 'Box'; did you mean 'box_get_size'?",
        ),
        (
            "CMake Error at a:1 (message):\n  Could NOT find ZLIB (missing: ZLIB_LIBRARY)",
            "CMake Error at a:1 (message):\n  Could NOT find OpenMP_C (missing: OpenMP_C_FLAGS)",
        ),
        (
            "/src/moon/a.cpp:9:1: error: expected ';'",
            "/src/moon-1.4.0/a.cpp:9:1: error: expected ';'",
        ),
        (
            "a.cpp:9:1: error: unknown type name 'SUN_IS_UPP'; did you mean 'SUN_IS_UP'?",
            "a.cpp:9:1: error: unknown type name 'SUN_IS_UP'",
        ),
    ],
    ids=[
        *("GPU", "symbol", "released source", "renamed member", "package that is tried out"),
        *("unpacked archive", "macro of a library"),
    ],
)
def test_a_cause_is_certain_only_where_the_log_proves_it(proved, open_to_doubt):
    sure, unsure = first(f"{proved}\n"), first(f"{open_to_doubt}\n")
    assert sure.id == unsure.id
    assert (sure.confidence, unsure.confidence) == ("certain", "likely")
    assert len(unsure.candidates) > 1


@pytest.mark.parametrize(
    ("scope", "library", "own_file"),
    [
        ("'llvm::object::File'", "LLVM", "llvm/lib/a.cpp"),
        ("namespace 'rocprim'", "rocPRIM", "rocPRIM/test/a.cpp"),
        ("namespace 'half_float::detail'", "half", "half/test/a.cpp"),
    ],
)
def test_a_name_that_a_library_lacks_is_a_matter_of_version_outside_its_own_tree(
    scope, library, own_file
):
    error = f":9:1: error: no member named 'header' in {scope}\n"
    found = first(f"/src/tool/a.cpp{error}")
    assert (found.id, found.subject, found.confidence) == ("dependency.version", library, "likely")
    assert first(f"/src/{own_file}{error}").id == "code.error"


def test_output_that_spack_shows_below_a_failure_explains_it():
    log = (
        "==> Error: ProcessError: Command exited with status 2:\n"
        "     7    [ 10%] Generating moon.bc\n"
        "     8    /bin/sh: moongen: command not found\n"
        "  >> 9    make[2]: *** [moon.bc] Error 127\n"
    )
    assert errors(log)[0] == ("dependency.missing", 3)


@pytest.mark.parametrize(
    "line",
    [
        "node:7:7 [0] NCCL INFO No plugin: libmoon.so: cannot open shared object file",
        """Back end moon: {'available': False, 'why': "ImportError: No module named 'moon'"}""",
        "Error correction: No",
    ],
)
def test_a_report_on_what_is_available_is_no_failure(line):
    assert errors(f"{line}\n") == []


def test_an_absent_library_explains_the_rocm_symbols_that_it_would_define():
    undefined = "ld: /opt/rocm/lib/libhipfft.so: undefined reference to `rocfft_setup'\n"
    absent = "ld: warning: librocfft.so.0, needed by /opt/rocm/lib/libhipfft.so, not found\n"
    assert first(undefined).id == "rocm.mixed-versions"
    assert first(absent + undefined).id == "dependency.missing"


@pytest.mark.parametrize(
    "form", ["(Worker pid=9) ERROR 01-02 03:04:05 [core.py:9] {}", "`{}`", "**{}**", "# +{}"]
)
def test_an_exception_is_known_inside_a_log_record_or_markup(form):
    line = "AttributeError: module 'moon' has no attribute 'phase'"
    assert first(f"{form.format(line)}\n").subject == "moon"


def test_cmake_commands_in_capitals_make_no_difference():
    log = "CMake Error at CMakeLists.txt:9 (MESSAGE):\n  Unable to locate zstd\n"
    assert (first(log).id, first(log).subject) == ("dependency.missing", "zstd")


def test_a_library_that_is_only_mentioned_as_absent_is_no_failure_if_output_follows():
    absent = "libmoon.so: cannot open shared object file\n"
    output = "Agent: gfx90a\n" * 25
    assert errors(f"dlopen: {absent}{output}") == []
    assert errors(f"ImportError: {absent}{output}") == [("dependency.missing", 1)]
