import textwrap

import pytest

from envs.runners.base import Mount
from envs.runners.bubblewrap import RootfsRunner
from tests.support.commands import doctor_json
from tests.support.layers import Layer, base_root

CLANG = "/usr/bin/clang++-17"


@pytest.fixture
def write(tmp_path):
    """Write a tree from {path: text}. A string alone is the body of a project named `name`."""

    def write_tree(files, name="MIOpen", folder="tree"):
        files = {"": files} if isinstance(files, str) else dict(files)
        if "" in files:
            heading = f"cmake_minimum_required(VERSION 3.15)\nproject({name} CXX)\n"
            files["CMakeLists.txt"] = heading + textwrap.dedent(files.pop(""))
        for path, text in files.items():
            file = tmp_path / folder / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(textwrap.dedent(text))
        return tmp_path / folder

    return write_tree


@pytest.fixture(scope="session")
def debian():
    return base_root("debian-13")


@pytest.fixture
def layer(debian, tmp_path):
    with Layer(debian, tmp_path / "layer") as copy:
        yield copy


@pytest.fixture
def check(debian):
    """Run some checks in Debian 13, or in `root`."""

    def run(only, *arguments, root=debian, defines=None):
        options = [f"-D{name}={value}" for name, value in (defines or {}).items()]
        return doctor_json("--rootfs", root, "--only", only, *arguments, *options)

    return run


@pytest.fixture
def inside(debian, tmp_path):
    """Run a program in Debian 13, or in `root`, with no network and with tmp_path writable."""

    def run(*argv, root=debian, variables=None):
        with RootfsRunner(root, mounts=[Mount(tmp_path, writable=True)]) as runner:
            return runner.run(argv, variables=variables, cwd=tmp_path, timeout=600)

    return run


@pytest.fixture
def configure(inside, tmp_path):
    def run(source, defines=None, build="build", **where):
        chosen = {"CMAKE_CXX_COMPILER": CLANG, **(defines or {})}
        options = [f"-D{name}={value}" for name, value in chosen.items()]
        return inside("cmake", "-GNinja", "-S", source, "-B", tmp_path / build, *options, **where)

    return run
