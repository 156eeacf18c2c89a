"""One cell: environment → doctor → configure → build → verify → test."""

from ci.cell.attempts import run_job
from ci.cell.context.job import Job

__all__ = ["Job", "run_job"]
