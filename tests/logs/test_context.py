"""The same error line gets another cause, confidence or fix in another build."""

import pytest

from doctor.api import read_logs
from tests.support.commands import doctor
from tests.support.logs import NINJA, findings, progress

DPP = "error: Illegal instruction detected: Invalid dpp_ctrl value: wavefront shifts\n"
NO_ROCBLAS = "k.cpp:1:10: fatal error: 'rocblas/rocblas.h' file not found\n"
UNSURE = "No known fault, but the log does not show how the run ended."
HASH = "a" * 32


def failed(message, compiler="/opt/rocm-6.2.4/llvm/bin/clang++", flags="-O3"):
    command = f"{compiler} {flags} -x hip --offload-arch=gfx1100 -o k.o -c k.cpp"
    return f"FAILED: k.o\n{command}\n{message}ninja: build stopped: subcommand failed.\n"


@pytest.fixture
def read(tmp_path):
    def report(log, **how):
        (tmp_path / "build.log").write_text(log)
        return read_logs(tmp_path / "build.log", **how)

    return report


def test_the_setting_is_a_fact_and_a_line_of_the_report(read):
    log = "Ubuntu 24.04.1 LTS\n" + failed("/src/MIOpen/src/k.cpp:1:1: error: expected ';'\n")
    setting = read(log).facts["setting"]
    assert (setting["project"], setting["targets"]) == ("MIOpen", ["gfx1100"])
    assert setting["optimization"] == "-O3"
    assert setting["rocm"] == {
        "version": "6.2.4",
        "prefix": "/opt/rocm-6.2.4",
        "installation": "amd",
    }
    assert setting["summary"] in " ".join(doctor("log", stdin=log.encode()).out.split())


@pytest.mark.parametrize(
    ("compiler", "flags", "cause"),
    [
        ("clang++", "-g", "cxx.needs-optimization"),
        ("clang++", "-O3 -O0", "cxx.needs-optimization"),
        ("clang++", "-O2", "targets.unsupported"),
        ("hipcc", "-g", "targets.unsupported"),
    ],
)
def test_the_optimisation_level_decides_a_back_end_error(compiler, flags, cause):
    assert findings(failed(DPP, compiler, flags))[0].id == cause


@pytest.mark.parametrize(
    ("name", "rocm", "cause"),
    [
        ("hipStreamLegacy", "6.0.2", "rocm.too-old"),
        ("hipStreamLegacy", "6.4.1", "rocm.mixed-versions"),
        ("hipblasDatatype_t", "7.1.0", "rocm.too-new"),
    ],
)
def test_an_unknown_hip_name_tells_too_old_from_too_new(name, rocm, cause):
    error = f"k.cpp:9:1: error: use of undeclared identifier '{name}'\n"
    assert findings(failed(error, f"/opt/rocm-{rocm}/llvm/bin/clang++"))[0].id == cause


def test_the_distros_headers_under_another_rocm_are_the_cause():
    error = (
        "k.cpp:9:1: error: no matching function for call to 'hipStreamWaitEvent'\n"
        "/usr/include/hip/hip_runtime_api.h:9:1: note: candidate function not viable\n"
    )
    (found,) = findings(failed(error))
    assert (found.id, found.subject) == ("rocm.mixed-versions", "/usr/include/hip")
    assert findings(failed(error, "/usr/bin/hipcc"))[0].id == "code.error"


@pytest.mark.parametrize(
    ("file", "confidence"),
    [
        ("/src/k.cpp", "certain"),
        ("/opt/rocm-6.2.4/include/hip/amd_detail/amd_hip_fp16.h", "likely"),
        ("/usr/include/c++/13/bits/stl_algo.h", "likely"),
    ],
)
def test_an_error_in_a_foreign_header_is_only_likely_the_codes(file, confidence):
    (found,) = findings(failed(f"{file}:9:1: error: expected expression\n"))
    assert (found.id, found.confidence) == ("code.error", confidence)
    assert bool(found.decide) == (len(found.candidates) > 1) == (confidence == "likely")


@pytest.mark.parametrize(
    ("compiler", "advice"),
    [
        (f"/s/opt/spack/hip-6.2.4-{HASH}/bin/hipcc", "Spack"),
        (f"/nix/store/{HASH}-clr-6.2.4/bin/hipcc", "rocmPackages"),
        ("/v/site-packages/_rocm_sdk_devel/lib/llvm/bin/clang++", "rocm-sdk"),
        ("/u/miniforge/envs/e/bin/hipcc", "conda-forge"),
        ("/sw/rocm/6.2.4/bin/hipcc", "module avail"),
        ("/usr/bin/hipcc", "distro's own"),
    ],
)
def test_the_fix_fits_the_installation_and_adds_no_repository_of_amd(read, compiler, advice):
    fix = read(failed(NO_ROCBLAS, compiler), distro="ubuntu-24.04").findings[0].fix
    assert advice in fix.text
    assert "radeon.com" not in " ".join(fix.commands)


def test_amds_repository_is_that_of_the_rocm_in_the_log(read):
    commands = read(failed(NO_ROCBLAS), distro="ubuntu-24.04").findings[0].fix.commands
    assert "6.2.4" in " ".join(commands)
    assert "7.2" not in " ".join(commands)


def test_a_missing_header_of_no_known_package_may_be_the_projects_own():
    (found,) = findings(failed("k.cpp:1:10: fatal error: 'kernels.hpp' file not found\n"))
    assert (found.id, found.confidence) == ("dependency.missing", "likely")
    assert "code.error" in found.candidates
    assert findings(failed(NO_ROCBLAS))[0].confidence == "certain"


def test_a_known_packages_header_may_be_missing_from_its_own_source():
    error = "/a.cpp:9:1: fatal error: 'rocblas/rocblas.h' file not found"
    assert findings(failed(f"/src/app{error}"))[0].confidence == "certain"
    assert findings(failed(f"/src/rocBLAS{error}"))[0].confidence == "likely"


def test_miopen_is_named_only_in_its_own_log():
    missing = "/src/{}/k.cpp:1:10: fatal error: 'zstd.h' file not found\n"
    assert "MIOpen" in findings(missing.format("MIOpen"))[0].fix.text
    assert "MIOpen" not in findings(missing.format("llama.cpp"))[0].fix.text


def test_a_failed_flag_probe_is_no_failure_and_never_outranks_a_real_one():
    probe = "clang++: error: unknown argument: '-fnew'\n-fnew is not supported by hipcc.\n"
    assert [found for found in findings(probe + progress(3)) if found.severity == "error"] == []
    assert findings(probe + progress(20) + NINJA)[0].id == "cxx.for-each-n"


@pytest.mark.parametrize(
    ("log", "outcome", "last_line"),
    [
        ("", "empty", "The log is empty."),
        (progress(3), "unfinished", "No error so far, but the log ends before the build does."),
        (progress(3) + "ninja: build stopped: interrupted by user.\n", "interrupted", "1 error."),
        (progress(3) + "the packer timed out\n", "failed", "1 error."),
        ("Consult the manual\n", "unknown", UNSURE),
        ("[1/1] Linking CXX executable app\n", "succeeded", "No fault found."),
    ],
)
def test_only_a_run_that_ended_well_has_no_fault(read, log, outcome, last_line):
    assert read(log).facts["logs"][0]["outcome"] == outcome
    assert doctor("log", "-", stdin=log.encode()).out.splitlines()[-1] == last_line


def test_a_warning_in_a_bracketed_prefix_stays_a_warning():
    log = "[plugin Warning] /lib/libbackend.so: undefined symbol: start\nResult: 4\n"
    assert [found for found in findings(log) if found.severity == "error"] == []


def test_cmakes_test_of_the_compiler_is_no_feature_test():
    log = (
        "FAILED: CMakeFiles/cmTC_1a2b3.dir/{}.o\n"
        "clang: error: cannot find HIP runtime; provide its path via '--rocm-path'\n"
    )
    assert findings(log.format("testHIPCompiler.hip"))[0].id == "rocm.not-found"
    assert findings(log.format("src.hip")) == ()


def test_in_a_config_log_only_the_test_that_stops_configure_counts():
    test = (
        "configure:90: checking for tide.h\n"
        "configure:90: gcc -c -g -O2 conftest.c >&5\n"
        "/usr/include/tide.h:2:10: fatal error: libdrm/drm.h: No such file or directory\n"
        "configure:90: $? = 1\nconfigure: failed program was:\n"
        + "| #define HAVE_MOON 1\n" * 100
        + "configure:90: result: no\n"
    )
    stop = "configure:99: error: giving up\n"
    assert findings(test + stop)[0].subject == "libdrm/drm.h"
    goes_on = findings(test + "configure:95: checking for sun\n" + stop)
    assert "libdrm/drm.h" not in [found.subject for found in goes_on]


def test_a_missing_program_explains_its_test_even_below_the_summary():
    log = (
        "The following tests FAILED:\n  2 - tide (Failed)\n      Start 2: tide\n"
        "2: /usr/bin/env: 'bash': No such file or directory\n"
        "2/2 Test #2: tide ......***Failed    0.00 sec\n"
    )
    assert (findings(log)[0].id, findings(log)[0].subject) == ("dependency.missing", "bash")


def test_a_header_of_the_compiler_is_not_taken_for_the_projects_own():
    log = "<built-in>:1:10: fatal error: '__clang_hip_runtime_wrapper.h' file not found\n"
    assert findings(log)[0].id == "dependency.missing"


def test_a_pasted_error_without_its_file_still_names_the_library():
    found = findings("error: no member named 'TidePass' in namespace 'llvm'\n")[0]
    assert (found.id, found.subject) == ("dependency.version", "LLVM")
    assert found.summary.startswith("The source does not fit")
