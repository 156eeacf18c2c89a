"""Programs that the product needs on the host, and getting them installed."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

from envs.catalog.distro import host_distro
from envs.catalog.packages import install_commands
from envs.runners.passthrough import SYSTEM_PATH
from envs.support.errors import InfrastructureError

_INSTALLING = threading.Lock()


def find_program(name: str) -> str | None:
    return shutil.which(name) or shutil.which(name, path=SYSTEM_PATH)


def require_program(name: str, need: str) -> str:
    """Its path. If it is missing, root installs it; anyone else is asked, or shown the command."""
    with _INSTALLING:
        if not find_program(name):
            _install(name, need)
    if found := find_program(name):
        return found
    raise InfrastructureError(f"{name} is still missing after its package was installed")


def require_file(path: Path, need: str) -> None:
    with _INSTALLING:
        if not path.exists():
            _install(path.name, need)


def install_script(need: str) -> str:
    """The command line that installs it on this machine, or "" if there is none."""
    return " && ".join(install_commands(host_distro(), [need], sudo=os.geteuid() != 0))


def _install(name: str, need: str) -> None:
    is_root, script = os.geteuid() == 0, install_script(need)
    if not script:
        raise InfrastructureError(f"{name} is not installed, and this distro has no package of it")
    if not is_root and not _agrees(f"{name} is not installed. Run this now?\n  {script}\n[y/N] "):
        raise InfrastructureError(f"{name} is not installed. Install it with:\n  {script}")
    print(f"Installing {name}: {script}", file=sys.stderr, flush=True)
    environ = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    # sudo needs the terminal, and standard output may be a report.
    if subprocess.run(["/bin/sh", "-c", script], env=environ, stdout=2, check=False).returncode:
        raise InfrastructureError(f"could not install {name}. This failed:\n  {script}")


def _agrees(question: str) -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    print(question, end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
