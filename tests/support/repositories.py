"""Signed repositories of dummy packages on a loopback port, in place of each vendor's.

The real zypper, dnf and apt then run the product's commands. That proves the commands, their
order and their signature checks. It cannot prove that a vendor has a package of that name.
"""

import contextlib
import functools
import http.server
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from envs.build.opening import prepare
from envs.catalog import amd
from envs.catalog.definition import environments
from envs.catalog.packages import NEEDS, resolve
from envs.support.table import Table
from tests.support.engines import serving

ROCM_VERSIONS = ("6.4.3", "7.2.3", "7.12", "7.14", "10.0")
PERL_REPOSITORY = "download.opensuse.org/repositories/devel:/languages:/perl/15.6/"
_HOST_TOOLS = ("rpmbuild", "rpmsign", "createrepo_c", "gpg", "dpkg-deb", "apt-ftparchive")
# The real Python that dnf runs on declares that it breaks any older one.
_LEAST_VERSIONS = {"python3-venv": "3.7"}
_EPEL_REPOSITORY = "[epel]\\nbaseurl={url}/epel\\ngpgcheck=1\\ngpgkey={url}/key\\n"


def tools_root():
    """A small Debian with all three package managers, built and cached by the product."""
    tools = ["zypper", "dnf", "dnf-plugins-core", "rpm", "gpg"]
    table = {"extends": "debian-13", "without": sorted(NEEDS - {"certificates"}), "install": tools}
    return prepare(
        environments(Table({"tools": table}, "test"))["tools"], engine="bubblewrap"
    ).image


def versions_of(environment):
    if not environment.chooses_rocm:
        return [None]
    return [version for version in ROCM_VERSIONS if amd.is_supported(environment.profile, version)]


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Repositories:
    """A package is only in the repository that the data says it comes from."""

    def __init__(self, folder, port):
        self.folder, self.url = folder / "www", f"http://127.0.0.1:{port}"
        self._work = folder
        self._variables = {**os.environ, "GNUPGHOME": str(folder / "gpg"), "HOME": str(folder)}
        self.mirrors = {}

    def _run(self, *argv, cwd=None):
        done = subprocess.run(
            list(map(str, argv)), env=self._variables, cwd=cwd, capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def fill(self, chosen):
        (self._work / "gpg").mkdir(mode=0o700)
        self._run("gpg", "--batch", "--passphrase=", "--quick-gen-key", "dummy", "rsa2048", "sign")
        self._key = self._run("gpg", "--export", "--armor")
        self._put("key", self._key)
        contents = {}
        for environment in chosen:
            for version in versions_of(environment):
                for place, names in self._contents(environment, version):
                    contents.setdefault(place, set()).update(names)
        rpms = {place: names for place, names in contents.items() if " " not in place}
        self._build_rpms(set().union(*rpms.values()))
        for place, names in contents.items():
            (self._rpm_repository if place in rpms else self._apt_repository)(place, names)
        for major in (8, 9, 10):
            name = f"dl.fedoraproject.org/pub/epel/epel-release-latest-{major}.noarch.rpm"
            self._put(name, self._rpm("epel-release").read_bytes())

    def _contents(self, environment, version):
        """Pairs of a repository's place (with its suite, for apt) and packages that it holds."""
        is_apt = environment.profile["manager"] == "apt"
        base = "base/apt dummy" if is_apt else f"base/{environment.name}"
        yield base, {"epel-release", "dnf-plugins-core"}
        for need in NEEDS:
            plan = resolve(environment.profile, [need], {"rocm": version, "sudo": ""})
            setup = "\n".join(plan.setup)
            for host in re.findall(r"https://([^/]+)", setup):
                self.mirrors[f"https://{host}"] = f"{self.url}/{host}"
            for key in re.findall(r"(?:gpgkey=|download-file )https://(\S+)", setup):
                self._put(key, self._key)
            places = re.findall(r"(?:baseurl=|--priority 120 )https://(\S+)", setup)
            if PERL_REPOSITORY in places:
                places.remove(PERL_REPOSITORY)
                yield PERL_REPOSITORY, ["perl-URI-Encode"]
            places += re.findall(r"\] https://(\S+ \S+) main", setup)
            yield from ((place, ()) for place in places)
            yield places[-1] if places else "epel" if "epel" in setup else base, plan.packages

    def _put(self, name, content):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(content)

    def _build_rpms(self, names):
        spec = "Name: dummy\nVersion: 1\nRelease: 1\nSummary: -\nLicense: MIT\nBuildArch: noarch\n"
        spec += "AutoReqProv: no\n%description\n-\n"
        for name in names:
            spec += f"%package -n {name}\nSummary: -\nAutoReqProv: no\n%description -n {name}\n-\n"
            spec += f"%files -n {name}\n"
            spec += "/etc/yum.repos.d/epel.repo\n/usr/bin/crb\n" if name == "epel-release" else ""
        spec += (
            "%install\ncd %{buildroot}\nmkdir -p etc/yum.repos.d usr/bin\n"
            f"printf '{_EPEL_REPOSITORY.format(url=self.url)}' > etc/yum.repos.d/epel.repo\n"
            "echo '[ $FORCE_DNF ] && dnf config-manager --set-enabled crb' > usr/bin/crb\n"
            "chmod +x usr/bin/crb\n"
        )
        (self._work / "dummy.spec").write_text(spec)
        self._run("rpmbuild", "-bb", self._work / "dummy.spec")
        self._sign(map(self._rpm, names))

    def _sign(self, files):
        signer = ["--define=_gpg_name dummy", f"--define=__gpg {shutil.which('gpg')}"]
        self._run("rpmsign", "--addsign", *signer, *files)

    def _rpm(self, name):
        return self._work / f"rpmbuild/RPMS/noarch/{name}-1-1.noarch.rpm"

    def _rpm_repository(self, place, names):
        folder = self.folder / place
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            shutil.copy(self._rpm(name), folder)
        self._run("createrepo_c", "--no-database", "--workers=1", folder)
        self._run("gpg", "--yes", "--detach-sign", "--armor", folder / "repodata/repomd.xml")
        self._put(f"{place}/repodata/repomd.xml.key", self._key)

    def _apt_repository(self, place, names):
        path, suite = place.split()
        # Below every real version, and AMD's below the distro's, so that only a pin selects it.
        version, origin = "0" if suite == "dummy" else "0~amd", path.partition("/")[0]
        origin = "AMD ROCm" if origin.endswith("repo.amd.com") else origin
        for name in names:
            control = (
                f"Package: {name}\nVersion: {_LEAST_VERSIONS.get(name, version)}\n"
                "Architecture: all\nMaintainer: -\nDescription: -\n"
            )
            self._put("package/DEBIAN/control", control.encode())
            self._put(f"{path}/{suite}/{name}.deb", b"")
            self._run(
                "dpkg-deb", "-Znone", "-b", "package", f"{path}/{suite}/{name}.deb", cwd=self.folder
            )
        index = self._run("apt-ftparchive", "packages", suite, cwd=self.folder / path)
        self._put(f"{path}/dists/{suite}/main/binary-amd64/Packages", index)
        dists = self.folder / path / "dists" / suite
        release = self._run("apt-ftparchive", "release", dists)
        (dists / "Release").write_bytes(f"Origin: {origin}\n".encode() + release)
        self._run("gpg", "--yes", "--clearsign", "-o", dists / "InRelease", dists / "Release")

    def repository_of_hip_that_needs_perl(self):
        """The address of a repository whose hip-devel depends on a Perl module, as 6.2's does."""
        spec = self._work / "needy.spec"
        spec.write_text(
            "Name: hip-devel\nVersion: 2\nRelease: 1\nSummary: -\nLicense: MIT\n"
            "BuildArch: noarch\nRequires: perl-URI-Encode\n%description\n-\n%files\n"
        )
        self._run("rpmbuild", "-bb", spec)
        (self.folder / "needy").mkdir(exist_ok=True)
        needy = shutil.copy(
            self._rpm("hip-devel").with_name("hip-devel-2-1.noarch.rpm"), self.folder / "needy"
        )
        self._sign([needy])
        self._rpm_repository("needy", ["hipcc"])
        return f"{self.url}/needy"

    def strip_signatures(self, folder):
        for file in [*folder.rglob("InRelease"), *folder.rglob("repomd.xml.*")]:
            file.unlink()
        self._run("rpmsign", "--delsign", *folder.rglob("hip-devel*.rpm"))
        for index in list(folder.rglob("repodata")):
            self._run("createrepo_c", "--no-database", "--workers=1", index.parent)

    def redirect(self, command):
        for public, mirror in self.mirrors.items():
            command = command.replace(public, mirror)
        return command

    def base_script(self, name):
        """Makes `tools_root` a fresh machine of that distro, with only its own packages."""
        checked = f"gpgcheck=1\\ngpgkey={self.url}/key\\n"
        base = f"[base]\\nbaseurl={self.url}/base/{name}\\n{checked}"
        builder = f"baseurl={self.url}/base/{name}\\nenabled=0\\n{checked}"
        return f"""
            mkdir -p /etc/yum.repos.d /etc/zypp/repos.d /etc/dnf/vars /etc/rpm
            printf '{base}[crb]\\n{builder}[powertools]\\n{builder}' > /etc/yum.repos.d/base.repo
            printf '{base}' > /etc/zypp/repos.d/base.repo
            find /usr/lib/python3*/*/dnf-plugins -type f ! -name config_manager.py -delete
            echo 9 > /etc/dnf/vars/releasever
            echo '%_dbpath /var/lib/rpm' > /etc/rpm/macros.db
            /usr/lib/apt/apt-helper download-file {self.url}/key /etc/apt/trusted.gpg.d/base.asc
            rpm --import /etc/apt/trusted.gpg.d/base.asc
            echo 'deb {self.url}/base/apt dummy main' > /etc/apt/sources.list
        """


@contextlib.contextmanager
def dummy_repositories(folder, chosen):
    if missing := [tool for tool in _HOST_TOOLS if not shutil.which(tool)]:
        pytest.skip(f"not installed: {', '.join(missing)}")
    handler = functools.partial(QuietHandler, directory=Path(folder, "www"))
    with serving(handler) as port:
        repositories = Repositories(Path(folder), port)
        try:
            repositories.fill(chosen)
            yield repositories
        finally:
            subprocess.run(
                ["gpgconf", "--homedir", Path(folder, "gpg"), "--kill", "all"], check=True
            )
