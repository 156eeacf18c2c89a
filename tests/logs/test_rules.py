"""The rules that ship: each has examples, and each example ends in its rule's finding."""

import pytest

from doctor.core.causes import all_causes
from doctor.logs.distro_signs import distro_in
from doctor.logs.lines import same_quotes
from doctor.logs.patterns import Regex
from doctor.logs.rules import BUILT_IN, Rank, load_rules
from doctor.logs.subjects import recognise
from doctor.logs.verdict import judge
from tests.support.logs import findings, rules, scan

RULES = pytest.mark.parametrize(
    "rule", rules().rules, ids=lambda rule: rule.cause or rule.rank.name.lower()
)


def test_they_pass_the_checks_that_a_users_rules_must():
    assert len(load_rules(sorted(BUILT_IN.glob("*.toml"))).rules) == 2 * len(rules().rules)


@RULES
def test_every_example_is_decided_by_its_own_rule(rule):
    assert rule.examples
    for example in rule.examples:
        scanned = scan(example)
        if rule.rank == Rank.IGNORE:
            assert not scanned.hits, example
        elif rule.rank == Rank.SUCCESS:
            assert [hit.rule for hit in scanned.hits] == [rule], example
        elif rule.cause == "unknown" and judge(scanned)[0].rule.fallback:
            assert rule in [hit.rule for hit in (*scanned.hits, *scanned.complaints)], example
        else:
            assert [hit.rule for hit in judge(scanned)][:1] == [rule], example


@RULES
def test_every_pattern_has_an_example(rule):
    texts = [
        text for each in rule.examples for text in (*each.splitlines(), " ".join(each.split()))
    ]
    for pattern in rule.match:
        assert any(pattern.search(same_quotes(text)) for text in texts), pattern.source


def test_every_blank_in_a_summary_or_fix_is_filled():
    worded = [rule for rule in rules().rules if "{" in rule.summary + rule.fix]
    for example in (example for rule in worded for example in rule.examples):
        found = findings(example)[0]
        assert "{" not in found.summary + found.fix.text, example
        assert found.summary == " ".join(found.summary.split()), example


def test_every_cause_that_a_log_can_show_has_a_rule():
    only_checks_see = ("cache.ignored-variable", "ci.folder", "configure.", "option.")
    only_checks_see += ("artifact.", "request.", "step.")
    without_rule = set(all_causes()) - {rule.cause for rule in rules().rules}
    assert [cause for cause in without_rule if not cause.startswith(only_checks_see)] == []


@pytest.mark.parametrize(
    "line",
    [
        "[7/90] Building CXX object gpu/CMakeFiles/device_gemm.dir/check_error_failed_137.cpp.o",
        "[ 12%] Linking CXX shared library ../lib/libMIOpen.so",
        "/opt/rocm/llvm/bin/clang++ -I/usr/include/c++ -Werror -Wno-error=undef -x hip "
        "--offload-arch=gfx90a:xnack- -DBOOST_FILESYSTEM_DYN_LINK -o a.o -c a.cpp",
        "g++ -I/build/include -Wno-missing-braces -Wno-unknown-pragmas -Wno-invalid-offsetof -c a",
        "-- Found Driver: /lib/module.cmake (found version 3, minimum required 2) for the compiler",
        "/usr/include/c++/12/filesystem:9:1: warning: unused variable 'error' [-Wunused-variable]",
        "a.cpp:9:1: note: in instantiation of 'ck::device::Gemm<large>' required from here",
        "1 warning generated when compiling for gfx1100.",
        "-- Installing: /opt/rocm/include/miopen/errors.hpp",
        " 3/90 Test  #3: test_error_codes ......   Passed    0.04 sec",
        "[       OK ] Conv.Forward (12 ms)",
    ],
)
def test_no_anchor_is_in_a_line_that_fills_healthy_logs(line):
    """One that was would cost every such line a regular expression, and the scan its speed."""
    assert rules().index.patterns_in(line.encode()) == []


@pytest.mark.parametrize(
    ("source", "anchors"),
    [
        (r"cannot open \S+ file", ["cannot open "]),
        (r"colou?r scheme", ["r scheme"]),
        (r"(disk full|no space)!", ["disk full", "no space"]),
        (r"one thing|other thing", ["one thing", "other thing"]),
        (r"(very long but optional)? word", [" word"]),
        (r"(never there){0,2} word", [" word"]),
        (r"a\.b\(c\)d[x|(]e", ["a.b(c)d"]),
        (r"(?P<subject>named) \x41\pL", ["named"]),
        (r"long enough|\d+", ["long enough", ""]),
    ],
)
def test_anchors_are_what_every_match_must_hold(source, anchors):
    assert Regex(source).anchors == anchors


@pytest.mark.parametrize(
    ("name", "cause", "needs"),
    [
        ("boost/filesystem.hpp", "boost.missing", ()),
        ("libboost_filesystem.so.1.83.0", "boost.missing", ()),
        ("hip/hip_runtime.h", "rocm.not-found", ()),
        ("Python3", "python.environment", ()),
        ("/usr/lib/libzstd.a", "dependency.missing", ("zstd",)),
        ("HALF_INCLUDE_DIR", "dependency.missing", ("half",)),
        ("hipblaslt", "dependency.missing", ("hipblaslt",)),
        ("C:\\ROCm\\bin\\hipcc.bat", "rocm.not-found", ()),
        ("/opt/rocm-6.4.0/llvm/bin/clang++", "rocm.not-found", ()),
        ("g++-13", "dependency.missing", ("cxx",)),
        ("moon.h", "dependency.missing", ()),
    ],
)
def test_a_missing_thing_is_known_by_its_name(name, cause, needs):
    assert recognise(name)[:2] == (cause, needs)


@pytest.mark.parametrize(
    ("sign", "name"),
    [
        ('PRETTY_NAME="Ubuntu 22.04.5 LTS"', "ubuntu-22.04"),
        ("Get:1 http://mirror.example/ubuntu noble InRelease", "ubuntu-24.04"),
        ("Setting up libc6 (2.36-9+deb12u9) ...", "debian-12"),
        ("SUSE Linux Enterprise Server 15 SP6", "sles-15.6"),
        ("Installing : gcc-8.5.0-22.el8_10.x86_64", "rhel-8"),
        ("Rocky Linux release 9.4", "almalinux-9"),
        ("/usr/lib64/gcc/x86_64-suse-linux/7/include", "sles-15.7"),
    ],
)
def test_a_log_shows_its_distro(sign, name):
    assert distro_in(sign, None).name == name
