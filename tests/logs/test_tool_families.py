"""Causes that follow from who speaks and about what kind of thing, whatever the exact words."""

import pytest

from tests.support.logs import errors, findings, progress

EXIT = "make: *** [all] Error 2\n"


def first(log):
    return findings(log)[0]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("podman: error: the tide is out", "ci.engine"),
        ("dpkg: error processing package tide (--configure):", "dependency.version"),
        ("g++: error: unrecognized command-line option '-ftide'", "cxx.wrong-compiler"),
        ("ld.lld: error: tide.o is incompatible with elf64-x86-64", "cxx.wrong-compiler"),
        ("clang++: error: no such file or directory: 'gen/tide.cpp'", "code.error"),
        ("clang++: error: no such file or directory: '/x/libtide.so'", "dependency.missing"),
        ("a.cpp:1:1: fatal error: cannot open file 'b.h': Stale file handle", "resources.io-error"),
        ("install: cannot remove '/srv/tide': Permission denied", "resources.no-access"),
        ("RuntimeError: miopenStatusUnknownError", "hipbuild.failed"),
    ],
)
def test_the_speaker_and_the_kind_of_subject_give_the_cause(line, cause):
    assert first(f"{line}\n{EXIT}").id == cause


def test_a_vague_rule_yields_to_the_topic_of_its_line():
    assert first("AssertionError: the GPU count is odd\n").id == "code.error"
    assert first("AssertionError: this GPU is unsupported\n").id == "targets.unsupported"


def test_a_remark_just_above_a_failure_with_no_reason_explains_it():
    remark, failure = "The tide tables could not be found\n", "tide: error: giving up\n"
    found = first(remark + failure)
    assert (found.id, found.confidence) == ("dependency.missing", "likely")
    assert [item.line for item in found.evidence] == [1, 2]
    assert first(remark + progress(1) + failure).id == "unknown"


@pytest.mark.parametrize(
    ("file", "header", "cause"),
    [
        ("/w/tide/src/a.cpp", "tide/export.h", "code.error"),
        ("/w/app/a.cpp", "../common.h", "code.error"),
        ("/w/app/waveCopy.cpp", "waveCore.h", "code.error"),
        ("/w/app/src/tide/a.cpp", "tide/tide.h", "dependency.missing"),
        ("/usr/include/tide/a.h", "tide/b.h", "dependency.missing"),
        ("/w/hip/a.cpp", "hip/hip_runtime.h", "rocm.not-found"),
    ],
)
def test_a_missing_header_is_the_projects_own_or_a_packages(file, header, cause):
    assert first(f"{file}:1:10: fatal error: '{header}' file not found\n").id == cause


@pytest.mark.parametrize(
    ("line", "confidence"),
    [
        ("sh: 1: cmake: not found", "certain"),
        ("sh: 1: tidegen: not found", "likely"),
        ("a.cpp:1:1: error: expected ';' after class", "certain"),
        ("a.cpp:1:1: error: call to 'max' is ambiguous", "likely"),
        ("ld.lld: error: incompatible ABI version", "likely"),
        ("Hip Clang Compiler not found", "likely"),
    ],
)
def test_a_cause_that_is_only_deduced_is_likely(line, confidence):
    found = first(f"{line}\n{EXIT}")
    assert found.confidence == confidence
    assert (len(found.candidates) > 1) == (confidence == "likely")


def test_a_refused_call_in_a_test_is_no_failure_until_the_test_fails():
    refused = "[ RUN      ] Tensor.Empty\nMIOpen Error: /src/tensor.cpp:9: Lengths must be > 0\n"
    assert errors(refused) == []
    assert errors(f"{refused}[  FAILED  ] Tensor.Empty (1 ms)\n")[0] == ("code.error", 2)


def test_a_complaint_at_the_end_is_a_failure_only_if_a_tool_signs_it():
    complaint = "Unable to locate the tide tables\n"
    assert errors(f"tide: {complaint}") == [("dependency.missing", 1)]
    assert errors(f"tide: {complaint}{progress(9)}") == []
    assert errors(complaint) == []


def test_rocminfo_has_a_driver_if_it_lists_the_system_after_all():
    doubt = "ROCk module is NOT loaded, possibly no GPU devices\n"
    assert errors(doubt) == [("gpu.absent", 1)]
    assert errors(f"{doubt}=====\nHSA System Attributes\n") == []


def test_a_compile_error_in_the_driver_module_is_a_matter_of_the_kernels_version():
    error = "/a.c:9:1: error: 'TIDE' undeclared here\n"
    assert first(f"/var/lib/dkms/amdgpu/6/build{error}").id == "dependency.version"
    assert first(f"/src{error}").id == "code.error"


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("objcopy: 'tide.o': No such file or directory", "code.error"),
        ("objcopy: 'tide.map': No such file or directory", "dependency.missing"),
        (
            "run.sh: line 3: TIDE: unbound variable\nrun.sh: line 4: x: command not found",
            "code.error",
        ),
        ("/r/include/thrust/a.h:1:1: fatal error: cub/b.cuh: No such file", "cxx.wrong-compiler"),
        ("ValueError: the depth must be positive", "code.error"),
        ("MPI_ABORT was invoked on rank 3", "code.error"),
    ],
)
def test_the_grammar_of_a_message_tells_a_bug_from_a_missing_package(log, cause):
    found = first(f"{log}\n")
    assert (found.id, found.confidence) == (cause, "likely")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("OSError: libnvJitLink.so.12: cannot open shared object file", "dependency.version"),
        ("Please submit a full bug report, with preprocessed source.", "cxx.crash"),
        ("tide: symbol lookup error: tide: undefined symbol:", "link.undefined-symbol"),
        ("Sqr error : 0.25 Max err: 0.5 at 0, 0, 0, 0", "code.error"),
        ("a: core/runtime/amd_gpu_agent.cpp:9: f(): Assertion `b' failed.", "runtime.init-failed"),
    ],
)
def test_a_rule_covers_the_relatives_of_its_message(line, cause):
    assert first(f"{line}\n").id == cause


def test_a_sensor_that_the_gpu_lacks_is_no_failure():
    assert errors("ERROR: GPU[1] \t: tide clock is unsupported\n") == []


def test_spack_may_cut_a_line_before_its_error():
    line = (
        "/tmp/spack-stage/spack-src/" + "deep/" * 18 + "a.cpp:21:5: error: 'cmath' file not found"
    )
    for width in range(50, 75):
        first_part, *rest = (line[at : at + width] for at in range(0, len(line), width))
        log = f"  >> 289    {first_part}\n" + "".join(f"{'':12}{part}\n" for part in rest)
        assert first(log + EXIT).id == "cxx.stdlib-missing", width


def test_an_undefined_symbol_names_its_library():
    assert "OpenCL" in first("ld: a.o: undefined reference to `clCreateBuffer'\n").fix.text
    assert (
        "Eigen" not in first("ld: a.o: undefined reference to `tide(Eigen::Vector3f)'\n").fix.text
    )


def test_a_later_line_settles_a_doubt():
    doubt = "CMake Error at a.cmake:9 (message):\n  Failed to find ROCm root directory.\n\n"
    stated = "clang++: error: cannot find ROCm device library; provide its path\n"
    assert (first(doubt).id, first(doubt).confidence) == ("rocm.not-found", "likely")
    assert [found.id for found in findings(doubt + stated)] == ["rocm.device-libs"]


def test_a_name_may_be_wrapped_to_a_line_of_its_own():
    log = "    a.hpp:3:4: error: use of undeclared identifier\n  'CK_BUFFER_RESOURCE_3RD_DWORD'\n"
    assert first(log).id == "targets.unsupported"


def test_a_declaration_in_a_conda_environment_points_at_its_package():
    error = "/w/a.cpp:3:4: error: too many arguments to function call, expected 1, have 2\n"
    found = first(error + "/opt/conda/envs/ml/include/tide/api.h:9:1: note: 'rise' declared here\n")
    assert (found.id, found.subject) == ("dependency.version", "tide")
    assert (
        first(error + "/w/include/tide/api.h:9:1: note: 'rise' declared here\n").id == "code.error"
    )
