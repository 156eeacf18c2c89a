"""Making the files of each kind of artifact from a finished build."""

from __future__ import annotations

import tarfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ci.cell.artifacts.formats import FORMATS, native_kind
from ci.cell.choosing.goals import library_only
from ci.cell.context import outputs
from ci.cell.context.ending import Ended
from ci.cell.context.job import Job
from ci.cell.folder.build_folder import BuildFolder
from ci.cell.sandbox import environment
from doctor.core.causes import finding
from doctor.core.model import Fix
from envs.runners.base import Runner

_CPACK_SETTINGS = "CPackConfig.cmake"
_RPMBUILD_PACKAGES = {"deb": "rpm", "rpm": "rpm-build"}
_GZIP_LEVEL = 6


def kinds_for(job: Job) -> list[str]:
    """With both `deb` and `rpm`, each cell of a matrix makes the one that its distro uses."""
    asked, native = dict.fromkeys(job.options.artifacts), native_kind(job)
    chooses = native and FORMATS.keys() <= asked.keys()
    return [kind for kind in asked if not chooses or kind in ("tar", native)]


def require_packaging(job: Job, folder: BuildFolder) -> None:
    """End the cell before its build if the packages cannot be made afterwards."""
    packages = [kind for kind in kinds_for(job) if kind in FORMATS and folder.destdir]
    if packages and not (folder.build / _CPACK_SETTINGS).exists():
        summary = f"the project does not set up CPack, so it has no {packages[0]} package"
        fix = Fix("Use --artifacts tar, or add include(CPack) to the project.")
        raise Ended("blocked", finding("request.no-match", summary, subject="CPack", fix=fix))
    can_be_added = native_kind(job) and not job.environment.is_host
    if "rpm" in packages and not can_be_added and not job.runner.which("rpmbuild"):
        fix = Fix("Install it. Its package is rpm-build, or rpm on Debian and Ubuntu.")
        summary = "CPack makes rpm packages with rpmbuild"
        raise Ended("blocked", finding("dependency.missing", summary, subject="rpmbuild", fix=fix))


def make(job: Job, folder: BuildFolder, kind: str, into: Path) -> Sequence[Path]:
    into.mkdir(parents=True)
    if kind == "tar":
        return [_archive(job, folder, into)]
    argv = [
        folder.program("cpack"),
        "-G",
        kind.upper(),
        "-B",
        str(into),
        "--config",
        _CPACK_SETTINGS,
    ]
    if library_only(folder):
        components = ";".join(folder.component.recipe.library_components)
        argv += ["-D", f"CPACK_COMPONENTS_ALL={components}"]
    mark = job.log.mark()
    with _runner_for(job, kind) as runner:
        # rpmbuild ignores TMPDIR, and /var/tmp is read-only in a sandbox.
        (runner.scratch / ".rpmmacros").write_text(f"%_tmppath {runner.scratch}\n")
        variables = {**folder.variables, "HOME": str(runner.scratch)}
        done = job.run(argv, variables=variables, cwd=folder.build, runner=runner)
    files = sorted(filter(outputs.is_plain_file, into.glob(f"*.{kind}")))
    if not done.ok or not files:
        raise job.failure(mark, f"CPack made no {kind} package")
    return files


@contextmanager
def _runner_for(job: Job, kind: str) -> Iterator[Runner]:
    """rpmbuild comes in a layer that only CPack sees, so the build's caches stay valid."""
    if kind != "rpm" or job.runner.which("rpmbuild"):
        yield job.runner
        return
    package = _RPMBUILD_PACKAGES[native_kind(job) or kind]
    layered = job.environment.with_packages(job.environment.profile["manager"], [package])
    with environment.as_infrastructure(job), environment.enter(job, layered) as runner:
        yield runner


def _archive(job: Job, folder: BuildFolder, into: Path) -> Path:
    """It holds one directory: the install prefix, or the root if any file lies outside that."""

    def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
        job.check()
        member.uid = member.gid = 0
        member.uname = member.gname = "root"
        return member

    root = folder.destdir or folder.prefix
    if not (files := [path for path in root.rglob("*") if not path.is_dir()]):
        fix = Fix("Add install() rules to the project, or leave out --artifacts.")
        summary = "the project installs nothing, so there is nothing to archive"
        raise Ended("failed", finding("request.no-match", summary, subject="tar", fix=fix))
    if all(path.is_relative_to(folder.prefix) for path in files):
        root = folder.prefix
    name = job.cell.slug + (f"-{folder.commit[:12]}" if folder.commit else "")
    path = into / f"{name}.tar.gz"
    job.log.write(f"Archiving {len(files)} files of {root}.")
    with tarfile.open(path, "w:gz", compresslevel=_GZIP_LEVEL) as archive:
        archive.add(root, name, filter=without_owner)
    return path
