"""The doctor stage: can this environment build the project, and with which command?

It runs none of the tree's code. Most trees then configure at the first attempt, and only one that
does not pays for the trial configures of ci/cell/configuring/adaptation.py.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from ci.cache import store
from ci.cell.context.component import Component
from ci.cell.context.ending import Ended
from ci.cell.context.job import Job
from ci.cell.preflight import memo_keys
from doctor.checkout import Checkout, read_checkout
from doctor.core.causes import finding
from doctor.core.check import Context, Request
from doctor.core.model import Configure, Finding, Fix, Report
from doctor.fixes.advice import install, is_worked_around
from doctor.targets.typed import Reading
from envs.support.records import read_record
from envs.support.table import Table


@dataclass(frozen=True)
class Diagnosis:
    configure: Configure
    findings: tuple[Finding, ...]
    known_options: tuple[str, ...]
    """Those of the recipe's that the tree has."""
    toolchain: str
    """Changes with the environment, the compilers and the variables that they read."""
    versions: Mapping[str, str] = field(default_factory=dict)
    """Of the `compiler`, `hip` and `cmake`."""


@contextmanager
def diagnosed(job: Job, component: Component) -> Iterator[Diagnosis]:
    """Ends the cell if the build cannot work. A failure in the block has the doctor look again."""
    tree = read_checkout(component.tree.root, component.recipe.doctor_project, component.defines)
    known = _known_options(component, tree)
    wanted = (
        component.recipe.name,
        component.defines_for(known),
        known,
        component.required_options,
    )
    key = store.digest(memo_keys.machine_key(job), memo_keys.stated_needs_key(tree), wanted)
    memo = store.area("diagnoses") / f"{key}.json"
    diagnosis = None if job.options.fresh else _recall(job, memo)
    if diagnosis:
        job.log.write("Nothing has changed since the doctor last looked.")
    else:
        diagnosis = _examine(job, component, known)
        _remember(job, memo, diagnosis)
    record(job, diagnosis)
    try:
        yield diagnosis
    except Ended as ending:
        if any(f.severity == "error" and f.blame != "code" for f in ending.findings):
            memo.unlink(missing_ok=True)
        raise


def record(job: Job, diagnosis: Diagnosis) -> None:
    """Put the findings, and what they turn off, into the cell's result."""
    known = {(found.id, found.subject) for found in job.record.findings}
    for found in diagnosis.findings:
        if (found.id, found.subject) not in known:
            job.log.write(f"{found.severity} {found.id}: {found.summary}")
            job.record.findings.append(found)
    if (disabled := diagnosis.configure.disabled) and job.options.strict:
        refused = [f for f in diagnosis.findings if (f.subject or f.id) in disabled]
        job.record.findings = [f for f in job.record.findings if f not in refused]
        reason = f"--strict refuses to turn off or work around {', '.join(disabled)}"
        raise Ended("blocked", *(replace(f, severity="error") for f in refused), reason=reason)
    job.record.disabled |= disabled
    job.record.versions = dict(diagnosis.versions)


def block_unless_worked_around(job: Job, component: Component, findings: Sequence[Finding]) -> None:
    chosen = {**component.required_options, **component.defines}
    errors = (found for found in findings if found.severity == "error")
    if blockers := [found for found in errors if not is_worked_around(found, chosen)]:
        for found in blockers:
            job.log.write(f"error {found.id}: {found.summary}\n  {found.fix.text}")
        raise Ended("blocked", *blockers, *as_handled(f for f in findings if f not in blockers))


def as_handled(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """An error that the configure step deals with is no cause of whatever happens later."""
    return tuple(replace(f, severity="warning") for f in findings if f.severity != "info")


def _examine(job: Job, component: Component, known: tuple[str, ...]) -> Diagnosis:
    from doctor.engine import diagnose

    defines = component.defines_for(known)
    request = Request(
        project=component.recipe.doctor_project,
        source=component.tree.root,
        build_dir=job.directories.builds / "new",
        gpu_targets=Reading(job.cell.targets),
        defines=defines,
        presets=defines.keys() - component.typed,
        configure=False,
    )
    with job.share():
        report = diagnose(job.runner, request)
    job.check()
    job.record.versions = versions = _versions(report)
    findings = _relevant(job, component, report)
    block_unless_worked_around(job, component, findings)
    if not report.configure or report.configure.generator != "Ninja":
        blocker = _no_ninja(job) if report.configure else _no_configure_step(report)
        raise Ended("blocked", blocker, *as_handled(findings))
    for check in report.checks:
        if check.status == "crashed":
            job.note(f"the doctor's check {check.id} did not finish: {check.reason}")
    configure = _with_every_warning(report, request) if job.options.strict else report.configure
    toolchain = memo_keys.toolchain_key(job, configure)
    return Diagnosis(configure, as_handled(findings), known, toolchain, versions)


def _versions(report: Report) -> dict[str, str]:
    compiler, rocm, cmake = (report.facts.get(name, {}) for name in ("compiler", "rocm", "cmake"))
    found = {
        "compiler": compiler and f"{compiler['kind']} {compiler['version']}",
        "hip": rocm.get("hip_version"),
        "cmake": cmake.get("version"),
    }
    return {tool: str(version) for tool, version in found.items() if version}


def _relevant(job: Job, component: Component, report: Report) -> list[Finding]:
    """Memory and disk are judged for a whole build from nothing, so they only ever warn of one."""
    estimates = [found for found in report.findings if found.id.startswith("resources.")]
    if component.depth in ("full", "test"):
        job.record.findings += as_handled(f for f in estimates if f.subject != "jobs")
    return [f for f in report.findings if f not in estimates and f.id != "configure.incomplete"]


def _with_every_warning(report: Report, request: Request) -> Configure:
    """Under --strict a newer compiler's warnings stay on, and the build shows if they matter."""
    assert report.configure
    defines, disabled = dict(report.configure.defines), dict(report.configure.disabled)
    for found in (found for found in report.findings if found.id == "cxx.werror"):
        del disabled[found.subject]
        defines = {name: value for name, value in defines.items() if name not in found.fix.defines}
        defines |= {n: request.defines[n] for n in found.fix.defines if n in request.defines}
    return replace(report.configure, defines=defines, disabled=disabled)


def _known_options(component: Component, tree: Checkout) -> tuple[str, ...]:
    for variant in component.variants:
        if absent := [name for name in variant.requires if not tree.has(name)]:
            reason = f"the {variant.name} variant needs {absent[0]}, which this tree does not have"
            raise Ended("skipped", reason=reason)
    return tuple(name for name in component.options if tree.has(name))


def _no_ninja(job: Job) -> Finding:
    commands = install(Context(job.runner, Request()), "ninja")
    fix = Fix("Install Ninja. Without root, `pip install ninja` does it.", commands)
    return finding("dependency.missing", "the matrix builds with Ninja", subject="ninja", fix=fix)


def _no_configure_step(report: Report) -> Finding:
    crashes = (
        f"{check.id}: {check.reason}" for check in report.checks if check.status == "crashed"
    )
    return finding("ci.engine", "the doctor could not examine the environment", evidence=crashes)


def _remember(job: Job, memo: Path, diagnosis: Diagnosis) -> None:
    if not (diagnosis.findings and memo_keys.can_change_unseen(job)) and not job.record.notes:
        files = memo_keys.compiler_files_key(job, diagnosis.configure)
        store.save(memo, {**asdict(diagnosis), "files": files})


def _recall(job: Job, memo: Path) -> Diagnosis | None:
    if not (saved := store.load(memo)):
        return None
    diagnosis = read_record(Diagnosis, Table(saved, str(memo)))
    is_current = saved["files"] == memo_keys.compiler_files_key(job, diagnosis.configure)
    return diagnosis if is_current else None
