"""Interrupts, kills, timeouts, a full disk, too little memory, and two runs at once."""

import contextlib
import os
import pty
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from envs.runners.base import Mount
from envs.runners.bubblewrap import RootfsRunner
from tests.support.cells import (
    error_ids,
    log_of,
    tiny_project,
    wait_for_line,
    write,
)
from tests.support.commands import ROOT, environment
from tests.support.engines import private_engine, wait_until
from tests.support.layers import base_root

HUNGRY = """
#define TEN(x) x, x, x, x, x, x, x, x, x, x
extern const int table[] = {TEN(TEN(TEN(TEN(TEN(TEN(1 + 2 + NUMBER))))))};
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_every_child_and_leaves_valid_results(warm, number):
    write(warm.source, {"hold-build": ""})
    with warm.started(*warm.flags, "--variant", "default,debug", "-j", "1") as process:
        warm.wait_for_log("holding build")
        assert warm.processes()
        process.send_signal(number)
        assert process.wait(120) == 130
    assert warm.processes() == []
    states = [(cell["status"], cell["stage"]) for cell in warm.cells]
    assert states == [("interrupted", "build"), ("interrupted", None)]
    assert "interrupted" in (warm.out / "junit.xml").read_text()


def test_sigterm_to_nox_does_the_same(warm):
    write(warm.source, {"hold-build": ""})
    nox = ("-m", "nox", "-f", ROOT / "noxfile.py", "-s", "canary(debian-13/gfx90a)", "--")
    with warm.started("--project", "cmake", *warm.flags, command=nox) as process:
        warm.wait_for_log("holding build")
        process.terminate()
        assert process.wait(120) != 0
    assert warm.processes() == []
    assert [cell["status"] for cell in warm.cells] == ["interrupted"]


@pytest.mark.slow
def test_an_interrupt_leaves_no_container(workshop):
    source = write(tiny_project(workshop.folder / "tiny"), {"hold-build": ""})
    with private_engine("podman") as engine:
        image = engine.import_root(base_root(), "localhost/hip:1")
        write(workshop.folder, {"rocm-ci.toml": f'[env.boxed]\nimage = "{image}"\n'})
        flags = ("--source", source, "--cell", "cmake/boxed/gfx90a", "--engine", "podman")
        with workshop.started(*flags, env=engine.variables) as process:
            wait_for_line(process, "gfx90a: build\n")
            workshop.wait_for_log("holding build")
            assert engine.containers()
            process.terminate()
            assert process.wait(120) == 130
        assert workshop.processes() == []
        wait_until(lambda: not engine.containers())


def test_a_timeout_is_infrastructure_and_is_not_retried(warm):
    write(warm.source, {"hold-build": ""})
    assert warm.run(*warm.flags, "--timeout", "2s").code == 3
    (cell,) = warm.cells
    assert (cell["status"], error_ids(cell), cell["retries"]) == ("failed", ["ci.timeout"], [])
    assert warm.processes() == []


def test_children_on_the_host_do_not_outlive_a_kill(tmp_path):
    script = (
        "from envs.support.process import *\n"
        "with orphan_guard(): Children().run(Launch(['sh', '-c', 'echo $$; exec sleep 600']),"
        " on_output=lambda pid: print(pid.decode(), flush=True))"
    )
    argv = [sys.executable, "-c", script]
    with subprocess.Popen(argv, env=environment(), stdout=subprocess.PIPE) as process:
        child = Path(f"/proc/{int(process.stdout.readline())}/cwd")
        assert child.exists()
        process.kill()
    wait_until(lambda: not child.exists())


@pytest.mark.slow
def test_a_run_that_is_killed_at_each_stage_resumes(workshop):
    source = write(tiny_project(workshop.folder / "tiny"), {"hold-configure": "", "hold-build": ""})
    flags = ("--source", source, "--gpu-targets=gfx90a", "--depth=test", "--compiler-cache=none")
    for stage in ("environment", "doctor", "configure", "build", "verify", "test"):
        with workshop.started(*flags) as process:
            wait_for_line(process, f"gfx90a: {stage}\n")
            if (hold := source / f"hold-{stage}").exists():
                workshop.wait_for_log(f"holding {stage}")
                assert [cell["status"] for cell in workshop.cells] == ["interrupted"]
        hold.unlink(missing_ok=True)
        wait_until(lambda: not workshop.processes())
        assert workshop.cells[0]["status"] != "failed"
    cell = workshop.one(*flags[:2], "--gpu-targets=gfx90a", "--compiler-cache=none")
    assert "Building" not in log_of(cell)


def test_a_second_run_waits_for_the_build_folder(warm):
    write(warm.source, {"hold-build": ""})
    with warm.started(*warm.flags) as first:
        warm.wait_for_log("holding build")
        with warm.started(*warm.flags, "--out", warm.folder / "second") as second:
            wait_for_line(second, "waiting for another build")
            (warm.source / "hold-build").unlink()
            first.terminate()
            assert second.wait() == 0, second.stdout.read()


def test_a_terminal_gets_a_live_view(warm):
    write(warm.source, {"hold-build": ""})
    ours, theirs = pty.openpty()
    variables = {**warm.variables, "CI": None, "JENKINS_URL": None, "TERM": "xterm"}
    argv = [sys.executable, "-m", "ci", "run", *warm.flags]
    how = {"env": environment(variables), "cwd": warm.folder, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(argv, **how) as process, open(ours, "rb", buffering=0) as screen:
        os.close(theirs)
        shown = b""
        while b" build " not in shown or "━".encode() not in shown:
            shown += screen.read(4096)
        process.terminate()
        with contextlib.suppress(OSError):
            while chunk := screen.read(4096):
                shown += chunk
    assert shown.rfind(b"\x1b[?25h") > shown.rfind(b"\x1b[?25l")  # the cursor is back
    assert b"1 interrupted" in shown


@pytest.mark.slow
def test_a_run_resumes_after_a_full_disk(workshop):
    builds = workshop.cache / "builds"
    builds.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=20G", "none", builds]).returncode:
        pytest.skip("mounting a file system needs root")
    try:
        source = tiny_project(workshop.folder / "tiny")
        flags = ("--source", source, "--gpu-targets", "gfx90a")
        workshop.one(*flags, "--depth", "configure")
        used = shutil.disk_usage(builds).used
        subprocess.run(["mount", "-o", f"remount,size={used + 16384}", builds], check=True)
        assert workshop.run(*flags).code == 3
        assert error_ids(workshop.cells[0])[0] == "resources.disk-full"
        subprocess.run(["mount", "-o", "remount,size=20G", builds], check=True)
        workshop.one(*flags)
    finally:
        subprocess.run(["umount", builds], check=True)


@pytest.fixture
def capped():
    """Words that start a command in a cgroup, below this process's own, with 700 MB."""
    groups = dict(line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().split())
    is_v1 = "memory" in groups
    parent = "/sys/fs/cgroup" + (f"/memory{groups['memory']}" if is_v1 else groups.get("", ""))
    group = Path(parent, f"rocm-ci-test-{os.getpid()}")
    try:
        group.mkdir()
    except OSError as error:
        pytest.skip(f"cannot make a cgroup: {error}")
    try:
        limit = group / ("memory.limit_in_bytes" if is_v1 else "memory.max")
        if not limit.exists():
            pytest.skip("the memory controller is not delegated")
        limit.write_text(str(700 << 20))
        for swap in group.glob("memory.swap*"):
            if swap.name in ("memory.swappiness", "memory.swap.max"):
                swap.write_text("0")
        yield ["sh", "-c", 'echo $$ > "$0"/cgroup.procs && exec "$@"', str(group)]
    finally:
        wait_until(lambda: not (group / "cgroup.procs").read_text())
        group.rmdir()


@pytest.mark.slow
def test_a_build_that_dies_with_bare_ninja_finishes(workshop, capped):
    sources = {f"host/hungry{n}.cpp": HUNGRY.replace("NUMBER", str(n)) for n in range(4)}
    source = write(tiny_project(workshop.folder / "tiny"), sources)
    flags = ["--source", str(source), "--gpu-targets=gfx90a", "--compiler-cache=none"]
    build = Path(workshop.one(*flags, "--depth=configure")["build_dir"])

    def within_the_cap(*more):
        argv = [*capped, sys.executable, "-m", "ci", "run", *flags, *more]
        subprocess.run(argv, env=environment(workshop.variables), cwd=workshop.folder, check=True)
        for built in build.rglob("hungry*.o"):
            built.unlink()
        return workshop.cells[0]

    with RootfsRunner(base_root(), mounts=[Mount(workshop.folder, writable=True)]) as runner:
        launch = runner.launch(["ninja", "-j4", "host"], {}, str(build))
        bare = subprocess.run([*capped, *launch.argv], env=launch.environ, capture_output=True)
    assert bare.returncode != 0
    assert b"Killed" in bare.stdout

    # Told of more memory than there is, it has to learn from the kills.
    misled = within_the_cap("-j4", "--memory=16G")
    assert "out of memory with 4 jobs" in misled["reason"]
    assert max(cost["peak_bytes"] or 0 for cost in misled["costs"]) > 200 << 20
    assert "Killed" not in log_of(within_the_cap("-j4"))


@pytest.mark.parametrize(
    "taken", ["cache/builds", "rocm-ci-out/logs/canary_debian-13_gfx90a.log/x"]
)
def test_a_folder_that_cannot_be_written_is_named_as_the_cause(workshop, taken):
    write(workshop.folder, {taken: ""})  # in the way of a folder or a log: chmod does not stop root
    ran = workshop.run("--project=canary", "--gpu-targets=gfx90a", "--retries=0")
    assert (ran.code, error_ids(workshop.cells[0])) == (3, ["ci.folder"])
    assert (taken.removesuffix("/x") in ran.out, "docker" in ran.out, "None" in ran.out) == (
        True,
        False,
        False,
    )
