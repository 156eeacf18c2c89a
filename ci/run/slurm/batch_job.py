"""One job: the script that runs on the node, and the resources that it asks for."""

import argparse
import math
import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import ci
from ci.matrix.allocation import Needs, needs
from ci.matrix.cell import Cell
from ci.matrix.settings import Settings
from ci.matrix.values import Source
from ci.run.slurm.cluster import Cluster, Node
from ci.source.history import merge_base, repository_of

# Added to Slurm's time limit. The cell's own timeout must end it first, since that leaves a result.
_SPARE_MINUTES = 10
# Not `-m ci`, which would pick up a folder called ci in the user's checkout.
_START = "import sys; sys.path[0] = sys.argv.pop(1); from ci.cli import main; sys.exit(main())"


@dataclass(frozen=True, eq=False)
class Task:
    """The work of one job: a cell, or the shard of it that `settings` names."""

    cell: Cell
    settings: Settings
    plan: str | None = None
    """JSON with the costs by which all of the cell's shards divide its sources."""

    @property
    def title(self) -> str:
        shard = self.settings.shard
        return f"{self.cell.id}, shard {shard}" if shard else self.cell.id

    def write_script(self, script: Path) -> None:
        """The job writes its results beside the script."""
        settings = self.settings
        if settings.base and (folder := settings.source.folder):  # nodes often have no network
            base = merge_base(repository_of(folder), settings.base)
            settings = replace(settings, source=Source(folder), base=base)
        # A retry is a new job, which may get another node.
        words = replace(settings, retries=0, shards=1).command_for(self.cell)[1:]
        words += ["--fresh"] if settings.fresh else []
        words += [f"--shard={settings.shard}"] if settings.shard else []
        plan = settings.plan
        if self.plan:
            (plan := script.with_name("plan.json")).write_text(self.plan, encoding="utf-8")
        words += [f"--plan={plan.absolute()}"] if plan else []
        packages = Path(ci.__file__).parents[1]
        argv = [sys.executable, "-c", _START, str(packages), *words, f"--out={script.parent}"]
        script.write_text(f"#!/bin/sh\nexec {shlex.join(argv)}\n", errors="surrogateescape")


class Requests:
    """The options of sbatch for each task. The user's come last, so they override ours."""

    def __init__(self, cluster: Cluster, usual: Sequence[str], for_gpus: Sequence[str]) -> None:
        self._usual, self._for_gpus = usual, for_gpus
        self._nodes = cache(cluster.nodes)

    def options(self, task: Task) -> list[str]:
        wants, given = needs(task.cell, task.settings), self._given(task)
        chosen = _parse(given)
        nodes = self._nodes(chosen.partition, chosen.clusters)
        with_gpus = [node for node in nodes if node.has_gpu and wants.gpu]
        own = [f"--job-name=rocm-ci.{task.settings.slug(task.cell)}", "--nodes=1", "--ntasks=1"]
        # With no GPU anywhere, the cell still builds, and reports that it could not test.
        own += ["--gres=gpu:1"] if with_gpus and not (chosen.gres or chosen.gpus) else []
        cores, memory_mb = _largest_that_fits(wants, with_gpus or nodes)
        own.append(f"--cpus-per-task={cores}")
        # A cluster that does not schedule memory reports 1 MB for each node.
        own += [f"--mem={memory_mb}M"] if memory_mb > 1 and not chosen.memory else []
        if timeout := task.settings.timeout:
            builds = 2 if task.settings.base else 1
            own.append(f"--time={math.ceil(builds * timeout / 60) + _SPARE_MINUTES}")
        return own + given

    def clusters(self, task: Task) -> str:
        """The clusters that sbatch will choose from. Empty for the local one."""
        return str(_parse(self._given(task)).clusters or "")

    def _given(self, task: Task) -> list[str]:
        target = task.cell.targets[0].processor
        for_gpus = self._for_gpus if needs(task.cell, task.settings).gpu else ()
        return [*self._usual, *(word.replace("{target}", target) for word in for_gpus)]


def _largest_that_fits(wants: Needs, nodes: Sequence[Node]) -> tuple[int, int]:
    """Cores and megabytes. A job larger than every node would be refused, or wait for ever."""
    sizes = ((min(wants.cores, node.cores), min(wants.memory_mb, node.memory_mb)) for node in nodes)
    return max(sizes, default=(wants.cores, wants.memory_mb))


def _parse(options: Sequence[str]) -> argparse.Namespace:
    """The user's sbatch options and variables that change which resources we ask for."""
    clusters = os.environ.get("SLURM_CLUSTERS") or os.environ.get("SBATCH_CLUSTERS")
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-p", "--partition", nargs="?", default=os.environ.get("SBATCH_PARTITION"))
    parser.add_argument("-M", "--clusters", "--cluster", nargs="?", default=clusters)
    parser.add_argument("--gres", nargs="?")
    parser.add_argument("-G", "--gpus", "--gpus-per-node", "--gpus-per-task", nargs="?")
    parser.add_argument("--mem", "--mem-per-cpu", "--mem-per-gpu", dest="memory", nargs="?")
    return parser.parse_known_args(options)[0]
