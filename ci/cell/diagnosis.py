"""The doctor stage. A clean bill is remembered for as long as nothing behind it changes."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ci.cache import store
from ci.cell import environment
from ci.cell.job import Ended, Job
from ci.cell.part import Part
from doctor.checkout import read_checkout
from doctor.core.causes import finding
from doctor.core.check import Context, Request
from doctor.core.model import Configure, Finding, Fix, Report
from doctor.core.schema import finding_from_json
from doctor.fixes.advice import install
from doctor.targets.typed import Reading
from envs.support.table import Table

_PACKAGE_DATABASES = (
    *("/var/lib/dpkg/status", "/var/lib/pacman/local", "/etc/ld.so.cache", "/opt"),
    *("/var/lib/rpm/rpmdb.sqlite", "/var/lib/rpm/Packages", "/usr/lib/sysimage/rpm/Packages.db"),
)
_BUILD_VARIABLES = (
    *("CC", "CXX", "HIPCXX", "CFLAGS", "CXXFLAGS", "HIPFLAGS", "LDFLAGS", "PKG_CONFIG_PATH"),
    *("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "ROCM_PATH", "BOOST_ROOT", "Boost_ROOT"),
    *("HIP_PATH", "HIP_PLATFORM", "HIP_CLANG_PATH", "HIP_DEVICE_LIB_PATH", "CMAKE_PREFIX_PATH"),
    *("HIPCC_COMPILE_FLAGS_APPEND", "HIPCC_LINK_FLAGS_APPEND", "CMAKE_TOOLCHAIN_FILE"),
)
_PROBE_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "TMPDIR", "TMP", "TEMP")


@dataclass(frozen=True)
class Diagnosis:
    configure: Configure
    findings: Sequence[Finding]
    known_options: Sequence[str]
    """Those of the recipe's that the tree has."""
    toolchain: str
    """Changes with the environment, the compilers and the variables that they read."""


@contextmanager
def diagnosed(job: Job, part: Part) -> Iterator[Diagnosis]:
    """Ends the cell if the build cannot work. A failure in the block has the doctor look again."""
    memo = store.area("diagnoses") / f"{_memo_key(job, part)}.json"
    diagnosis = None if job.options.fresh else _recall(job, memo)
    if diagnosis:
        job.log.write("Nothing has changed since the doctor last looked.")
    else:
        diagnosis = _examine(job, part)
        _remember(job, memo, diagnosis)
    for found in diagnosis.findings:
        job.log.write(f"{found.severity} {found.id}: {found.summary}")
    if job.options.strict:
        _refuse_missing_features(diagnosis)
    job.record.findings += diagnosis.findings
    job.record.disabled |= diagnosis.configure.disabled
    try:
        yield diagnosis
    except Ended as ending:
        if any(f.severity == "error" and f.blame != "code" for f in ending.findings):
            memo.unlink(missing_ok=True)
        raise


def _examine(job: Job, part: Part) -> Diagnosis:
    from doctor.engine import diagnose

    known = _known_options(part)
    request = Request(
        project=part.recipe.doctor_project,
        source=part.tree.root,
        build_dir=job.directories.builds / "new",
        gpu_targets=Reading(job.cell.targets),
        defines=part.defines_for(known),
    )
    with job.share():
        report = diagnose(job.runner, request)
    job.check()
    report = _without_estimates(job, part, report)
    configure = _unless_blocked(job, report, {**part.insists, **part.defines})
    for check in report.checks:
        if check.status == "crashed":
            job.note(f"the doctor's check {check.id} did not finish: {check.reason}")
    findings = [_as_handled(found) for found in report.findings if found.severity != "info"]
    return Diagnosis(configure, findings, known, _toolchain(job, configure))


def _without_estimates(job: Job, part: Part, report: Report) -> Report:
    """Memory and disk are judged for a whole build from nothing, so they only ever warn of one."""
    estimates = [found for found in report.findings if found.id.startswith("resources.")]
    if part.depth in ("full", "test"):
        serious = (f for f in estimates if f.severity != "info" and f.subject != "jobs")
        job.record.findings += map(_as_handled, serious)
    return replace(report, findings=tuple(f for f in report.findings if f not in estimates))


def _known_options(part: Part) -> list[str]:
    checkout = read_checkout(part.tree.root, part.recipe.doctor_project, part.defines)
    for variant in part.variants:
        if absent := [name for name in variant.requires if not checkout.has(name)]:
            reason = f"the {variant.name} variant needs {absent[0]}, which this tree does not have"
            raise Ended("skipped", reason=reason)
    return [name for name in part.options if checkout.has(name)]


def _unless_blocked(job: Job, report: Report, chosen: Mapping[str, str]) -> Configure:
    from doctor.cmake.command import is_worked_around

    blockers = [found for found in report.errors if not is_worked_around(found, chosen)]
    if not blockers and (not report.configure or report.configure.generator != "Ninja"):
        blockers = [_no_ninja(job) if report.configure else _no_configure_step(report)]
    if blockers or not report.configure:
        for found in blockers:
            job.log.write(f"error {found.id}: {found.summary}\n  {found.fix.text}")
        others = [f for f in report.findings if f not in blockers and f.severity != "info"]
        raise Ended("blocked", *blockers, *map(_as_handled, others))
    return report.configure


def _no_ninja(job: Job) -> Finding:
    commands = install(Context(job.runner, Request()), "ninja")
    fix = Fix("Install Ninja. Without root, `pip install ninja` does it.", commands)
    return finding("dependency.missing", "the matrix builds with Ninja", subject="ninja", fix=fix)


def _no_configure_step(report: Report) -> Finding:
    crashes = (
        f"{check.id}: {check.reason}" for check in report.checks if check.status == "crashed"
    )
    return finding("ci.engine", "the doctor could not examine the environment", evidence=crashes)


def _as_handled(found: Finding) -> Finding:
    """An error that the configure step deals with is no cause of whatever happens later."""
    return replace(found, severity="warning") if found.severity == "error" else found


def _refuse_missing_features(diagnosis: Diagnosis) -> None:
    if disabled := diagnosis.configure.disabled:
        refused = (replace(f, severity="error") for f in diagnosis.findings if f.fix.without)
        reason = f"--strict refuses to build without {', '.join(disabled)}"
        raise Ended("blocked", *refused, reason=reason)


def _toolchain(job: Job, configure: Configure) -> str:
    compilers = [configure.defines.get(f"CMAKE_{language}_COMPILER") for language in ("CXX", "HIP")]
    versions = [
        job.runner.run([path, "--version"], timeout=60).stdout for path in compilers if path
    ]
    files = _program_files(job, configure)
    return store.digest(environment.key(job), versions, files, _variables(job, _BUILD_VARIABLES))


def _variables(job: Job, names: Sequence[str]) -> Mapping[str, str | None]:
    return {name: job.runner.environ.get(name) for name in names}


def _program_files(job: Job, configure: Configure) -> str:
    """Images never change under their key, but a compiler on this machine or in a mount can."""
    paths = [value for name, value in configure.defines.items() if name.endswith("_COMPILER")]
    mounted = tuple(f"{mount}/" for mount in job.options.mounts)
    return store.fingerprint(p for p in paths if job.runner.is_host or p.startswith(mounted))


def _memo_key(job: Job, part: Part) -> str:
    machine = (os.uname().nodename, store.fingerprint(_PACKAGE_DATABASES))
    return store.digest(
        environment.key(job),
        machine if job.runner.is_host else None,
        (job.cell.target, job.change_id),
        (part.recipe.name, part.tree.root, part.tree.cmake_fingerprint()),
        (part.options, part.defines, [variant.requires for variant in part.variants]),
        _variables(job, (*_BUILD_VARIABLES, *_PROBE_VARIABLES)),
        (job.options.mounts, job.options.network),
    )


def _remember(job: Job, memo: Path, diagnosis: Diagnosis) -> None:
    # What is missing from this machine or a mount may be put there at any time, unnoticed.
    can_be_mended = bool(diagnosis.findings) and (job.runner.is_host or job.options.mounts)
    if not can_be_mended and not job.record.notes:
        store.save(memo, {**asdict(diagnosis), "files": _program_files(job, diagnosis.configure)})


def _recall(job: Job, memo: Path) -> Diagnosis | None:
    if not (saved := store.load(memo)):
        return None
    configure = Configure(**saved["configure"])
    if saved["files"] != _program_files(job, configure):
        return None
    findings = [finding_from_json(Table(found, str(memo))) for found in saved["findings"]]
    return Diagnosis(configure, findings, saved["known_options"], saved["toolchain"])
