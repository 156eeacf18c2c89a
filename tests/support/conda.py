"""Old compilers and other programs from conda-forge, installed once into the product's cache."""

import shutil
import subprocess

from envs.support.locks import Lock
from envs.support.paths import cache_dir

PREFIXES = {
    "gcc-7": ["gxx_impl_linux-64=7.5"],
    "gcc-8": ["gxx_impl_linux-64=8.5"],
    "gcc-9": ["gxx_impl_linux-64=9.3"],
    "boost-1.66": ["boost-cpp=1.66"],
    "boost-1.68": ["boost-cpp=1.68"],
}


def has_conda():
    return shutil.which("micromamba") is not None


def prefixes_folder():
    return cache_dir() / "test-prefixes"


def conda_prefix(name):
    prefix = prefixes_folder() / name
    with Lock(prefix.with_name(f"{name}.lock")) as lock:
        lock.acquire()
        if not (prefix / ".complete").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            create = ["micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge"]
            subprocess.run(
                [*create, "-p", prefix, *PREFIXES[name]], check=True, capture_output=True
            )
            (prefix / ".complete").touch()
    return prefix
