"""The depth that a run's other options ask for. `--tests X` means `--depth test`, for example."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ci.matrix.config import Config
from ci.matrix.run_options import DEPTHS, OPTIONS, RunOptions
from ci.matrix.step_tables import NO_STEP
from envs.support.errors import UsageError, unknown

_NEEDED = {"tests": "test", "test_labels": "test", "artifacts": "full"}
# In rocm-ci.toml, these only say what to leave out whenever tests run.
_NEEDED_BY_FLAGS = {**_NEEDED, "exclude_tests": "test", "exclude_test_labels": "test"}


def reaches(depth: str, needed: str) -> bool:
    return DEPTHS.index(depth) >= DEPTHS.index(needed)


def settled(flags: Mapping[str, Any], config: Config) -> dict[str, Any]:
    """The depth, and those options that depend on it or on each other."""
    chosen = {**config.run, **flags}
    targets, artifacts = chosen.get("build_target", ()), chosen.get("artifacts", ())
    if targets and artifacts:
        if ("build_target" in flags) == ("artifacts" in flags):
            raise UsageError(
                "artifacts need the whole build, so they do not go with --build-target"
            )
        targets, artifacts = flags.get("build_target", ()), flags.get("artifacts", ())
    depth = _depth(flags, config)
    if targets and depth == "smoke":  # they take the place of its sample
        depth = "full"
    artifacts = artifacts if reaches(depth, _NEEDED["artifacts"]) else ()
    return {"depth": depth, "build_target": targets, "artifacts": artifacts}


def _depth(flags: Mapping[str, Any], config: Config) -> str:
    """A depth that is given wins over the file's other keys, and must suit the other flags."""
    needs = dict(_needs(flags, _NEEDED_BY_FLAGS, config))
    of_file = [depth for _, depth in _needs(config.run, _NEEDED, config)]
    if depth := flags.get("depth"):
        for flag, needed in needs.items():
            if not reaches(depth, needed):
                raise UsageError(f"{flag} needs --depth {needed}, not {depth}")
    else:
        usual = config.run.get("depth") or max([RunOptions.depth, *of_file], key=DEPTHS.index)
        depth = max([usual, *needs.values()], key=DEPTHS.index)
    return str(depth)


def _needs(
    options: Mapping[str, Any], depths: Mapping[str, str], config: Config
) -> Iterator[tuple[str, str]]:
    yield from ((OPTIONS[n].spellings[0], depth) for n, depth in depths.items() if options.get(n))
    for name in options.get("step", ()):
        if name in config.steps:
            yield f"--step {name}", config.steps[name].depth
        elif name != NO_STEP:
            raise unknown("step", name, [*config.steps, NO_STEP])
