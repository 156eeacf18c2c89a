"""`--executor slurm` against a real Slurm with accounting: submit limits, and a second cluster."""

import signal
import subprocess

import pytest

from tests.support.history import Repository, hanging_lists, is_running
from tests.support.layers import base_root
from tests.support.results import load
from tests.support.slurm import one_node_slurm, wait_until

pytestmark = pytest.mark.slow
UNFINISHED = "PENDING,RUNNING"


@pytest.fixture(scope="module")
def slurm():
    with one_node_slurm(accounting=True) as cluster:
        base_root("debian-13")  # the node has no network to build it with
        yield cluster


@pytest.fixture
def repository(tmp_path):
    return Repository.create(tmp_path / "repo")


@pytest.fixture
def start(slurm, repository, tmp_path):
    usual = ("run", "--executor=slurm", "--source=.", "--depth=configure", "--out", tmp_path)
    return lambda *flags, **how: slurm.rocm_ci(*usual, *flags, cwd=repository.folder, **how)


def test_a_cell_beyond_the_submit_limit_waits_for_room(start, tmp_path):
    with start("--sbatch=--qos=single", stderr=subprocess.PIPE) as run:
        said = run.communicate(timeout=600)[1]
    assert "QOSMaxSubmitJobPerUserLimit is reached" in said
    assert [(cell["status"], cell["retries"]) for cell in load(tmp_path)] == [("passed", [])] * 2


def test_jobs_on_another_cluster_are_followed_and_cancelled(slurm, repository, start):
    lists, sleeper = hanging_lists()
    repository.write({"CMakeLists.txt": lists})
    with start("--sbatch=-M away", stderr=subprocess.PIPE) as run:
        assert "job 1 on away is" in run.stderr.readline()
        wait_until(lambda: is_running(sleeper), "the first job to configure")
        run.send_signal(signal.SIGINT)
        assert run.wait(600) == 130
    assert not slurm.queue(UNFINISHED, "--clusters=all")
    assert len(slurm.queue("all", "--clusters=away")) == 2


def test_a_misspelt_cluster_blocks_the_cell_at_once(start, tmp_path):
    with start("--gpu-targets=gfx90a", "--sbatch=--clusters=awya") as run:
        assert run.wait(300) == 1
    (found,) = load(tmp_path)[0]["findings"]
    assert (found["id"], "No cluster 'awya'" in found["summary"]) == ("ci.job-rejected", True)
