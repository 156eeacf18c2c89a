"""What a cell asks of Slurm, and the script that runs it on the node."""

import argparse
import math
import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import ci
from ci.matrix.cell import Cell
from ci.matrix.needs import needs
from ci.matrix.settings import Settings
from ci.matrix.values import Source
from ci.run.slurm.cluster import Cluster
from ci.source.history import merge_base, repository_of

# The cell's own timeout should strike first, since it leaves a result and a log.
_SPARE_MINUTES = 10
# Not `-m ci`, which would pick up a folder called ci in the user's checkout.
_START = "import sys; sys.path[0] = sys.argv.pop(1); from ci.cli import main; sys.exit(main())"


def script(cell: Cell, settings: Settings, out: Path) -> str:
    if settings.base and (folder := settings.source.folder):  # nodes often cannot reach the remote
        base = merge_base(repository_of(folder), settings.base)
        settings = replace(settings, source=Source(folder), base=base)
    # A retry is a new job, which may get another node.
    words = replace(settings, retries=0).command_for(cell)[1:]
    words += ["--fresh"] if settings.fresh else []
    packages = Path(ci.__file__).parents[1]
    argv = [sys.executable, "-c", _START, str(packages), *words, f"--out={out}"]
    return f"#!/bin/sh\nexec {shlex.join(argv)}\n"


class Requests:
    """The options of sbatch for each cell. The user's come last, and so win."""

    def __init__(self, cluster: Cluster, usual: Sequence[str], for_gpus: Sequence[str]) -> None:
        self._usual, self._for_gpus = usual, for_gpus
        self._nodes = cache(cluster.nodes)

    def options(self, cell: Cell, settings: Settings) -> list[str]:
        wants = needs(cell, settings)
        target = cell.targets[0].processor
        for_gpus = [word.replace("{target}", target) for word in self._for_gpus if wants.gpu]
        given = [*self._usual, *for_gpus]
        chosen = _known(given)
        nodes = self._nodes(chosen.partition or os.environ.get("SBATCH_PARTITION"))
        with_gpus = [node for node in nodes if node.has_gpu and wants.gpu]
        own = [f"--job-name=rocm-ci.{cell.slug}", "--nodes=1", "--ntasks=1"]
        # With no GPU anywhere, the cell still builds, and says itself that it could not test.
        own += ["--gres=gpu:1"] if with_gpus and not (chosen.gres or chosen.gpus) else []
        # More than any one node has would be refused, or would wait for ever.
        cores, memory_mb = max(
            (
                (min(wants.cores, node.cores), min(wants.memory_mb, node.memory_mb))
                for node in with_gpus or nodes
            ),
            default=(wants.cores, wants.memory_mb),
        )
        own.append(f"--cpus-per-task={cores}")
        # 1 MB is what a cluster reports that does not schedule memory.
        own += [f"--mem={memory_mb}M"] if memory_mb > 1 and not chosen.memory else []
        if settings.timeout:
            builds = 2 if settings.base else 1
            own.append(f"--time={math.ceil(builds * settings.timeout / 60) + _SPARE_MINUTES}")
        return own + given


def _known(options: Sequence[str]) -> argparse.Namespace:
    """Those of the user's options that bear on ours."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-p", "--partition", nargs="?")
    parser.add_argument("--gres", nargs="?")
    parser.add_argument("-G", "--gpus", "--gpus-per-node", "--gpus-per-task", nargs="?")
    parser.add_argument("--mem", "--mem-per-cpu", "--mem-per-gpu", dest="memory", nargs="?")
    return parser.parse_known_args(options)[0]
