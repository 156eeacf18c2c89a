"""The configure stage."""

from ci.cell import warm
from ci.cell.folder import BuildFolder
from ci.cell.job import Job


def configure(job: Job, folder: BuildFolder) -> None:
    if reason := warm.why_configure(folder):
        job.log.write(f"Configuring, since {reason}.")
        with job.share(), warm.empty_build_directory(folder):
            job.require([*folder.step.argv, "--no-warn-unused-cli"], folder.variables)
    else:
        job.log.write("Nothing has changed that the configure step reads.")
    warm.delete_stale_objects(folder)
