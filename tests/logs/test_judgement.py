"""Which line is the root, and which only look like faults."""

import pytest

from doctor.logs.findings import MAX_FINDINGS_PER_CAUSE
from doctor.logs.sieve import FREE_LINES
from tests.support.logs import CMAKE, NINJA, SAMPLES, errors, findings, progress


def word(number):
    """A different word for each number, with no digits."""
    return "".join(chr(ord("a") + int(digit)) for digit in str(number))


@pytest.mark.parametrize(("log", "root"), SAMPLES.items(), ids=[id for id, _ in SAMPLES.values()])
def test_only_the_root_is_an_error(log, root):
    assert errors(log) == [root]


def test_a_killed_compiler_is_out_of_memory_whatever_banner_follows():
    log = f"""\
clang++: error: unable to execute command: Killed
{progress(2)}clang++: error: clang frontend command failed due to signal (use -v to see invocation)
PLEASE submit a bug report to the LLVM project and include the crash backtrace.
make[2]: *** [lib/gemm.o] Error 254
"""
    assert errors(log) == [("resources.oom", 1)]


def test_errors_that_follow_from_the_environment_are_left_out():
    log = """\
hip_runtime.h:66:2: error: #error ("Must define exactly one of __HIP_PLATFORM_AMD__ or ...");
hip_runtime_api.h:80:1: error: 'hipHostMallocDefault' was not declared in this scope
k.cpp:2:1: error: expected ';' before 'void'
"""
    assert errors(log) == [("cxx.wrong-compiler", 1)]


def test_independent_faults_of_a_parallel_build_all_show():
    log = f"{NINJA}{progress(1)}FAILED: b.o\nc++ -o b.o -c b.cpp\nb.cpp:3:1: error: expected ')'\n"
    assert errors(log) == [("cxx.for-each-n", 4), ("code.error", 11)]


def test_repeats_fold_and_distinct_errors_stay_apart():
    same = "/src/a.hpp:3:1: error: expected ')'\n1 error generated.\n"
    found = findings(same * 700 + "/src/a.hpp:9:1: error: unknown type name 'Shape'\n")
    assert [(f.place, f.count, f.evidence[0].line) for f in found] == [
        ("/src/a.hpp", 700, 1),
        ("/src/a.hpp", 1, 1401),
    ]


@pytest.mark.parametrize(
    ("start", "place"),
    [
        ("/home/me/My Projects/a.cpp:3:1", "/home/me/My Projects/a.cpp"),
        ("../old copy/a.cpp:3", "../old copy/a.cpp"),
        (r"C:\Program Files (x86)\SDK\a.h(3,1)", r"C:\Program Files (x86)\SDK\a.h"),
        ("/usr/bin/as /tmp/a.s:3:1", "/tmp/a.s"),
        ("compiling src/a.cpp:3:1", "src/a.cpp"),
    ],
)
def test_a_place_is_the_whole_path(start, place):
    assert [found.place for found in findings(f"{start}: error: expected ')'\n")] == [place]


def test_a_broken_compiler_is_reported_only_if_cmake_gives_no_reason():
    broken = "-- Check for working HIP compiler: /opt/rocm/llvm/bin/clang++ - broken\n"
    reason = "CMake Error at a.cmake:1 (message):\n  a.h:1:1: fatal error: 'cmath' file not found\n"
    assert errors(broken) == [("rocm.not-found", 1)]
    assert errors(broken + reason) == [("cxx.stdlib-missing", 3)]


@pytest.mark.parametrize(
    "remark",
    [
        "dvc not found, skipping the large files",
        "Skipping example_gemm: gfx1030 is not supported",
        "No GPU targets specified, defaulting to all",
        "ROCM_PATH is not set, using /opt/rocm",
        "Note: to speed the build up, please set GPU_TARGETS",
    ],
)
def test_doing_without_something_is_no_error(remark):
    assert [found.severity for found in findings(f"{remark}\n")] == ["warning"]


def test_a_flood_of_errors_is_capped_and_hides_no_other_cause():
    flood = "".join(f"{word(n)}.cpp:1:1: error: expected ')'\n" for n in range(FREE_LINES * 4))
    ids = [found.id for found in findings(f"{flood}ar: lib.a: No space left on device\n")]
    assert ids == ["code.error"] * MAX_FINDINGS_PER_CAUSE + ["resources.disk-full"]


def test_a_flood_of_chatter_hides_no_error():
    count = FREE_LINES * 4
    chatter = "".join(f"agent: error: {word(n)} is slow\n" for n in range(count))
    assert errors(f"{chatter}a.cpp:1:1: error: expected ')'\n") == [("code.error", count + 1)]
    assert errors(f"{chatter}{progress(99)}ValueError: moon\n") == [("unknown", count + 100)]


@pytest.mark.parametrize(
    "log",
    [
        '+ echo "No space left on device"\n',
        "$ grep 'Segmentation fault' run.log\n",
        "Step 3/9 : RUN make || echo 'error: Could not resolve host'\n",
        "/usr/bin/c++ -Werror -Werror=undef -DMSG='error: no' -o a.o -c a.cpp\n",
        "-- Performing Test HAS_FS - Failed\n-- Could NOT find Boost (missing: Boost_DIR)\n",
        'CMake Warning at a.cmake:1 (find_package):\n  By not providing "Findhip.cmake" in\n',
        "a.cpp:3:9: warning: unused variable 'e'\n    3 | auto e = \"hipErrorNoDevice\";\n",
        'a.cpp:3:9: warning: unused variable\n    auto e = "hipErrorNoDevice";\n         ^\n',
        "[1/2] Building CXX object CMakeFiles/cmTC_1a.dir/src.cxx.o\nFAILED: src.cxx.o\n"
        "src.cxx:1:10: fatal error: 'filesystem' file not found\n"
        "ninja: build stopped: subcommand failed.\n",
        "[ RUN      ] Handle.Refuses\nMIOpen Error: handlehip.cpp:1: No device\n"
        "[       OK ] Handle.Refuses (1 ms)\n",
        "rm: cannot remove 'x': No such file or directory\nmake: [clean] Error 1 (ignored)\n"
        "Finished: SUCCESS\n",
        "Max error: 1e-7\nchecked, 0 errors\n",
    ],
)
def test_what_reports_no_failure_gives_no_finding(log):
    assert findings(log) == ()


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("curl: (6) Could not resolve host: a.example\nRetrying\n'a.tgz' saved [9/9]\n", "network"),
        (f"sh: 1: lsb_release: not found\n{progress(3)}", "dependency"),
        (f"ROCk module is NOT loaded, possibly no GPU devices\n{progress(3)}", "gpu"),
        (f"{CMAKE}$ cmake ..\n-- Build files have been written to: /b\n", "dependency"),
        (
            "g++: fatal error: Killed signal terminated program cc1plus\nmake: *** [all] Error 1\n"
            "+ make -j1\n[100%] Built target lib\n",
            "resources",
        ),
    ],
)
def test_a_fault_that_the_run_recovered_from_is_a_warning_and_never_the_root(log, cause):
    [found] = findings(log)
    assert (found.id.partition(".")[0], found.severity) == (cause, "warning")
    assert "went on" in found.summary
    assert [id for id, _ in errors(log + NINJA)] == ["cxx.for-each-n"]


def test_a_retry_that_fails_again_is_an_error():
    attempt = "curl: (6) Could not resolve host: a.example\n"
    log = f"{attempt}Retrying\n{attempt}script returned exit code 6\nFinished: FAILURE\n"
    assert errors(log) == [("network.download", 1)]


def test_the_success_of_a_parallel_job_clears_nothing():
    log = f"{CMAKE}-- Build files have been written to: /other\nmake: *** [all] Error 2\n"
    assert errors(log) == [("dependency.missing", 3)]


def test_clean_up_after_a_failure_is_not_its_cause():
    log = """\
+ ./pack.sh
pack: error: the moon is full
script returned exit code 3
+ docker rmi build
sh: 1: docker: not found
script returned exit code 127
"""
    assert errors(log) == [("unknown", 2), ("dependency.missing", 5)]


def test_a_warning_becomes_the_root_when_its_failure_follows():
    warning = "MIOpen(HIP): Warning [Find] SQLite database: database is locked\n"
    assert errors(warning) == []
    assert errors(f"{warning}RuntimeError: miopenStatusInternalError\n") == [("cache.locked", 1)]


def test_harmless_warnings_are_information_with_a_count():
    line = "MIOpen(HIP): Warning [IsEnoughWorkspace] Solver <Gemm>, workspace required: {}\n"
    [found] = findings("".join(line.format(size) for size in range(5000)))
    assert (found.id, found.severity, found.count) == ("notice.workspace", "info", 5000)
    assert "ignored" in found.fix.text


def test_a_symptom_lists_its_causes():
    [found] = findings(
        "hsa api call failure at: rocminfo.cc:1\nCall returned HSA_STATUS_ERROR_OUT_OF_RESOURCES\n"
    )
    assert found.id == "runtime.init-failed"
    assert {"gpu.permission", "gpu.absent"} <= set(found.candidates)


def test_each_failed_test_is_named_unless_a_cause_explains_it():
    log = """\
    Start 1: test_conv
1/3 Test #1: test_conv ......***Failed    0.1 sec
[ RUN      ] Conv.Forward
conv.cpp:90: Failure
Expected equality of these values
[  FAILED  ] Conv.Forward (12 ms)
[  FAILED  ] Conv.Forward
    Start 2: test_pool
2/3 Test #2: test_pool ......***Failed    0.1 sec
HIP error: no ROCm-capable device is detected
    Start 3: test_lrn
3/3 Test #3: test_lrn ......***Failed    0.1 sec
lrn: error: the moon is full
The following tests FAILED:
\t  1 - test_conv (Failed)
\t  2 - test_pool (Failed)
Errors while running CTest
"""
    assert [(f.id, f.place, f.evidence[0].line) for f in findings(log)] == [
        ("gpu.absent", "", 10),
        ("code.error", "Conv.Forward", 4),
        ("code.error", "test_lrn", 13),
    ]


@pytest.mark.parametrize(
    ("log", "line"),
    [
        ("CMake Error at CMakeLists.txt:9 (message):\n  The moon is full\n\n-- Configuring", 2),
        (
            f"{progress(2)}the moon is full\nmake[2]: *** [a.o] Error 3\nmake: *** [all] Error 2\n",
            3,
        ),
        (f"ERROR: slow disk\n{progress(99)}pack: error: moon\nscript returned exit code 1\n", 101),
        ('Traceback (most recent call last):\n  File "a.py", line 1\n    go()\nKeyError: 3\n', 4),
        (f"{progress(2)}make: *** [all] Error 2\n", 3),
    ],
)
def test_an_unknown_failure_gets_its_first_real_error_line_and_no_cause(log, line):
    assert errors(log) == [("unknown", line)]


def test_an_error_line_that_stopped_nothing_is_a_warning():
    assert [f.severity for f in findings(f"ERROR: slow disk\n{progress(99)}")] == ["warning"]


def test_the_log_picks_between_causes_of_one_message():
    error = (
        "xdl.hpp:9:3: error: '__builtin_amdgcn_mfma_f32_4x4x1f32' needs target feature mai-insts\n"
    )
    assert errors(f"-- GPU_TARGETS= gfx1030\n{error}") == [("targets.unsupported", 2)]
    assert errors(f"-- GPU_TARGETS= gfx90a;gfx1030\n{error}") == [("targets.mixed-families", 2)]


def test_the_doctors_own_findings_are_read_back():
    log = (
        "=== doctor ===\nerror boost.version: Boost 1.66 is too old\nscript returned exit code 1\n"
    )
    assert errors(log) == [("boost.version", 2)]


@pytest.mark.parametrize(
    "log",
    [
        "a.cpp:9:4: error: no member named\n      'for_each_n' in 'std'\n    f(a);\n    ^\n",
        "a.cpp:9:4: error:\n      no member named 'for_each_n' in namespace 'std'\n",
        "a.cpp:9:4: error: no member named 'for_ea\nch_n' in namespace 'std'\n",
        "  >> 315    a.cpp:9:4: error: no mem\n            ber named 'for_each_n'\n",
    ],
    ids=["clang", "clang at once", "terminal", "Spack"],
)
def test_a_wrapped_message_is_read_whole(log):
    assert [cause for cause, _ in errors(log)] == ["cxx.for-each-n"]


@pytest.mark.parametrize(
    ("package", "cause"),
    [("hip", "rocm.too-old"), ("Boost", "boost.version"), ("zstd", "dependency.version")],
)
def test_a_wrong_version_is_known_by_its_subject(package, cause):
    log = f"CMake Error at a:1 (message):\n  Could NOT find {package}: Found unsuitable version\n"
    assert errors(log) == [(cause, 2)]


def test_an_error_line_in_a_run_that_ends_well_is_no_failure():
    said = "MIOpen(HIP): Error [Run] the moon is full\n"
    assert errors(said) == [("unknown", 1)]
    assert errors(f"{said}Forward Convolution Verifies OK\n") == []
    advice = "Join the group that owns the device, in order for programs to run successfully.\n"
    assert errors(said + advice) == [("unknown", 1)]


def test_a_fault_that_was_warned_of_leads_a_failure_that_gives_no_reason():
    warning = "MIOpen(HIP): Warning [Find] SQLite database: database is locked\n"
    assert errors(f"{warning}Aborted\n")[0] == ("cache.locked", 1)
    assert errors(f"{warning}{progress(20)}Aborted\n") == [("unknown", 22)]


def test_a_harmless_line_in_a_cmake_error_does_not_hide_the_fatal_one():
    log = """\
CMake Error at CMakeTestCXXCompiler.cmake:60 (message):
  It fails with the following output:

    FileNotFoundError: [Errno 2] No such file or directory: '/sys/class/kfd/kfd/topology/nodes'
    wrapper.h:50:10: fatal error: 'cmath' file not found
"""
    assert errors(log) == [("cxx.stdlib-missing", 5)]
