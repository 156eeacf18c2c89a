"""What cells ask of clusters that cannot be had here: GPUs, and nodes of several sizes."""

from types import SimpleNamespace

import pytest

from ci.matrix.cell import Cell
from ci.matrix.settings import Settings
from ci.run.slurm.batch_job import Requests, Task
from ci.run.slurm.cluster import Node
from doctor.targets.ids import Target
from tests.support.commands import rocm_ci

PARTITIONS = {
    None: [Node(8, 16_000, False), Node(128, 512_000, False)],
    "gpu": [Node(128, 512_000, False), Node(24, 32_000, True)],
    "plain": [Node(4, 1, False)],
}


def asked(usual=(), for_gpus=(), **settings):
    cluster = SimpleNamespace(nodes=lambda partition, _: PARTITIONS[partition])
    cell = Cell("ck", "debian-13", (Target("gfx90a", xnack=True),))
    options = Requests(cluster, usual, for_gpus).options(Task(cell, Settings(**settings)))
    return dict(option.partition("=")[::2] for option in options)


def test_only_a_cell_that_tests_asks_for_a_gpu_and_fits_the_node_that_has_one():
    build = asked(for_gpus=["--partition=gpu"], depth="full")
    test = asked(for_gpus=["--partition=gpu", "--constraint={target}"], depth="test")
    assert (build["--cpus-per-task"], "--gres" in build) == ("32", False)
    wanted = {
        "--gres": "gpu:1",
        "--constraint": "gfx90a",
        "--cpus-per-task": "24",
        "--mem": "32000M",
    }
    assert wanted.items() <= test.items()


@pytest.mark.parametrize("usual", [["-p", "plain"], ["--mem-per-cpu=2G"]])
def test_memory_is_not_asked_for_where_that_would_be_refused(usual):
    assert "--mem" not in asked(usual)


def test_the_time_limit_leaves_room_for_the_base():
    assert [asked(timeout=3600, base=base)["--time"] for base in (None, "main")] == ["70", "130"]


def test_a_machine_without_slurm_says_so(tmp_path):
    flags = ("--project=canary", "--executor=slurm", "--out", tmp_path / "out")
    ran = rocm_ci("run", *flags, env={"PATH": tmp_path})
    assert (ran.code, "needs sbatch" in ran.err) == (2, True)
