"""Proving an artifact: it is put into an environment with only its run-time needs, and loaded."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from ci.cell.artifacts.formats import FORMATS, native_kind
from ci.cell.artifacts.runtime_needs import Contents, ask, needed_libraries, owners
from ci.cell.context.job import Job
from ci.cell.sandbox import environment
from ci.matrix.recipes import DATA
from doctor.core.causes import finding
from doctor.core.model import Finding
from envs.runners.base import Mount, Runner, Variables

_LOAD = DATA / "load.sh"
_FAULT = re.compile(r"^cannot load .*", re.MULTILINE)
_QUOTED_LINES = 5
_C_LIBRARY = ("libc6", "glibc")
# Every installation of a distro has these, so few packages trouble to declare them.
_ALWAYS_INSTALLED = re.compile(r"libc6|glibc|libgcc.*|libstdc\+\+.*")
# The library of a sanitizer would otherwise insist on being the first that is loaded.
_SANITIZERS = {"ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0"}


@dataclass(frozen=True)
class Proof:
    """One entry of manifest.json."""

    method: str
    """`installed` by the package manager, or `unpacked`."""
    clean: bool
    """False if the environment was the builder's own."""
    binaries: Sequence[str]
    needed_libraries: Mapping[str, str | None]
    """Each with the package that holds it."""
    declared_dependencies: Sequence[str]
    runtime_packages: Sequence[str]
    """What the clean environment has on top of the bare distro."""
    builder_only_packages: Sequence[str] = ()
    failure: Finding | None = field(default=None, repr=False)

    @property
    def outcome(self) -> str:
        if self.failure:
            return "failed its proof"
        where = "a clean environment" if self.clean else "the builder's environment"
        loaded = f"{len(self.binaries)} file(s) loaded" if self.binaries else "nothing to load"
        return f"{self.method} in {where}, {loaded}"


def prove(job: Job, kind: str, files: Sequence[Path], contents: Contents) -> Proof:
    native = FORMATS.get(native_kind(job) or "")
    libraries = needed_libraries(job, contents)
    packages = owners(job, native, libraries) if native else {}
    in_builder = ask(job.runner, native.installed) if native else []
    is_native = kind == native_kind(job)
    declared = _declared(job, kind, files) if is_native else []
    if is_native:
        _warn_of_declarations(job, kind, declared, packages, in_builder)
    wanted = {*packages.values(), *(_installed_name(text, in_builder) for text in declared)}
    runtime = sorted(filter(None, wanted.difference(_C_LIBRARY)))
    is_clean = bool(native) and not job.environment.is_host
    if not is_clean:
        job.record.warnings.append(
            f"{job.cell.env} has no clean counterpart, so artifacts were loaded among the "
            "builder's files. A missing run-time dependency would not show."
        )
    mounts = [Mount(files[0].parent), Mount(contents.root)]
    with _opened(job, runtime if is_clean else None, mounts) as runner, ExitStack() as held:
        # A package's scripts run as root, which is too much for a change that is not trusted.
        may_install = is_native and is_clean and not job.change_id
        if may_install and (disposable := runner.disposable(mounts)):
            installer = held.enter_context(job.opened(lambda: disposable))
            method, failure = "installed", _install_and_load(job, kind, files, contents, installer)
        else:
            method, failure = "unpacked", _load_in_place(job, kind, contents, runner)
        in_runtime = ask(runner, native.installed) if native else []
    needs = {name: packages.get(name) for name in sorted(libraries)}
    if failure and (foreign := [file for name, file in libraries.items() if not needs[name]]):
        summary = f"{failure.summary}. No package holds {', '.join(foreign)}"
        failure = replace(failure, summary=summary)
    builder_only = sorted(set(in_builder).difference(in_runtime))
    return Proof(
        method, is_clean, contents.binaries, needs, declared, runtime, builder_only, failure
    )


def _declared(job: Job, kind: str, files: Sequence[Path]) -> list[str]:
    """Without those that the artifact's packages have on each other."""
    own = {name for file in files for name in ask(job.runner, FORMATS[kind].name, file)}
    every = (text for file in files for text in ask(job.runner, FORMATS[kind].declared, file))
    return sorted({t for t in every if not _installed_name(t, own) and "rpmlib(" not in t})


def _installed_name(dependency: str, installed: Collection[str]) -> str | None:
    """`dependency` is such as `rocblas (>= 4.0) | librocblas4`."""
    names = (re.split(r"[\s:]", choice.strip())[0] for choice in dependency.split("|"))
    return next((name for name in names if name in installed), None)


def _warn_of_declarations(
    job: Job,
    kind: str,
    declared: Sequence[str],
    packages: Mapping[str, str],
    in_builder: Collection[str],
) -> None:
    """The proof supplies what the binaries need. A user gets only what the package declares."""
    # rpm also declares files and libraries, as in /bin/sh and libz.so.1()(64bit).
    named = (text for text in declared if not text.startswith("/") and not re.match(r"\S+\(", text))
    if absent := [text for text in named if not _installed_name(text, in_builder)]:
        job.record.warnings.append(
            f"The {kind} package declares {', '.join(absent)}, which {job.cell.env} does not have "
            "installed. It was proved without them, and installs only where they can be had."
        )
    covered = {_installed_name(text, in_builder) for text in declared}
    undeclared = {
        package
        for library, package in packages.items()
        if package not in covered and not _ALWAYS_INSTALLED.fullmatch(package)
        if not any(text.startswith(library) for text in declared)
    }
    if undeclared:
        job.record.warnings.append(
            f"The {kind} package needs {', '.join(sorted(undeclared))}, but does not declare that."
        )


@contextmanager
def _opened(job: Job, packages: Sequence[str] | None, mounts: Sequence[Mount]) -> Iterator[Runner]:
    """The bare distro with these packages, or with None the builder's, without the cell's files."""
    chosen = job.environment
    if packages is not None:
        chosen = chosen.runtime.with_packages(chosen.profile["manager"], packages)
    with environment.as_infrastructure(job), environment.opened(job, chosen, mounts) as runner:
        yield runner


def _install_and_load(
    job: Job, kind: str, files: Sequence[Path], contents: Contents, runner: Runner
) -> Finding | None:
    """In one command, since a disposable environment may forget its changes after each."""
    install = ["/bin/sh", "-c", FORMATS[kind].install, "sh", *map(str, files)]
    return _load(job, kind, runner, f"{shlex.join(install)} || exit", ["", *contents.binaries], {})


def _load_in_place(job: Job, kind: str, contents: Contents, runner: Runner) -> Finding | None:
    arguments = [str(contents.root), *contents.binaries]
    return _load(job, kind, runner, "", arguments, contents.search_path(runner))


def _load(
    job: Job, kind: str, runner: Runner, first: str, arguments: Sequence[str], variables: Variables
) -> Finding | None:
    script = runner.scratch / f"prove-{kind}.sh"
    script.write_text(f"{first}\n{_LOAD.read_text()}", errors="surrogateescape")
    said: list[str] = []
    variables = {**variables, **_SANITIZERS, "LC_ALL": "C"}
    argv = ["/bin/sh", str(script), *arguments]
    if job.run(argv, variables=variables, on_text=said.append, runner=runner).ok:
        return None
    faults = _FAULT.findall(output := "".join(said))
    summary = f"the {kind} artifact does not {'load' if faults else 'install'}"
    evidence = faults[:_QUOTED_LINES] or output.splitlines()[-_QUOTED_LINES:]
    return finding("artifact.broken", summary, subject=kind, evidence=evidence)
