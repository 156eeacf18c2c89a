"""An interactive shell in a cell's environment."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from ci.cache import store
from ci.cache.workspaces import Workspace, workspaces
from ci.cell.context.directories import Directories, directories_in
from ci.cell.sandbox.environment import mounts
from ci.cell.step_in import SETUP_FILE, load_setup
from ci.matrix.cell import Cell
from ci.matrix.settings import Settings
from ci.source.trees import tree_of, with_history
from doctor.checkout.default_rocm import default_rocm
from envs.build.opening import open_environment
from envs.catalog.definition import project_extras
from envs.support.redaction import safe


def open_shell(
    cell: Cell, settings: Settings, command: str | None, *, gpu: bool, network: bool
) -> int:
    """Returns the shell's exit code."""
    environment = settings.config.environments[cell.env]
    top = tree_of(folder, cell.project).top if (folder := settings.source.folder) else None
    readable, extras = (
        with_history(top) if top else [],
        project_extras(environment, cell.project),
    )
    own, build, variables = Directories(store.area("shells")), None, {}
    rocm_version = cell.rocm_version or default_rocm(environment, top, cell.project)
    if (workspace := _last_run(cell, top)) and (setup := load_setup(workspace.path)):
        own, variables = directories_in(workspace), dict(setup.variables)
        build = setup.build if setup.build and os.path.isdir(setup.build) else None
        readable, extras = [*readable, *map(Path, setup.readable)], tuple(setup.extras)
        rocm_version = setup.rocm_version
        if setup.manager and setup.added_packages:
            environment = environment.with_packages(setup.manager, setup.added_packages)
    with open_environment(
        environment,
        mounts=mounts(settings, readable, own),
        variables=variables,
        engine=settings.engine,
        rocm_version=rocm_version,
        extras=extras,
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


def _last_run(cell: Cell, top: Path | None) -> Workspace | None:
    """The cell's directories that were used last, for this checkout or else for any."""
    used = {
        setup.stat().st_mtime_ns: workspace
        for workspace in (workspaces("builds", f"{cell.slug}-*") if cell.targets else [])
        if top in (None, workspace.origin) and (setup := workspace.path / SETUP_FILE).exists()
    }
    return used[max(used)] if used else None
