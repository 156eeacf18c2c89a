"""The fix in terms of a distro, users' own rules, and --probe."""

import re

import pytest

from doctor.logs import analyse
from envs.catalog.distro import named
from envs.support.errors import UsageError
from tests.support.commands import ROOT, doctor, doctor_json

NO_SQLITE = "a.cpp:1:10: fatal error: 'sqlite3.h' file not found\n"
RULE = """\
schema = 1

[[rule]]
cause = "site.licence"
blame = "infrastructure"
match = 'licence server "(?P<subject>\\S+)" is down'
summary = "The licence server {subject} is down"
fix = "Ask the admins to restart it."
examples = ["licence server 'lic1' is down"]
"""


@pytest.fixture
def read(tmp_path):
    def report(log, rules=None, **how):
        (tmp_path / "build.log").write_text(log)
        if rules is not None:
            data = rules if isinstance(rules, bytes) else rules.encode()
            (tmp_path / "rules.toml").write_bytes(data)
            how["rule_files"] = [tmp_path / "rules.toml"]
        return analyse([tmp_path / "build.log"], **how)

    return report


def test_with_no_distro_one_sentence_stands_for_the_install_commands(read):
    fix = read(NO_SQLITE).findings[0].fix
    assert fix.commands == ()
    assert "--distro" in fix.text


def test_the_distro_comes_from_the_log_and_else_from_the_flag(read):
    ran = doctor_json("log", "--distro", "SLES 15 SP7", stdin=NO_SQLITE.encode())
    assert "zypper" in ran.finding("dependency.missing")["fix"]["commands"][-1]
    report = read(f"Ubuntu 22.04.5 LTS\n{NO_SQLITE}", distro=named("sles"))
    assert report.facts["distro"] == {"id": "ubuntu", "version": "22.04"}
    assert report.findings[0].fix.commands[-1].endswith(" libsqlite3-dev")


def test_the_flag_refines_a_log_that_shows_only_the_family(read):
    report = read(f"/usr/lib/gcc/x86_64-redhat-linux/8/\n{NO_SQLITE}", distro=named("almalinux-8"))
    assert report.facts["distro"] == {"id": "almalinux", "version": "8"}


def test_the_package_is_that_of_the_gcc_which_clang_chose(read):
    log = "Selected GCC installation: /usr/lib/gcc/x86_64-linux-gnu/12\nld: cannot find -lstdc++\n"
    assert (
        "libstdc++-12-dev" in read(log, distro=named("ubuntu-24.04")).findings[0].fix.commands[-1]
    )


def test_a_misspelt_distro_is_refused():
    ran = doctor("log", "--distro", "ubunto", stdin=b"")
    assert (ran.code, "Did you mean 'ubuntu'" in ran.err) == (2, True)


def test_a_users_rule_brings_its_own_cause_in_every_format(tmp_path):
    (rules := tmp_path / "rules.toml").write_text(RULE)
    for format in ("text", "json", "markdown", "junit", "sarif"):
        ran = doctor(
            "log", "--rules", rules, "--format", format, stdin=b"licence server `a' is down"
        )
        assert (ran.code, "The licence server a is down" in ran.out) == (1, True)


def test_a_users_rule_goes_before_ours_and_can_silence_a_line(read):
    assert read(NO_SQLITE, "[[rule]]\nrank = 'ignore'\nmatch = 'sqlite3\\.h'").findings == ()
    rules = "[[rule]]\ncause = 'source.submodule'\nmatch = 'sqlite3\\.h'"
    assert "git submodule update" in read(NO_SQLITE, rules).findings[0].fix.text


@pytest.mark.parametrize(
    "saved",
    [
        RULE.replace("\n", "\r\n").encode("utf-8-sig"),
        RULE.encode("utf-16"),
        RULE.replace("cause =", "Cause =")
        .replace('"infrastructure"', '" Infrastructure "')
        .encode(),
        RULE.replace('"site.licence"', '" Site.Licence"').replace("schema = 1", "").encode(),
        RULE.replace("[[rule]]", "[rule]").encode(),
    ],
)
def test_a_rule_file_is_read_as_people_save_it(read, saved):
    log = 'licence server "a" is down\n'
    assert read(log, saved).findings == read(log, RULE).findings != ()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("match =", "mach =", r"rule\[1\]: unknown key 'mach'. Did you mean 'match'"),
        ("[[rule]]", "[[rules]]", "unknown key 'rules'. Did you mean 'rule'"),
        ('"site.licence"\nblame = "infrastructure"', '"boost.mising"', "mean 'boost.missing'"),
        ('"infrastructure"', '"infrastucture"', "unknown blame .* 'infrastructure'"),
        ("schema = 1", "schema = 2", "schema is 2, but this release reads 1"),
        ("schema = 1", "schema = ", "not valid TOML"),
        ("is down'\nsum", "is (down'\nsum", "match is not a valid RE2 expression: missing"),
        ("is down'\nsum", "(?=down)'\nsum", "not a valid RE2 expression"),
        ("is down'\nsum", "is down|.*'\nsum", "needs 4 fixed characters"),
        ("'lic1' is down", "is up", "does not fit the example"),
        ("blame =", "needs = 'sqlite'\nblame =", "unknown need 'sqlite'. Did you mean 'sqlite3'"),
        ('fix = "Ask the admins to restart it."', "", r"this rule lacks fix\..{,120}$"),
        ("{subject}", "{sujbect}", "unknown group 'sujbect'. Did you mean 'subject'"),
    ],
)
def test_a_mistake_in_a_rule_file_names_the_file_and_the_cure(read, old, new, message):
    with pytest.raises(UsageError, match=f"rules.toml: .*{message}"):
        read("", RULE.replace(old, new))


def test_a_users_rule_cannot_hang_a_scan(tmp_path):
    """With a backtracking engine each of these lines would take longer than the universe has."""
    (rules := tmp_path / "rules.toml").write_text(
        "[[rule]]\ncause = 'code.error'\nmatch = 'boom (a+)+$'\nunless = '(a|aa)+b'\n"
    )
    log = f"boom {'a' * 3000}!\n" * 200 + "boom aaa\n"
    ran = doctor_json("log", "--rules", rules, stdin=log.encode(), timeout=300)
    assert ran.finding("code.error")["evidence"][0]["line"] == 201


def test_the_rule_in_the_manual_works(read):
    [rules] = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/logs.md").read_text(), re.S)
    [found] = read("lmgrd: licence server 'lic1' is down\n", rules).findings
    assert found.subject == "lic1"


def test_probe_settles_a_symptom_with_what_this_machine_shows(tmp_path):
    log = b"MIOpen Error: hipoc_program.cpp:300: Code object build failed. Source: k.cpp\n"
    assert doctor_json("log", stdin=log).ids() == ["hipbuild.failed"]
    ran = doctor_json("log", "--probe", stdin=log, env={"TMPDIR": tmp_path / "gone"})
    assert (ran.code, ran.ids()[0]) == (1, "tmpdir.unusable")
    assert ran.finding("tmpdir.unusable")["evidence"][0]["line"] == 1


def test_probe_leaves_a_finding_that_the_machine_does_not_bear_out():
    ran = doctor_json("log", "--probe", stdin=b"clang: error: unable to make temporary file: x\n")
    assert ran.ids() == ["tmpdir.unusable"]
    assert {check["status"] for check in ran.json["checks"]} == {"passed"}
