import contextlib
import os
import sqlite3
import subprocess

import pytest

from tests.support.commands import doctor_json, environment
from tests.support.layers import base_root
from tests.support.machines import Machine, apply_variables, faults, only


def check(home, *more, family="cache", **variables):
    return doctor_json("--only", family, *more, env={"HOME": home, "TMPDIR": home, **variables})


def make_database(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE TABLE kern_db (kernel_blob BLOB)")
        db.executemany("INSERT INTO kern_db VALUES (?)", [(b"x" * 1000,)] * 100)
    return path


def test_sound_caches_draw_nothing_and_are_left_as_they_were(tmp_path):
    make_database(tmp_path / ".cache/miopen/3.3.0/gfx90a68.ukdb")
    (tmp_path / ".cache/miopen/3.3.0/new.ukdb").touch()
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    ran = check(tmp_path)
    assert (ran.json["findings"], ran.check("cache.integrity")["status"]) == ([], "passed")
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:20_000], lambda data: bytes(4096) + data[4096:]],
    ids=["cut short", "header lost"],
)
def test_damaged_database_is_moved_aside_by_its_fix(tmp_path, damage):
    path = make_database(tmp_path / ".cache/miopen/3.3.0/it's $x.ukdb")
    path.write_bytes(damage(path.read_bytes()))
    fix = check(tmp_path).finding("cache.corrupt")["fix"]
    assert fix["manual"]
    subprocess.run(fix["commands"][0], shell=True, check=True)
    assert check(tmp_path).ids() == []
    assert len(list(path.parent.iterdir())) == 1


def test_text_database_with_a_hole(tmp_path):
    (tmp_path / "gfx90a68.HIP.3_3_0.ufdb.txt").write_bytes(b"key=value\n\0\0\0\0")
    assert check(tmp_path, MIOPEN_USER_DB_PATH=tmp_path).ids() == ["cache.corrupt"]


def test_chosen_folder_below_a_file(tmp_path):
    (tmp_path / "file").touch()
    ran = check(tmp_path, MIOPEN_CUSTOM_CACHE_DIR=tmp_path / "file/cache")
    assert "is not a directory" in ran.finding("cache.unwritable")["summary"]
    off = check(tmp_path, MIOPEN_CUSTOM_CACHE_DIR=tmp_path / "file/x", MIOPEN_DISABLE_CACHE=1)
    assert off.json["findings"] == []


def test_read_only_folder_and_damage_inside_a_root_filesystem(tmp_path):
    path = make_database(tmp_path / "user.udb")
    os.truncate(path, 20_000)
    inside = ("--only", "cache", "--rootfs", base_root(), "--mount", tmp_path)
    ran = doctor_json(*inside, env={"MIOPEN_USER_DB_PATH": tmp_path})
    assert ran.ids() == ["cache.unwritable", "cache.corrupt"]


def test_unusable_home_matters_only_where_programs_run(tmp_path):
    (tmp_path / ".cache").touch()
    if not os.path.exists("/dev/kfd"):
        assert check(tmp_path).ids() == []
    assert check(tmp_path, "--require-gpu").ids("error") == ["cache.unwritable"]
    assert check(tmp_path, "--require-gpu", "--project", "ck").ids() == []


def test_lock_folder_that_cannot_be_used_and_its_fix(tmp_path):
    (tmp_path / "miopen-lockfiles").touch()
    found = check(tmp_path, "--require-gpu").finding("cache.unwritable")
    script = f'{found["fix"]["commands"][0]}; printf %s "$TMPDIR"'
    own = subprocess.check_output(script, shell=True, env=environment({"TMPDIR": tmp_path}))
    assert check(tmp_path, "--require-gpu", TMPDIR=own.decode()).ids() == []


def test_network_file_system(tmp_path, monkeypatch):
    mounts = (
        "/dev/a / ext4 rw 0 0\nnas:/x /net\\040home nfs4 rw 0 0\nt /net\\040home/t tmpfs rw 0 0"
    )
    machine = Machine(tmp_path, "gfx90a").write("proc/mounts", mounts)
    monkeypatch.setenv("HOME", "/net home/ann")
    report = machine.report()
    assert (faults(report), len(faults(report, "info"))) == ([], 2)
    monkeypatch.setenv("MIOPEN_USER_DB_PATH", "/net home/db")
    assert faults(machine.report()) == [("cache.locked", "user database")]
    for local in ("/net home/t/db", "/net homely"):
        monkeypatch.setenv("MIOPEN_USER_DB_PATH", local)
        assert faults(machine.report()) == []


def test_variable_that_miopen_does_not_read(tmp_path, monkeypatch):
    monkeypatch.setenv("MIOPEN_CACHE_DIR", "/scratch/cache")
    machine = Machine(tmp_path, "gfx90a")
    apply_variables(monkeypatch, only(machine.report(), "cache.ignored-variable").fix)
    assert os.environ["MIOPEN_CUSTOM_CACHE_DIR"] == "/scratch/cache"
    assert machine.report().findings == ()


def test_system_database_that_is_not_there(tmp_path):
    assert check(tmp_path, MIOPEN_SYSTEM_DB_PATH=tmp_path / "no").ids() == ["dependency.missing"]
    assert check(tmp_path, MIOPEN_SYSTEM_DB_PATH=tmp_path).ids() == []


@pytest.mark.parametrize(
    ("programs", "severities"),
    [("rcprof", ["warning"]), ("rocprof", ["info"]), ("rocprof rocprofv3", []), ("", [])],
)
def test_retired_profilers_on_the_path(tmp_path, programs, severities):
    for name in programs.split():
        (tmp_path / name).touch(0o755)
    findings = check(tmp_path, family="profiler", PATH=tmp_path).json["findings"]
    assert [found["severity"] for found in findings] == severities
    assert all("rocprofv3" in found["fix"]["text"] for found in findings)


def test_retired_profiler_hook_is_taken_out_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("HSA_TOOLS_LIB", "/opt/rocm/lib/librocprofiler64.so.1 libother.so")
    machine = Machine(tmp_path, "gfx90a")
    apply_variables(monkeypatch, only(machine.report(), "profiler.legacy").fix)
    assert (os.environ["HSA_TOOLS_LIB"], machine.report().findings) == ("libother.so", ())
