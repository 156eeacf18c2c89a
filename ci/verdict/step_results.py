"""The verdict on each of a team's own steps. Only its output tells one failure from another."""

import re
from collections import Counter
from collections.abc import Iterator

from ci.results import MOST_STEP_OUTPUT, STEP_STAGE, CellResult, Judgement, StepResult, Verdict

# Directories, hashes, and numbers such as lines and times.
_NOISE = re.compile(r"(?<!\S)\S*/|\b[0-9a-f]{7,}\b|\d+")


def on_steps(head: CellResult, base: CellResult) -> Iterator[Judgement]:
    before = {step.name: step for step in base.steps if step.status != "skipped"}
    for step in head.steps:
        old = before.get(step.name)
        if step.status == "failed":
            yield Judgement(STEP_STAGE + step.name, _on_failed(step, old))
        elif step.status == "passed" and old and old.status == "failed":
            yield Judgement(STEP_STAGE + step.name, "fixed")


def _on_failed(step: StepResult, old: StepResult | None) -> Verdict:
    if old and old.status == "passed":
        return "new"
    is_whole = len(step.output) < MOST_STEP_OUTPUT
    return "pre-existing" if old and is_whole and _lines(step) <= _lines(old) else "unknown"


def _lines(step: StepResult) -> Counter[str]:
    return Counter(_NOISE.sub("", line) for line in step.output.splitlines())
