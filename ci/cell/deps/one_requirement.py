"""Building one requirement in the cell's environment, with no network."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ci.cache import store
from ci.cell.context.blame import without_network
from ci.cell.context.component import merged
from ci.cell.context.ending import Ended
from ci.cell.context.job import Job
from ci.cell.deps.requirements import Requirement
from ci.cell.sandbox import environment
from doctor.cmake.small_projects import toolchain_defines
from doctor.core.causes import finding
from doctor.core.check import Context, Request, Skip
from envs.runners.base import Mount, Runner
from envs.support.errors import UsageError
from envs.support.paths import erase

PREFIX = "prefix"
_DEFINES = {
    "CMAKE_BUILD_TYPE": "Release",
    "BUILD_TESTING": "OFF",
    "CMAKE_POSITION_INDEPENDENT_CODE": "ON",
    # A pinned release is often much older than the CMake and the compiler that build it here.
    "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
    "CMAKE_CXX_FLAGS": "-w",
}
_JOB_BYTES = 2 << 30
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".ipp", ".tcc")


def toolchain(job: Job) -> tuple[dict[str, str], str]:
    """The options that choose the environment's compilers, and a text that changes with them."""
    with environment.opened(job, job.environment, []) as runner:
        context = Context(runner, Request(defines=job.environment.defines))
        try:
            defines = toolchain_defines(context, ("C", "CXX", "HIP"))
        except Skip as reason:
            raise UsageError(f"{job.cell.env} cannot build dependencies: {reason}") from None
        version = runner.run([defines["CMAKE_CXX_COMPILER"], "--version"]).stdout
    return defines, store.digest(version, job.environment.variables)


def defines_for(
    job: Job, requirement: Requirement, toolchain: Mapping[str, str], earlier: Sequence[Path]
) -> dict[str, str]:
    prefixes = {"CMAKE_PREFIX_PATH": ";".join(map(str, earlier))} if earlier else {}
    defines = merged(toolchain, _DEFINES, requirement.defines, prefixes)
    if requirement.name.removesuffix(".git").endswith("composable_kernel"):
        # Left to itself, it builds for every GPU, which takes days.
        targets = ";".join(map(str, job.cell.targets))
        defines |= dict.fromkeys(("GPU_TARGETS", "GPU_ARCHS", "CMAKE_HIP_ARCHITECTURES"), targets)
    return defines


def unpack(job: Job, archive: Path, into: Path) -> None:
    copy = shutil.copy(archive, into / ".archive")
    with environment.opened(job, job.environment, [Mount(into, writable=True)]) as runner:
        if not job.run(["cmake", "-E", "tar", "xf", copy], cwd=into, runner=runner).ok:
            raise UsageError(f"{archive} is not an archive that CMake can unpack")
    erase(Path(copy))


def build(
    job: Job,
    requirement: Requirement,
    original: Path,
    defines: Mapping[str, str],
    earlier: Sequence[Path],
    work: Path,
) -> None:
    """Leaves only PREFIX in `work`."""
    job.announce(f"building {requirement.name}, once")
    job.view.begin(job.activity, f"dependency {requirement.name}")
    source, prefix = work / "source", work / PREFIX
    shutil.copytree(original, source, symlinks=True, ignore=shutil.ignore_patterns(".git"))
    if requirement.layout == "binary":
        source.rename(prefix)
    elif requirement.layout == "header":
        _install_headers(source, prefix / "include", defines)
    else:
        prefix.mkdir()
        mounts = [*map(Mount, earlier), Mount(work, writable=True)]
        with environment.opened(job, job.environment, mounts) as runner:
            _run_cmake(job, runner, requirement, work, defines)
    erase(source)
    erase(work / "build")


def _install_headers(source: Path, include: Path, defines: Mapping[str, str]) -> None:
    """From its include directory, else from the one that HEADER_DIR names, else from its top."""
    include.parent.mkdir()
    if (directory := source / defines.get("INCLUDE_DIR", "include")).is_dir():
        shutil.copytree(directory, include, symlinks=True)
    elif (name := defines.get("HEADER_DIR")) and (source / name).is_dir():
        shutil.copytree(source / name, include / Path(name).name, symlinks=True)
    else:
        include.mkdir()
        for header in (path for path in source.iterdir() if path.suffix in _HEADERS):
            header.rename(include / header.name)


def _run_cmake(
    job: Job, runner: Runner, requirement: Requirement, work: Path, defines: Mapping[str, str]
) -> None:
    source, binaries = work / "source", work / "build"
    defines = {**defines, "CMAKE_INSTALL_PREFIX": str(work / PREFIX)}
    if requirement.layout == "subdir":
        source /= defines.get("CMAKE_DIR", "cmake")
    elif isinstance(requirement.layout, Path):
        lists, original = source / "CMakeLists.txt", source / "original-CMakeLists.cmake"
        if lists.exists():
            lists.rename(original)
        shutil.copyfile(requirement.layout, lists)
        defines["CGET_CMAKE_ORIGINAL_SOURCE_FILE"] = str(original)
    options = ["-GNinja", "--no-warn-unused-cli", *(f"-D{n}={v}" for n, v in defines.items())]
    jobs = job.budget.jobs_that_fit(_JOB_BYTES)
    commands = (
        ["cmake", "-S", str(source), "-B", str(binaries), *options],
        ["cmake", "--build", str(binaries), "--parallel", str(jobs)],
        # A project that installs nothing has no install target, but it does have this script.
        ["cmake", "--install", str(binaries)],
    )
    variables = {"DESTDIR": None, "MAKEFLAGS": None, "CMAKE_TOOLCHAIN_FILE": None}
    mark = job.log.mark()
    with job.budget.slot(jobs * _JOB_BYTES, job.check, cores=jobs):
        if not all(job.run(argv, variables=variables, runner=runner).ok for argv in commands):
            seen = job.log.findings_since(mark, job.environment.distro)
            causes = [without_network(found) for found in seen if found.severity == "error"]
            causes = causes or [finding("unknown", "CMake failed")]
            named = (replace(f, summary=f"in {requirement.name}: {f.summary}") for f in causes)
            raise Ended("failed", *named, reason=f"the dependency {requirement.name} did not build")
