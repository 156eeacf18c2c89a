"""One case, set up for real: the user's machine, source and command line."""

import json
import os
import shlex
import shutil
import ssl
import subprocess
import sys
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from envs.runners.base import Mount
from envs.runners.bubblewrap import RootfsRunner
from envs.support.process import Completed
from gauntlet.cases import HERE, Case
from tests.support.conda import conda_prefix, prefixes_folder
from tests.support.layers import Layer, base_root
from tests.support.standins import make_standin

Json = dict[str, Any]

# What a user who knows each distro would type. Debian's static Boost is not position-independent.
_COMPILERS = {"debian-12": "hipcc", "debian-13": "clang++-17", "debian-sid": "clang++-21"}
_USUAL = {"Boost_USE_STATIC_LIBS": "OFF"}
_CANARY = HERE.parent / "ci" / "projects" / "canary"
_SECONDS = 900
# An ordinary user's advice says sudo. The layer has none, and its shell is root's already.
_SUDO = 'sudo() { env "$@"; }'


class Scene:
    def __init__(self, case: Case, folder: Path) -> None:
        self.case = case
        self.work = folder / case.folder
        self.source, self.build_dir = self.work / "source", self.work / "build"
        self.variables: dict[str, str | None] = dict(case.variables)
        self.defines = {**_USUAL, "GPU_TARGETS": case.targets, **case.defines}
        if "CXX" not in case.variables:
            self.defines.setdefault("CMAKE_CXX_COMPILER", f"/usr/bin/{_COMPILERS[case.env]}")
        self.defines = {name: value for name, value in self.defines.items() if value}
        self._undo = ExitStack()
        self.layer = self._undo.enter_context(Layer(base_root(case.env), folder))

    def __enter__(self) -> "Scene":
        try:
            self._set_up()
        except BaseException:
            self._undo.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def _set_up(self) -> None:
        case = self.case
        if case.project == "canary":
            shutil.copytree(_CANARY, self.source)
        else:
            kind, _, inner = case.project.partition("/")
            self.source = make_standin(kind, self.source) / inner
        if case.temp_volume:
            volume = self.work / "volume"
            volume.mkdir()
            mount = ["mount", "-t", "tmpfs", "-o", case.temp_volume, "tmpfs", str(volume)]
            subprocess.run(mount, check=True)
            self._undo.callback(subprocess.run, ["umount", "--lazy", str(volume)], check=True)
            self.variables["TMPDIR"] = str(volume)
        prefixes = [conda_prefix(name) for name in case.conda]
        places = {"SOURCE": self.source, "BUILD": self.build_dir, "WORK": self.work}
        places["CONDA"] = prefixes_folder()
        self._places = "".join(f"{name}={shlex.quote(str(at))}\n" for name, at in places.items())
        configure = f'configure() {{ {shlex.join(self._configure())} "$@"; }}\n'
        script = self._places + configure + (HERE / "prelude.sh").read_text() + case.inject
        self.layer.sh(script, mounts=[self.work, *prefixes])

    def doctor(self, *words: str) -> Json:
        """Run rocm-doctor on the layer, told just what the build is told."""
        flags = [f"--rootfs={self.layer.root}", f"--source={self.source}", "--deadline=300"]
        flags += [f"--build-dir={self.build_dir}", *(["--require-gpu"] * self.case.needs_gpu)]
        flags += [f"-D{name}={value}" for name, value in self.defines.items()]
        for name, value in self.variables.items():
            flags.append(f"--setenv={name}" if value is None else f"--setenv={name}={value}")
        return run_doctor(*words, *flags)

    def examine(self, *words: str) -> list[Json]:
        """What the doctor finds, apart from optional features that the environment cannot build.

        Like the real projects, the stand-ins have such features. The build gets the doctor's own
        options for them, so that it fails only for the case's fault.
        """
        faults = faults_in(self.doctor(*words))
        own = [found for found in faults if found["subject"] == self.case.subject]
        optional = [found for found in faults if found not in own and _options_to_do_without(found)]
        # Two packages can share an option, which would then remove the case's fault as well.
        kept = {name for found in own for name in _options_to_do_without(found)}
        for options in map(_options_to_do_without, optional):
            self.defines |= {name: value for name, value in options.items() if name not in kept}
        return [found for found in faults if found not in optional]

    def build(self) -> Completed:
        """Configure, build and use the project, with no help from the doctor."""
        steps = (shlex.join(self._configure()), 'cmake --build "$BUILD" -j 2', self.case.then)
        return self._run(self._places + "\n".join(steps))

    def follow(self, findings: Iterable[Json]) -> str:
        """Do what the fixes say: their commands in one shell, and their CMake options."""
        commands = []
        for fix in (found["fix"] for found in findings):
            commands += fix["commands"]
            self.defines |= fix["defines"] if fix["commands"] or fix["defines"] else fix["without"]
        before, after = self.work / "before", self.work / "after"
        script = [f"env -0 >{shlex.quote(str(before))}", "set +e", _SUDO, *commands]
        done = self._run("\n".join([*script, f"env -0 >{shlex.quote(str(after))}"]), as_root=True)
        old, new = _variables(before), _variables(after)
        self.variables |= {name: new.get(name) for name, _ in old.items() ^ new.items()}
        return done.stdout

    def _installer_variables(self) -> dict[str, str]:
        """A home that lasts, and this machine's way to the package index."""
        variables = {"HOME": "/root", "PIP_INDEX_URL": os.environ.get("PIP_INDEX_URL", "")}
        if trusted := ssl.get_default_verify_paths().cafile:
            variables["PIP_CERT"] = str(shutil.copy(trusted, self.work / "trusted.pem"))
        return {name: value for name, value in variables.items() if value}

    def _configure(self) -> list[str]:
        options = [f"-D{name}={value}" for name, value in self.defines.items()]
        return ["cmake", "-G", "Ninja", "-S", str(self.source), "-B", str(self.build_dir), *options]

    def _run(self, script: str, *, as_root: bool = False) -> Completed:
        variables = {**self._installer_variables(), **self.variables} if as_root else self.variables
        mounts = [Mount(self.work, writable=True)]
        chunks: list[bytes] = []
        with RootfsRunner(
            self.layer.root, mounts=mounts, variables=variables, writable=as_root, network=as_root
        ) as runner:
            argv = ["/bin/sh", "-ec", script]
            done = runner.run(argv, cwd=self.work, timeout=_SECONDS, on_output=chunks.append)
        return Completed(done.returncode, b"".join(chunks).decode(errors="replace"))


def run_doctor(*words: str) -> Json:
    argv = [sys.executable, "-m", "doctor", *words, "--format=json"]
    done = subprocess.run(argv, capture_output=True, text=True, cwd=HERE.parent, check=False)
    if done.returncode not in (0, 1):
        raise RuntimeError(f"{shlex.join(argv)}\n{done.stderr}")
    report: Json = json.loads(done.stdout)
    return report


def faults_in(report: Json) -> list[Json]:
    return [found for found in report["findings"] if found["severity"] != "info"]


def _options_to_do_without(found: Json) -> dict[str, str]:
    fix = found["fix"]
    if found["id"] == "network.download":
        return dict(fix["defines"] or fix["without"])
    return dict(fix["without"]) if found["id"].startswith("dependency.") else {}


def _variables(dump: Path) -> Mapping[str, str]:
    entries = (entry.partition("=") for entry in dump.read_text().split("\0") if entry)
    return {name: value for name, _, value in entries}
