"""Fetching each requirement outside the cell, and keeping its installation in the cache."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path

from ci.cache import store
from ci.cache.workspaces import Workspace
from ci.cell.configuring import downloads
from ci.cell.context.directories import WRITABLE
from ci.cell.context.ending import Ended
from ci.cell.context.job import Job
from ci.cell.deps import one_requirement
from ci.cell.deps.requirements import FILE, Requirement, read_requirements
from ci.cell.sandbox import environment
from doctor.checkout.private_git import head_commit
from doctor.core.causes import finding
from doctor.core.model import Fix
from envs.build.setup_steps import redirect
from envs.support import locks
from envs.support.errors import UsageError
from envs.support.paths import erase


def dependency_prefixes(job: Job) -> list[Path]:
    """They stay in the cache until the attempt ends."""
    if not any(variant.deps for variant in job.variants):
        return []
    if not (job.own_tree.root / FILE).exists():
        raise Ended("skipped", reason=f"the deps variant needs {FILE}, which this tree lacks")
    provider = _Provider(job)
    try:
        provider.provide_all(job.own_tree.root / FILE)
    except UsageError as error:
        fix = Fix(f"Correct {FILE}, or build without the deps variant.")
        raise Ended("blocked", finding("request.no-match", str(error), fix=fix)) from None
    if names := ", ".join(provider.recipes):
        job.note(f"cget recipes are not built, so the environment has to supply {names}")
    return provider.prefixes


class _Provider:
    """None of the cell's own source or options goes in, so all cells can share the prefixes."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._seen: set[str] = set()
        self.prefixes: list[Path] = []
        self.recipes: list[str] = []

    def provide_all(self, file: Path) -> None:
        """All is read and fetched first, so that a mistake does not wait for hours of building."""
        for requirement, source, content in list(self._fetch_all(file)):
            self._provide(requirement, source, content)

    def _fetch_all(self, file: Path) -> Iterator[tuple[Requirement, Path, str]]:
        for requirement in list(read_requirements(file, self._refuse_if_changed)):
            if requirement.name in self._seen:
                continue
            self._seen.add(requirement.name)
            if not requirement.source:
                self.recipes.append(requirement.name)
                continue
            source, content = self._fetch(requirement)
            if requirement.has_own_requirements and (source / FILE).is_file():
                yield from self._fetch_all(source / FILE)
            yield requirement, source, content

    def _refuse_if_changed(self, path: Path) -> None:
        """To use the base's file in its place would pass a change that was never tried."""
        spellings = (Path(os.path.normpath(path)), path.resolve())
        for changed, name in self._job.changed_files.items() if self._job.change_id else ():
            if any(p.is_relative_to(changed) or Path(changed).is_relative_to(p) for p in spellings):
                summary = f"the change edits {name}, which decides what the deps variant builds"
                raise Ended("blocked", finding("request.untrusted", summary, subject=name))

    def _fetch(self, requirement: Requirement) -> tuple[Path, str]:
        """Its directory, and a text that changes with its content."""
        job, source = self._job, requirement.source
        if isinstance(source, Path) and source.is_dir():
            return source, _checksum(source)
        url = redirect(job.environment.profile, str(source))
        if requirement.ref:
            clone = job.sources.clone(url, requirement.ref, (), len(job.retries))
            return clone, str(head_commit(clone))
        algorithm, _, checksum = requirement.checksum.partition(":")
        if isinstance(source, Path) and not checksum:
            algorithm, checksum = "sha256", hashlib.sha256(source.read_bytes()).hexdigest()

        def unpack(into: Path) -> None:
            one_requirement.unpack(job, downloads.fetched_archive(url, algorithm, checksum), into)

        content = store.digest(checksum or url)
        return downloads.single_top(self._cached(f"source-{content}", unpack)), content

    def _provide(self, requirement: Requirement, source: Path, content: str) -> None:
        job, layout = self._job, requirement.layout
        toolchain_defines, toolchain_key = self._toolchain
        defines = one_requirement.defines_for(job, requirement, toolchain_defines, self.prefixes)
        how = _checksum(layout) if isinstance(layout, Path) else layout
        key = store.digest(environment.key(job), toolchain_key, content, how, defines)
        build = partial(one_requirement.build, job, requirement, source, defines, [*self.prefixes])
        self.prefixes.append(self._cached(f"deps-{key}", build) / one_requirement.PREFIX)
        job.log.write(f"{requirement.name}: {self.prefixes[-1]}")

    @cached_property
    def _toolchain(self) -> tuple[dict[str, str], str]:
        return one_requirement.toolchain(self._job)

    def _cached(self, name: str, make: Callable[[Path], None]) -> Path:
        """The directory that `make` has filled, in this run or in an earlier one."""
        workspace = Workspace(store.area("builds") / name)
        self._job.held.enter_context(locks.Lock(workspace.lock)).acquire(shared=True)
        directory, done = workspace.path / WRITABLE, workspace.path / "done"
        with locks.locked(Path(f"{workspace.path}.making"), lambda: self._job.pause(0.2)):
            workspace.create(self._job.own_tree.top)
            if not done.exists():
                erase(directory)
                directory.mkdir()
                make(directory)
                done.touch()
        return directory


def _checksum(path: Path) -> str:
    """Of a file, or of a directory with all that it holds."""
    checksum = hashlib.sha256()
    for entry in (path, *sorted(path.rglob("*"))):
        if ".git" not in (name := entry.relative_to(path)).parts:
            checksum.update(os.fsencode(name) + b"\0")
            if entry.is_symlink() and entry != path:
                checksum.update(os.fsencode(entry.readlink()))
            elif entry.is_file():
                checksum.update(entry.read_bytes())
    return checksum.hexdigest()
