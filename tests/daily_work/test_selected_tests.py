"""--tests, --exclude-tests and labels."""

import pytest

from tests.support.outcomes import built_targets, first_error

pytestmark = pytest.mark.usefixtures("gpu")
TESTS_ON = "-DBUILD_TESTING=ON"
_DISCOVERED = """
enable_testing()
include(GoogleTest)
foreach(name One Two)
  add_executable(suite${name} suite.c)
  target_compile_definitions(suite${name} PRIVATE SUITE="${name}")
  gtest_discover_tests(suite${name} DISCOVERY_MODE PRE_TEST)
endforeach()
"""
_SUITE = 'int puts(const char*);\nint main(void) { puts(SUITE ".\\n  fast\\n  slow"); return 0; }\n'


def ran(cell):
    return {test["name"] for test in cell["tests"]}


@pytest.mark.parametrize(
    ("flags", "tests", "programs"),
    [
        (["--tests=^gemm"], {"gemm_fp16"}, {"test_gemm"}),
        (["--tests=scripted"], {"scripted"}, {"test_scripted"}),
        (["--test-labels=nightly"], {"conv_fp16", "setup"}, {"test_conv", "test_setup"}),
        (["--tests=fp16", "--exclude-test-labels=night"], {"gemm_fp16"}, {"test_gemm"}),
        (["--exclude-tests=fp16|setup"], {"scripted"}, {"test_scripted"}),
    ],
)
def test_only_the_selected_tests_are_built_and_run(project, flags, tests, programs):
    cell = project.cell(TESTS_ON, *flags, status="passed")
    assert ran(cell) == tests
    assert built_targets(cell) == {"core", *programs}


def test_a_named_program_runs_its_own_tests_even_if_others_were_built(project):
    assert len(ran(project.cell(TESTS_ON, "--depth=test", status="passed"))) == 4
    cell = project.cell(TESTS_ON, "--build-target=test_gemm", "--depth=test", status="passed")
    assert ran(cell) == {"gemm_fp16"}


@pytest.mark.slow
def test_a_test_whose_command_names_no_program_gets_the_whole_build(project):
    test = 'enable_testing()\nadd_test(NAME opaque COMMAND sh -c "test -e libext*.a")'
    project.edit({"more.cmake": test})
    assert ran(project.cell("--tests=opaque", status="passed")) == {"opaque"}


@pytest.mark.slow
def test_tests_that_a_program_lists_itself_can_be_selected(project):
    project.edit({"more.cmake": _DISCOVERED, "suite.c": _SUITE})
    cell = project.cell("--tests=fast", "--build-target=suiteOne", status="passed")
    assert (ran(cell), built_targets(cell)) == ({"One.fast"}, {"suiteOne"})
    assert ran(project.cell("--tests=fast", status="passed")) == {"One.fast", "Two.fast"}
    cell = project.cell("--tests=fast", "--build-target=suiteTwo", status="passed")
    assert ran(cell) == {"Two.fast"}
    assert "none of the 4 tests" in first_error(project.cell("--tests=absent"))["summary"]


@pytest.mark.slow
def test_a_program_that_could_not_list_its_tests_can_be_repaired(project):
    project.edit({"more.cmake": _DISCOVERED, "suite.c": "int main(void) { return 1; }"})
    project.cell("--tests=fast", status="failed")
    project.edit({"suite.c": _SUITE})
    assert len(ran(project.cell("--tests=fast", status="passed"))) == 2


def test_a_selection_of_nothing_ends_before_the_build(project):
    cell = project.cell(TESTS_ON, "--tests=gem_fp16", status="blocked")
    assert "Nearest: gemm_fp16" in first_error(cell)["summary"]
    assert not built_targets(cell)
    assert "Labels: nightly" in first_error(project.cell(TESTS_ON, "--test-labels=day"))["summary"]


@pytest.mark.slow
def test_an_exclusion_in_the_file_waits_for_depth_test(project):
    project.configure("[run]\nexclude-tests = 'conv|setup'")
    assert project.cell(TESTS_ON, status="passed")["depth"] == "smoke"
    assert ran(project.cell(TESTS_ON, "--depth=test")) == {"gemm_fp16", "scripted"}


def test_a_change_cannot_narrow_its_own_tests(project):
    project.configure("[run]\ntests = 'gemm|scripted'")
    project.branch()
    config = (project.source / "rocm-ci.toml").read_text()
    project.edit({"rocm-ci.toml": config.replace("gemm|", "")})
    cell = project.cell(TESTS_ON, project.base)
    assert ran(cell) == {"gemm_fp16", "scripted"}
    assert "run.tests" in " ".join(cell["warnings"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--tests=*gemm*"], "write .* for any text"),
        (["--tests=gemm("], "is not a regular expression"),
        ([r"--exclude-tests=fp\d+"], r"CTest does not know \d"),
        (["--test-labels=(?i)night"], "CTest does not know (?"),
        (["--tests= "], "is empty"),
        (["--tests=gemm", "--depth=full"], "--tests needs --depth test"),
    ],
)
def test_bad_patterns_are_refused(refusal, flags, message):
    assert message in refusal(*flags)
