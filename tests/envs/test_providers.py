"""Asking the real apt, dnf and zypper which package has a file, in repositories of our own."""

import contextlib
import functools
import gzip
import hashlib
import shutil
import subprocess

import pytest

from envs.queries.providers import Wanted, providers
from envs.runners.bubblewrap import RootfsRunner
from tests.support.commands import doctor_json
from tests.support.engines import dead_port, serving
from tests.support.layers import Layer, base_root
from tests.support.repositories import QuietHandler, tools_root

FILES = {
    Wanted("cmake", "Widget"): "usr/lib/cmake/widget/widget-config.cmake",
    Wanted("pkg-config", "widget"): "usr/share/pkgconfig/widget.pc",
    Wanted("header", "widget/widget.h"): "usr/include/widget/widget.h",
    Wanted("library", "widget"): "usr/lib/libwidget.so",
    Wanted("program", "mkwidget"): "usr/bin/mkwidget",
}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch, debian):
    monkeypatch.setenv("ROCM_CI_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("ROCM_DOCTOR_OFFLINE", raising=False)


@pytest.fixture(scope="module")
def debian(tmp_path_factory):
    with Layer(base_root(), tmp_path_factory.mktemp("debian")) as layer:
        yield layer.root


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    if not (shutil.which("rpmbuild") and shutil.which("createrepo_c")):
        pytest.skip("rpmbuild and createrepo_c are not installed")
    with Layer(tools_root(), tmp_path_factory.mktemp("tools")) as layer:
        layer.sh("rpm --dbpath /var/lib/rpm --initdb")
        yield layer.root


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def checksum(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def apt_repository(folder, *, contents):
    control = "Package: libwidget-dev\nVersion: 1\nArchitecture: amd64\nMaintainer: -\n"
    for name in FILES.values():
        write(folder / "package" / name, "")
    write(folder / "package/DEBIAN/control", f"{control}Description: -\n")
    deb, dists = folder / "widget.deb", folder / "dists/own"
    subprocess.run(["dpkg-deb", "-b", folder / "package", deb], check=True, capture_output=True)
    described = f"Filename: widget.deb\nSize: {deb.stat().st_size}\nSHA256: {checksum(deb)}\n"
    write(dists / "main/binary-amd64/Packages", control + described)
    if contents:
        deb.unlink()  # so that only the Contents file can answer
        listed = "".join(f"{name}    libdevel/libwidget-dev\n" for name in FILES.values())
        write(dists / contents, listed)
        write(dists / f"{contents}.gz", gzip.compress(listed.encode()))
    indexes = [path for path in dists.rglob("*") if path.is_file()]
    sums = "".join(f" {checksum(p)} {p.stat().st_size} {p.relative_to(dists)}\n" for p in indexes)
    write(dists / "Release", f"Suite: own\nDate: Thu, 01 Jan 2026 00:00:00 UTC\nSHA256:\n{sums}")


def rpm_repository(folder):
    spec = "Name: widget-devel\nVersion: 1\nRelease: 1\nSummary: -\nLicense: MIT\n"
    spec += "BuildArch: noarch\nAutoReqProv: no\nProvides: cmake(Widget) pkgconfig(widget)\n"
    spec += "%description\n-\n%install\n"
    spec += "".join(f"install -D /dev/null %{{buildroot}}/{name}\n" for name in FILES.values())
    spec += "%files\n" + "".join(f"/{name}\n" for name in FILES.values())
    write(folder / "widget.spec", spec)
    build = ["rpmbuild", f"--define=_topdir {folder}", "-bb", folder / "widget.spec"]
    for command in (build, ["createrepo_c", "--no-database", folder]):
        subprocess.run(command, check=True, capture_output=True)


@contextlib.contextmanager
def served(folder):
    with serving(functools.partial(QuietHandler, directory=folder)) as port:
        yield f"http://127.0.0.1:{port}"


def answers(root, manager):
    """Each kind of file that leads to a package, with its name. A name of nothing leads to none."""
    with RootfsRunner(root) as runner:
        assert providers(runner, manager, Wanted("cmake", "Widge"), 120) == []
        found = {wanted.kind: providers(runner, manager, wanted, 120) for wanted in FILES}
    return {kind: each[0].package for kind, each in found.items() if each}


@pytest.mark.parametrize(
    "contents",
    ["main/Contents-amd64", "Contents-amd64", None],
    ids=["as Debian", "as Ubuntu", "without Contents, by a likely name"],
)
def test_apt(debian, tmp_path, contents):
    apt_repository(tmp_path, contents=contents)
    with served(tmp_path) as url:
        write(debian / "etc/apt/sources.list", f"deb [trusted=yes arch=amd64] {url} own main\n")
        assert list(answers(debian, "apt").values()) == ["libwidget-dev"] * len(FILES)


def test_the_doctor_names_the_package_of_a_dependency_that_it_does_not_know(debian, tmp_path):
    apt_repository(tmp_path, contents="main/Contents-amd64")
    lists = "cmake_minimum_required(VERSION 3.15)\nproject(own CXX)\nfind_package(Widget REQUIRED)"
    write(tmp_path / "own/CMakeLists.txt", lists)
    with served(tmp_path) as url:
        write(debian / "etc/apt/sources.list", f"deb [trusted=yes arch=amd64] {url} own main\n")
        ran = doctor_json("--rootfs", debian, "--source", tmp_path / "own", "--only", "dependency")
    fix = ran.finding("dependency.missing")["fix"]
    assert fix["commands"][-1].endswith("apt-get install -y libwidget-dev")
    assert "MIOpen" not in ran.out


def test_an_unreachable_repository_gives_no_answer(debian):
    with dead_port() as port, RootfsRunner(debian) as runner:
        write(debian / "etc/apt/sources.list", f"deb http://127.0.0.1:{port} own main\n")
        assert providers(runner, "apt", Wanted("cmake", "Widget"), 60) is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("manager", "repositories", "unanswered"),
    [("dnf", "etc/yum.repos.d", ()), ("zypper", "etc/zypp/repos.d", ("header",))],
)
def test_rpm(tools, tmp_path, manager, repositories, unanswered):
    rpm_repository(tmp_path)
    write(tools / "etc/dnf/vars/releasever", "9\n")
    with served(tmp_path) as url:
        write(tools / repositories / "own.repo", f"[own]\nbaseurl={url}\nenabled=1\ngpgcheck=0\n")
        expected = {it.kind: "widget-devel" for it in FILES if it.kind not in unanswered}
        assert answers(tools, manager) == expected
