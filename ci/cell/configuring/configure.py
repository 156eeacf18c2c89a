"""The doctor and configure stages, which together give a configured build folder."""

from __future__ import annotations

from ci.cell.configuring.adaptation import Adaptation, Adapter
from ci.cell.context.component import Component
from ci.cell.context.ending import Ended
from ci.cell.context.job import Job
from ci.cell.folder import warm
from ci.cell.folder.build_folder import BuildFolder
from ci.cell.preflight import diagnosis
from doctor.checkout.cmake_cache import read_cache
from doctor.cmake.switches import switch_values
from doctor.cmake.transcript import unused_options


def configured_folder(job: Job, component: Component) -> BuildFolder:
    """A tree that configures at the first attempt pays for no trial configure.

    The folder stays locked until the attempt ends, since later components read its installation.
    """
    with job.stage("doctor", component.recipe.name):
        first = job.held.enter_context(diagnosis.diagnosed(job, component))
        folder = job.held.enter_context(BuildFolder.claim(job, component, first))
        adapter = Adapter(job, folder)
        adaptation = adapter.foreseen()

    def configure_with(adaptation: Adaptation) -> list[str]:
        folder.adapt(adaptation.applied_to(first))
        diagnosis.record(job, folder.diagnosis)
        with job.stage("configure", component.recipe.name):
            return unused_options(run_cmake(job, folder))

    failure = None
    try:
        unused = configure_with(adaptation)
    except Ended as ending:
        if ending.status != "failed" or adapter.has_examined:
            raise
        failure = ending
    if failure or adapter.is_bound_to_fail():
        with job.stage("doctor", component.recipe.name):
            tried, adaptation = adaptation, adapter.examine()
        job.record.stage = "configure"
        if failure and adaptation.options == tried.options:
            raise failure
        unused = configure_with(adaptation)
    adaptation = adapter.remember(adaptation, unused)
    diagnosis.record(job, adaptation.applied_to(first))
    job.record.switches |= switch_values(read_cache(folder.build))
    return folder


def run_cmake(job: Job, folder: BuildFolder) -> str:
    """Returns what CMake printed, which is nothing if it did not have to run."""
    output: list[str] = []
    if reason := warm.why_configure(folder):
        job.log.write(f"Configuring, since {reason}.")
        with job.share(), warm.empty_build_directory(folder):
            job.require(folder.step.argv, folder.variables, on_text=output.append)
    else:
        job.log.write("Nothing has changed that the configure step reads.")
    warm.delete_stale_objects(folder)
    return "".join(output)
