"""Running small programs that do what the build will do."""

import re
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from doctor.core.check import Context, T
from envs.runners.base import Variables
from envs.support.process import Completed

SOURCES = Path(__file__).parents[1] / "data" / "probes"
QUESTION_SECONDS = 20


def probe(
    context: Context,
    argv: Sequence[str | Path],
    *,
    variables: Variables | None = None,
    timeout: float | None = None,
) -> Completed:
    """Run in English and with a usable TMPDIR, so that a bad one does not hide other faults."""
    scratch = context.runner.scratch
    timeout = min(timeout or context.request.deadline, context.request.deadline)
    settings = {"TMPDIR": str(scratch), "LC_ALL": "C", "CCACHE_DISABLE": "1", **(variables or {})}
    done = context.runner.run(argv, variables=settings, cwd=scratch, timeout=timeout)
    if done.timed_out:
        raise TimeoutError(f"{argv[0]} gave no answer within {timeout:g} s")
    return done


def ask(
    context: Context, argv: Sequence[str | Path], variables: Variables | None = None
) -> Completed:
    """A probe that a working program answers at once, such as `--version`."""
    return probe(context, argv, variables=variables, timeout=QUESTION_SECONDS)


def in_time(seconds: float, work: Callable[[], T]) -> T | None:
    """The result of `work`, or None if it takes longer. Its thread is then abandoned."""
    results: list[T] = []
    worker = threading.Thread(target=lambda: results.append(work()), daemon=True)
    worker.start()
    worker.join(seconds)
    return results[0] if results else None


def probe_source(context: Context, name: str, label: str = "") -> Path:
    """Copy a file from data/probes to the runner's scratch directory."""
    path = context.runner.scratch / (f"{label}-{name}" if label else name)
    path.write_bytes((SOURCES / name).read_bytes())
    return path


def error_line(context: Context, output: str, pattern: str = "") -> str:
    """The line of a tool's output that best states its failure."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    for wanted in filter(None, (pattern, r"cannot find|undefined (ref|sym)", r"(?i)error|fatal")):
        if stated := next((line for line in lines if re.search(wanted, line)), None):
            return stated.replace(f"{context.runner.scratch}/", "")
    return lines[-1] if lines else ""
