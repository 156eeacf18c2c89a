"""Adapting the configure command to what the environment lacks, by the doctor's trial configures.

Only a missing or unfit dependency turns a feature off. Any other error stays the cell's failure.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ci.cache import store
from ci.cell.configuring import downloads
from ci.cell.context.ending import Ended
from ci.cell.context.job import Job
from ci.cell.folder.build_folder import BuildFolder
from ci.cell.preflight import memo_keys
from ci.cell.preflight.diagnosis import Diagnosis, as_handled, block_unless_worked_around
from ci.cell.sandbox.missing_packages import will_install
from doctor.checkout import Checkout, read_checkout
from doctor.checkout.cmake_cache import read_cache
from doctor.checkout.files import read_text
from doctor.checkout.removed_names import users_of_removed_names
from doctor.cmake.command import with_fixes
from doctor.cmake.transcript import Download
from doctor.core.causes import finding
from doctor.core.check import Context, Request, Skip
from doctor.core.model import Finding, Fix
from doctor.fixes.advice import options
from envs.support.errors import ProductError
from envs.support.records import read_record
from envs.support.table import Table

# What has been downloaded can declare downloads of its own.
_MOST_ROUNDS_OF_DOWNLOADS = 4


@dataclass(frozen=True)
class Adaptation:
    findings: tuple[Finding, ...] = ()

    def applied_to(self, diagnosis: Diagnosis) -> Diagnosis:
        configure = with_fixes(diagnosis.configure, self.findings)
        return replace(diagnosis, configure=configure, findings=diagnosis.findings + self.findings)

    @property
    def options(self) -> dict[str, str]:
        fixes = (found.fix for found in self.findings)
        return {n: value for fix in fixes for n, value in {**fix.defines, **fix.without}.items()}


class Adapter:
    def __init__(self, job: Job, folder: BuildFolder) -> None:
        self._job, self._folder, self._step = job, folder, folder.step
        component = folder.component
        self._tree: Checkout = read_checkout(component.tree.root, component.recipe.doctor_project)
        self._suspects = {p for paths in users_of_removed_names(self._tree).values() for p in paths}
        self._memo = store.area("diagnoses") / f"adaptation-{store.digest(folder.path)}.json"
        sources = {path: read_text(path) for path in self._suspects}
        sources |= self._tree.files.scripts
        self._key = store.digest(memo_keys.machine_key(job), sources, self._step.argv)
        self._is_recalled = self.has_examined = False

    def foreseen(self) -> Adaptation:
        """The one to configure with first: the last run's, if nothing that it rests on has changed.

        Otherwise a tree that needed options last time is examined at once, and any other is not.
        """
        if self._job.options.fresh or not (saved := store.load(self._memo)):
            return Adaptation()
        last = read_record(Adaptation, Table(saved, str(self._memo)))
        given = map(Path, last.options.values())
        copies = (path for path in given if path.is_relative_to(self._folder.path))
        is_unchanged = saved["key"] == self._key and not self._folder.outside.have_changed
        may_be_installed = bool(last.options) and self._job.runner.is_host
        self._is_recalled = is_unchanged and all(map(Path.exists, copies)) and not may_be_installed
        return last if self._is_recalled else self.examine() if last.options else Adaptation()

    def remember(self, adaptation: Adaptation, unused: Iterable[str]) -> Adaptation:
        """`unused` is CMake's own list. It holds options of ours too, which are no user's fault."""
        if typed := {name.partition(":")[0] for name in self._folder.component.typed} & set(unused):
            from doctor.checks.source_options import unread_options

            unread = unread_options(self._tree, typed, read_cache(self._folder.build))
            new = (found for found in unread if found not in adaptation.findings)
            adaptation = Adaptation((*adaptation.findings, *new))
        store.save(self._memo, {**asdict(adaptation), "key": self._key})
        return adaptation

    def is_bound_to_fail(self) -> bool:
        """Whether the configured build uses a name that a dependency does not have."""
        if self._is_recalled or self.has_examined or not self._suspects:
            return False
        from doctor.checks.blockers import undeclared

        with self._job.share():
            found = undeclared.proven(self._context({}), self._folder.build, self._folder.real)
            return any(found)

    def examine(self) -> Adaptation:
        """Ends the cell as blocked if something is missing that no option does away with."""
        self.has_examined = True
        handed_in: list[Finding] = []
        for _ in range(_MOST_ROUNDS_OF_DOWNLOADS):
            findings, wanted = self._trials(with_fixes(self._step, handed_in).defines)
            findings = [found for found in findings if found.subject not in wanted]
            handed_in += (self._hand_in(*each) for each in wanted.values())
            if not wanted or any(found.severity == "error" for found in handed_in):
                break
        findings = [*handed_in, *findings]
        # Installing a package is better than turning off the feature that needs it.
        if wanted_packages := [f for f in findings if will_install(self._job, f)]:
            raise Ended("blocked", *wanted_packages)
        block_unless_worked_around(self._job, self._folder.component, findings)
        return Adaptation(as_handled(findings))

    def _context(self, defines: Mapping[str, str]) -> Context:
        component, defines = self._folder.component, {**self._step.defines, **defines}
        variables = {**self._step.variables, **component.variables}
        request = Request(
            project=component.recipe.doctor_project,
            source=component.tree.root,
            defines=defines,
            presets=defines.keys() - component.typed,
            variables={name: value for name, value in variables.items() if value is not None},
            network=self._job.has_network,
        )
        return Context(self._job.runner, request)

    def _trials(
        self, defines: Mapping[str, str]
    ) -> tuple[Sequence[Finding], dict[str, tuple[Finding, Download | None]]]:
        """The findings of the blockers, and the downloads that the distro has no copy of."""
        from doctor.checks.blockers import blocker_findings, solution

        context = self._context(defines)
        try:
            with self._job.share():
                solved, findings = solution(context), blocker_findings(context)
        except (Skip, TimeoutError) as error:
            summary = f"The doctor could not try other options: {error}."
            return [finding("configure.incomplete", summary, severity="warning")], {}
        finally:
            self._job.check()
        blockers = (*solved.remaining, *(blocker for blocker, _ in solved.removed))
        details = {blocker.finding.subject: blocker.download for blocker in blockers}
        wanted = (f for f in findings if f.id == "network.download" and not f.fix.defines)
        return findings, {found.subject: (found, details[found.subject]) for found in wanted}

    def _hand_in(self, found: Finding, download: Download | None) -> Finding:
        ways = ["Run with --network"]
        reason = "only what FetchContent declares can be fetched for it"
        if download:
            destination = self._folder.path / "downloads" / store.digest(download.name)
            try:
                copy = downloads.hand_in(self._job, self._tree, download, destination)
            except ProductError as error:
                reason = str(error)
                ways.append(f"give it a copy with --mount DIR -D {download.variable}=DIR")
            else:
                summary = (
                    f"Configure downloads {found.subject}, so it was fetched outside the cell."
                )
                fix = Fix("Nothing to do.", defines={download.variable: str(copy)})
                return replace(found, summary=summary, fix=fix)
        if found.fix.without:
            ways.append(f"build without it: {options(found.fix.without)}")
        summary = f"Configure downloads {found.subject}, and the cell has no network: {reason}."
        # Another attempt would end in the same way, so this is not a fault of the infrastructure.
        fix = Fix(f"{', or '.join(ways)}.")
        return replace(found, severity="error", blame="environment", summary=summary, fix=fix)
