import os
import subprocess
import threading

import pytest

from doctor import api
from doctor.checks import all_checks
from doctor.core.check import Check, Context, Outcome, Request, once
from doctor.engine import run_checks
from envs.runners.host import HostRunner
from tests.support.commands import doctor, doctor_json


def test_a_compiler_that_hangs_is_reported_and_stopped_while_other_checks_go_on(tmp_path):
    compiler = tmp_path / "clang++"
    compiler.write_text(f'#!/bin/sh\necho $$ > "{tmp_path}/pid"\nexec sleep 600\n')
    compiler.chmod(0o755)
    ran = doctor_json("--cxx", compiler, "--deadline", "3", "--only", "cxx,boost,tmpdir")
    assert ran.check("cxx.compiler")["status"] == "crashed"
    assert "no answer" in ran.check("cxx.compiler")["reason"]
    assert ran.check("boost.lookup")["status"] == "skipped"
    assert ran.check("tmpdir.usable")["status"] == "passed"
    # A dead process stays in /proc until it is reaped, but it has no working folder any more.
    assert not os.path.exists(f"/proc/{(tmp_path / 'pid').read_text().strip()}/cwd")


def test_a_check_that_raises_takes_only_its_dependants_with_it(take_crashes):
    checks = [
        Check("a.broken", lambda _: 1 / 0),
        Check("a.dependant", lambda _: Outcome("ran"), after=("a.broken",)),
        Check("b.other", lambda _: Outcome("ran")),
    ]
    with HostRunner() as runner:
        report = run_checks(Context(runner, Request()), checks)
    assert [check.status for check in report.checks] == ["crashed", "skipped", "passed"]
    assert "ZeroDivisionError" in report.checks[0].reason
    assert "ZeroDivisionError" in take_crashes()


def test_a_head_start_runs_once_and_beside_the_prerequisite():
    started, calls = threading.Event(), []

    @once
    def slow_work(_):
        calls.append(started.set())
        return Outcome("done")

    checks = [
        Check("a.first", lambda _: Outcome("seen" if started.wait(30) else "never started")),
        Check("a.second", slow_work, after=("a.first",), head_start=slow_work),
    ]
    with HostRunner() as runner:
        report = run_checks(Context(runner, Request()), checks)
    assert [check.reason for check in report.checks] == ["seen", "done"]
    assert len(calls) == 1


def test_every_prerequisite_exists():
    checks = all_checks()
    assert {name for check in checks for name in check.after} <= {check.id for check in checks}


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--only", "bost"], "'boost'"),
        (["--project", "miopne"], "'miopen'"),
        (["--env", "debain-13"], "'debian-13'"),
        (["chekc"], "'check'"),
        (["--source", "/no/such/tree"], "/no/such/tree"),
        (["--rootfs", "/no/such/root"], "/no/such/root"),
        (["-D", "NOVALUE"], "NAME=VALUE"),
        (["--deadline", "0"], "positive"),
        (["--format", "yaml"], "sarif"),
        (["fix", "--apply", "--env", "debian-13"], "definition"),
        (["explain", "boost.mising"], "'boost.missing'"),
    ],
)
def test_bad_usage_is_one_line_that_names_the_cause(words, complaint):
    ran = doctor(*words)
    assert (ran.code, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert complaint in ran.err


@pytest.mark.parametrize("by_flag", [False, True])
def test_env_takes_an_environment_of_the_users_own(by_flag, tmp_path):
    config = tmp_path / "rocm-ci.toml"
    config.write_text('[env.mine]\nextends = "host"\nvariables = { TMPDIR = "/no/such/folder" }\n')
    flags, cwd = (["--config", config], None) if by_flag else ([], tmp_path)
    ran = doctor("--env", "Mine", "--only", "tmpdir", "--format=json", *flags, cwd=cwd)
    assert ran.ids() == ["tmpdir.unusable"]


def test_the_doctor_leaves_nothing_behind(tmp_path):
    doctor("--only", "tmpdir,cxx.headers", env={"TMPDIR": tmp_path, "HOME": tmp_path}, cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_missing_temp_folder_with_a_hostile_name_is_made_by_its_fix(tmp_path):
    temp = {"TMPDIR": tmp_path / "a b; $(touch pwned) 'c'"}
    ran = doctor_json("--only", "tmpdir", env=temp)
    assert (ran.code, ran.ids()) == (1, ["tmpdir.unusable"])
    for command in ran.finding("tmpdir.unusable")["fix"]["commands"]:
        subprocess.run(command, shell=True, check=True, cwd=tmp_path)
    assert doctor("--only", "tmpdir", env=temp).code == 0
    assert list(tmp_path.iterdir()) == [temp["TMPDIR"]]


def test_the_api_gives_what_the_command_gives(monkeypatch):
    monkeypatch.setenv("TMPDIR", "/etc/passwd")
    report = api.check(only="tmpdir")
    assert [found.id for found in report.errors] == ["tmpdir.unusable"]
    assert api.to_json(report)["findings"] == doctor_json("--only", "tmpdir").json["findings"]
    with pytest.raises(api.ProductError, match="miopen"):
        api.check(project="miopne")


def test_the_api_reads_logs(tmp_path):
    log = tmp_path / "build.log"
    log.write_text("a.cpp:3:10: error: no member named 'for_each_n' in namespace 'std'\n")
    (found,) = api.read_logs(log, distro="sles-15.7").errors
    assert found.id == "cxx.for-each-n"
    assert "zypper" in found.fix.commands[-1]
