"""`rocm-ci run --executor slurm` against a real Slurm."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.cells import Workshop, write
from tests.support.history import BROKEN_ONE, HEALTHY, LISTS, Repository, hanging_lists, is_running
from tests.support.layers import base_root
from tests.support.results import load
from tests.support.slurm import one_node_slurm, wait_until

pytestmark = pytest.mark.slow
FOUR_TARGETS = "--gpu-targets=gfx908,gfx90a,gfx1030,gfx1100"
ONE_TARGET = "--gpu-targets=gfx90a"


@pytest.fixture(scope="module")
def slurm():
    with one_node_slurm() as cluster:
        base_root("debian-13")  # the node has no network to build it with
        yield cluster


@pytest.fixture
def repository(tmp_path):
    shadow = {"ci/__init__.py": "raise SystemExit(9)"}
    return Repository.create(tmp_path / "it's $(mine)", HEALTHY | shadow)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out %j"


@pytest.fixture
def start(slurm, repository, out):
    usual = ("run", "--executor=slurm", "--source=.", "--env=debian-13", "--out", out)
    return lambda *flags, **how: slurm.rocm_ci(*usual, *flags, cwd=repository.folder, **how)


def test_four_cells_run_as_jobs_and_are_merged(slurm, repository, start, out):
    repository.branch("patch", {"one.cpp": f"#ifdef __gfx1100__\n{BROKEN_ONE}#endif\n"})
    with start(FOUR_TARGETS, "--base=main", "--jobs=1", "--memory=1G") as run:
        assert run.wait(600) == 1
    cells = load(out)
    assert [cell["verdict"] for cell in cells] == ["unchanged"] * 3 + ["new"]
    assert [cell["status"] for cell in cells] == ["passed"] * 3 + ["failed"]
    assert {Path(cell["log"]) for cell in cells} == set((out / "logs").iterdir())
    assert (out / "report.html").exists()
    assert not list(out.glob(".job-*"))
    assert slurm.ask("squeue", "-h", "-t", "all", "-o", "%c %m").splitlines().count("1 1G") == 4


@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_the_queue_empty(slurm, repository, start, out, interrupt):
    lists, sleeper = hanging_lists()
    repository.write({"CMakeLists.txt": lists})
    with start(FOUR_TARGETS) as run:
        wait_until(lambda: is_running(sleeper), "the first job to configure")
        assert len(slurm.queue()) == 4
        run.send_signal(interrupt)
        assert run.wait(600) == 130
    assert not slurm.queue("PENDING,RUNNING")
    wait_until(lambda: not slurm.queue(), "Slurm to finish cancelling")
    assert [cell["status"] for cell in load(out)] == ["interrupted"] * 4
    assert not is_running(sleeper)


def test_a_lost_job_is_infrastructure_and_is_submitted_once_more(slurm, repository, start, out):
    repository.write({"CMakeLists.txt": hanging_lists()[0]})
    lost = set()
    with start(ONE_TARGET, "--retries=1") as run:
        for _ in range(2):
            wait_until(lambda: set(slurm.queue("RUNNING")) - lost, "a job to start")
            lost.update(slurm.queue("RUNNING"))
            slurm.ask("scancel", *lost)
        assert run.wait(600) == 3
    (cell,) = load(out)
    assert (cell["status"], cell["findings"][0]["id"]) == ("failed", "ci.agent-lost")
    assert len(cell["retries"]) == 1


def test_shards_compile_each_source_once_though_one_is_lost(slurm, repository, start, out):
    kernels = {f"k{n}.cpp": f"__attribute__((device, used)) int k{n} = {n};\n" for n in range(9)}
    more = f"target_sources(tiny PRIVATE {' '.join(kernels)})\n"
    repository.write(kernels | {"CMakeLists.txt": LISTS + more})
    flags = ("--depth=full", "--shards=3", "--jobs=1", "--memory=1G")
    with start(ONE_TARGET, *flags, env=Workshop(out.parent / "own").variables) as run:
        wait_until(lambda: len(slurm.queue()) == 3, "the shards to be submitted")
        slurm.ask("scancel", max(slurm.queue(), key=int))
        assert run.wait(900) == 0
    (cell,) = load(out)
    assert (cell["shards"], [why[:8] for why in cell["retries"]]) == (3, ["shard 3:"])
    logs = "".join(log.read_text() for log in out.glob("logs/*shard*"))
    compiled = re.findall(r"Building CXX object \S+/(.+)\.o", logs)
    assert sorted(compiled) == sorted([*kernels, "kernel.cpp", "one.cpp", "two.cpp"])
    assert cell["cache_hit_rate"] == 1
    assert list(Path(cell["build_dir"]).glob("libtiny.so"))


def test_a_job_that_slurm_refuses_is_blocked_with_the_reason(start, out):
    with start(
        ONE_TARGET, "--depth=test", "--base=main", "--sbatch-gpu=--gres=gpu:{target}:1"
    ) as run:
        assert run.wait(600) == 1
    (cell,) = load(out)
    (found,) = cell["findings"]
    assert (cell["status"], found["id"], cell["retries"]) == ("blocked", "ci.job-rejected", [])
    assert "--gres=gpu:gfx90a:1" in found["evidence"][0]["text"]
    assert (cell["verdict"], "did not get to" in cell["verdict_reason"]) == ("unknown", True)


def test_a_job_whose_submission_timed_out_is_found_and_not_sent_again(slurm, start, out, tmp_path):
    """The controller is frozen for the first sbatch, and takes that request when it wakes."""
    frozen = tmp_path / "frozen"
    wait = f'echo "$*" >> {tmp_path}/sent; until [ -e {frozen} ]; do sleep 0.1; done'
    write(tmp_path / "bin", {"sbatch": f'#!/bin/sh\n{wait}\nexec {shutil.which("sbatch")} "$@"\n'})
    (tmp_path / "bin" / "sbatch").chmod(0o755)
    before = set(slurm.queue("all"))
    path = {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
    with start(ONE_TARGET, "--depth=configure", env=path, stderr=subprocess.PIPE) as run:
        wait_until((tmp_path / "sent").exists, "sbatch to start")
        slurm.signal_controller("STOP")
        try:
            frozen.touch()
            assert "Socket timed out" in run.stderr.readline()
        finally:
            slurm.signal_controller("CONT")
        assert run.wait(600) == 0
    assert [(cell["status"], cell["retries"]) for cell in load(out)] == [("passed", [])]
    assert len(set(slurm.queue("COMPLETED")) - before) == 1
