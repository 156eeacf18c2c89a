"""Running the compile steps of one Ninja run: each within the budget, shared where it can be."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ci.cache import store
from ci.cell.compiling import launcher
from ci.cell.compiling.measuring import CostRecorder
from ci.cell.context.ending import Cancelled
from ci.cell.context.job import Job
from ci.cell.folder import cmake_hooks
from ci.cell.folder.build_folder import CONFIGURED, BuildFolder
from ci.resources.recorded_costs import Cost
from ci.sharing.compile_command import CompileCommand, source_of
from ci.sharing.compiler import Outcome, SharingCompiler
from ci.sharing.scan_cache import Scans
from envs.runners.base import Variables

_PREPROCESSOR_BYTES = 300 << 20


@dataclass(frozen=True)
class Dispatch:
    """How to start Ninja."""

    jobs: int
    variables: Variables


@contextlib.contextmanager
def dispatching(
    job: Job, folder: BuildFolder, costs: CostRecorder, most: int, least_bytes: int = 0
) -> Iterator[Dispatch]:
    """Serve the launcher while Ninja runs up to `most` steps at once.

    After a kill for memory, `least_bytes` raises what each compile is assumed to need.
    """
    if not cmake_hooks.launcher_is_used(folder.build):
        # The project has a launcher of its own, so room is held for the whole build.
        job_bytes = max(least_bytes, costs.hungriest_bytes())
        jobs = min(most, job.budget.jobs_that_fit(job_bytes))
        with job.budget.slot(jobs * job_bytes, job.check, cores=jobs), costs.watching():
            yield Dispatch(jobs, folder.variables)
        return
    job.activity.workload = costs.workload
    dispatcher = _Dispatcher(job, folder, costs, least_bytes)
    try:
        with costs.watching(), launcher.serving(job.runner.scratch, dispatcher.handle) as spool:
            variables = {**folder.variables, launcher.SPOOL_VARIABLE: str(spool)}
            yield Dispatch(min(most, job.budget.cores), variables)
    finally:
        dispatcher.ended.set()
    if dispatcher.crash:
        raise dispatcher.crash


def _sharing_compiler(job: Job, folder: BuildFolder, check: Callable[[], None]) -> SharingCompiler:
    component, objects = folder.component, job.shared_objects
    toolchain = store.digest(folder.diagnosis.toolchain, component.variables, folder.step.variables)
    scope = store.digest(component.tree.root, toolchain, job.change_id)
    project = (store.area("builds"), component.tree.top)
    file_names = (store.load(folder.path / CONFIGURED) or {}).get("names")
    scans = Scans(
        objects,
        scope,
        folder.path,
        changeable=("/",) if folder.on_host else tuple(f"{path}/" for path in project),
        context=store.digest(file_names, folder.outside.state),
        directory=store.area("scans") if folder.cache.program else None,
        is_trusted=not job.change_id,
    )
    has_takers = objects.has_takers(job.cell)
    return SharingCompiler(
        objects, scans, toolchain, scope, folder.path, project, has_takers, check
    )


class _Dispatcher:
    def __init__(
        self, job: Job, folder: BuildFolder, costs: CostRecorder, least_bytes: int
    ) -> None:
        self.job, self.costs, self.least_bytes = job, costs, least_bytes
        self.ended = threading.Event()
        self.crash: Exception | None = None
        self._cache = [folder.cache.program] if folder.cache.program else []
        self._lock = threading.Lock()
        self._sharing = _sharing_compiler(job, folder, self.check)

    def check(self) -> None:
        self.job.check()
        if self.ended.is_set():
            raise Cancelled

    def handle(self, call: launcher.Call) -> int:
        try:
            return self._run(call)
        except (Cancelled, BrokenPipeError):
            return 1
        except Exception as error:  # the cell's own thread raises it
            self.crash = error
            return 1

    def _run(self, call: launcher.Call) -> int:
        cache = self._cache if call.argv[:1] == self._cache else []
        argv = call.argv[len(cache) :]
        source = source_of(argv)
        step = _Step(self, call, cache, self.costs.name(source) if source else None)
        command = CompileCommand.parse(argv) if self._may_share(step.name) else None
        unshared = Outcome(has_kernel=self.costs.had_kernel(step.name))
        outcome = self._sharing.make(step, command) if command else unshared
        status = 0 if outcome.key else step.compile(argv).status
        if step.name and not status:
            self._account(step.name, step, outcome)
        return status

    def _may_share(self, name: str | None) -> bool:
        """A source that had a kernel last time is not scanned again, so a cache hit stays quick."""
        had_kernel = self.costs.had_kernel(name) and not self.job.options.fresh
        return not self.job.options.no_sharing and not had_kernel

    def _account(self, name: str, step: _Step, outcome: Outcome) -> None:
        with self._lock:
            self.job.record.shared_objects += outcome.is_borrowed
        cost = Cost(
            round(step.compile_seconds, 2),
            scan_seconds=round(step.scan_seconds, 2),
            is_shareable=outcome.key is not None,
            has_kernel=outcome.has_kernel,
        )
        self.costs.finished(name, cost, is_borrowed=outcome.is_borrowed)


class _Step:
    """One compile or link. It holds a core only while a command runs, not while it waits."""

    def __init__(
        self, owner: _Dispatcher, call: launcher.Call, cache: Sequence[str], name: str | None
    ) -> None:
        self._owner, self._call, self._cache, self.name = owner, call, cache, name
        self._bytes = max(owner.least_bytes, owner.costs.expected_bytes(name))
        self.path, self.read, self.write = call.path, call.read, call.write
        self.compile_seconds = self.scan_seconds = 0.0

    def compile(self, argv: Sequence[str], output: str | None = None) -> launcher.Exit:
        ended = self._run([*self._cache, *argv], self._bytes, output)
        self.compile_seconds += ended.cpu_seconds
        return ended

    def try_compile(self, argv: Sequence[str]) -> bool:
        """Its warnings are shown only if it succeeds, since a failed compile is run again."""
        if self.compile(argv, "said").status:
            return False
        if self.read("said"):
            self._call.run(["cat", self.path("said")])
        return True

    def run_check(self, argv: Sequence[str], *, cached: bool = False) -> bool:
        ended = self._run([*self._cache, *argv] if cached else argv, self._bytes, "said")
        self.scan_seconds += ended.cpu_seconds
        return not ended.status

    def run_light(self, argv: Sequence[str], *, per_target: bool = False) -> bool:
        ended = self._run(argv, _PREPROCESSOR_BYTES, "said")
        if per_target:
            self.scan_seconds += ended.cpu_seconds
        else:
            self.compile_seconds += ended.cpu_seconds
        return not ended.status

    def _run(self, argv: Sequence[str], memory: int, output: str | None) -> launcher.Exit:
        owner = self._owner
        with owner.job.budget.slot(memory, owner.check, owner.costs.expected_seconds(self.name)):
            compiling, names = owner.job.record.compiling, {self.name} if self.name else set()
            compiling |= names
            ended = self._call.run(argv, output=output)
            if not owner.job.timed_out:
                compiling -= names
            return ended
