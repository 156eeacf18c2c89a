"""An interactive shell in a cell's environment."""

import shlex
import subprocess
import sys
from pathlib import Path

from ci.cache import store
from ci.cache.workspaces import workspaces
from ci.cell.directories import WRITABLE, Directories, directories_in
from ci.cell.environment import mounts
from ci.matrix.cell import Cell
from ci.matrix.settings import Settings
from ci.source.trees import Tree
from envs.build.opening import open_environment
from envs.catalog.definition import project_extras
from envs.support.redaction import safe


def open_shell(
    cell: Cell, settings: Settings, command: str | None, *, gpu: bool, network: bool
) -> int:
    """Returns the shell's exit code."""
    environment = settings.config.environments[cell.env]
    top, own, build = _folders(cell, settings.source.folder)
    with open_environment(
        environment,
        mounts=mounts(settings, [Tree(top, top)] if top else [], own),
        engine=settings.engine,
        rocm_version=cell.rocm_version,
        extras=project_extras(environment, cell.project),
        gpu=gpu,
        network=network,
    ) as runner:
        start = (
            build or settings.source.folder or (None if runner.is_host else runner.environ["HOME"])
        )
        shell = runner.which("bash") or "/bin/sh"
        if command is None:
            options = shlex.join(f"-D{name}={value}" for name, value in environment.defines.items())
            needs = f" Configure with: {options}" if options else ""
            print(safe(f"You are in {environment.name}.{needs}"), file=sys.stderr)
        argv = [shell] if command is None else [shell, "-c", command]
        launch = runner.launch_attached(argv, str(start) if start else None)
        code = subprocess.call(launch.argv, env=launch.environ, cwd=launch.cwd)
    return code if code >= 0 else 128 - code


def _folders(cell: Cell, source: Path | None) -> tuple[Path | None, Directories, Path | None]:
    """The top of the checkout, the cell's directories, and its latest build folder."""
    top = Tree.of(source, cell.project).top if source else None
    builds = {
        build: workspace
        for workspace in (workspaces("builds", f"{cell.slug}-*") if cell.targets else [])
        if top in (None, workspace.origin)
        for build in workspace.path.glob(f"{WRITABLE}/{cell.project}-*/build")
    }
    if not builds:
        return top, Directories(store.area("shells")), None
    latest = max(builds, key=lambda build: build.parent.stat().st_mtime)
    return builds[latest].origin, directories_in(builds[latest]), latest
