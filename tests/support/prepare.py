"""Get this machine ready for a suite: `python -m tests.support.prepare tests|slow|bench`."""

import os
import shlex
import subprocess
import sys

from envs.catalog.distro import host_distro
from envs.runners.host_programs import find_program, require_program
from envs.support.errors import ProductError
from tests.support.layers import base_root

# Program: Debian's package. A test whose program is missing is skipped, and says so.
_QUICK = {
    "cmake": "cmake",
    "ninja": "ninja-build",
    "g++": "g++",
    "make": "make",
    "git": "git",
    "git-lfs": "git-lfs",
    "groovyc": "groovy procps",
}
_SLOW = {
    "podman": "podman runc fuse-overlayfs slirp4netns",
    "newuidmap": "uidmap",
    "dockerd": "docker.io",
    "zypper": "zypper",
    "dnf": "dnf",
    "createrepo_c": "createrepo-c",
    "rpmbuild": "rpm",
    "gpg": "gnupg",
    "apt-ftparchive": "apt-utils",
    "sccache": "sccache",
    "slurmctld": "slurm-wlm munge",
    "slurmdbd": "slurmdbd",
    "mariadbd": "mariadb-server-core",
    "ip": "iproute2",
}
PROGRAMS = {"tests": _QUICK, "slow": _QUICK | _SLOW, "bench": {"git": "git"}}


def install_missing(programs):
    packages = [name for it in programs if not find_program(it) for name in programs[it].split()]
    if not packages:
        return
    script = f"apt-get update && apt-get install -y --no-install-recommends {shlex.join(packages)}"
    if host_distro().manager != "apt":
        print(f"Some tests need what Debian calls: {' '.join(packages)}")
    elif os.geteuid() == 0:
        environ = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        subprocess.run(script, shell=True, check=True, env=environ)
    else:
        print(f"Some tests need more programs. To have them:\n  sudo sh -c '{script}'")


def main(suite):
    install_missing(PROGRAMS[suite])
    require_program("bwrap", "bubblewrap")
    print("Preparing the embedded environment. The first time takes minutes.", flush=True)
    base_root()


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except ProductError as error:
        sys.exit(f"error: {error}")
