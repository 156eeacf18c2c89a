"""The parameters of `rocmMatrix`, as flags of `rocm-ci run` and as agent labels."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from ci.cli.run_flags import parse_request
from ci.jenkins.handover import COMMON_PARAMETERS, Request
from ci.matrix import values
from ci.matrix.cell import Cell
from ci.matrix.run_options import OPTIONS, SWITCH, THIS_TIME, Option
from envs.support.errors import UsageError
from envs.support.table import Table

_LISTS = {
    "project": "--project",
    "env": "--env",
    "gpuTargets": "--gpu-targets",
    "variant": "--variant",
    "rocmVersion": "--rocm-version",
    "source": "--source",
    "ref": "--ref",
    "config": "--config",
}
# The step gives these to each cell itself.
_NOT_PASSED_ON = ("base", "out", "shard", "plan")


def _camel_case(flag: str) -> str:
    return re.sub(r"-(\w)", lambda letter: letter[1].upper(), flag.removeprefix("--"))


# Every other option of a run is a parameter too: --require-gpu is requireGpu.
_OPTIONS = {
    _camel_case(option.spellings[-1]): option
    for name, option in OPTIONS.items()
    if option.spellings and option.group != THIS_TIME and name not in _NOT_PASSED_ON
}
PARAMETERS = (*COMMON_PARAMETERS, *_LISTS, "base", "gpuLabel", "cellsPerAgent")


def run_flags(request: Request, base: str) -> list[str]:
    """The flags for this call. The source is the workspace, unless every project names its own."""
    request.options.only(*PARAMETERS, *_OPTIONS)
    flags = [word for name in _OPTIONS for word in _words(request.options, name, _OPTIONS[name])]
    flags += [*request.flags(_LISTS), *([f"--base={base}"] if base else [])]
    asked = parse_request(flags)
    settings = asked.settings()
    config = settings.config
    projects = asked.axes(config).projects or config.axes.projects
    all_have_one = projects and all(config.project(name).source.location for name in projects)
    if settings.source.location or all_have_one:
        return flags
    return [f"--source={Path.cwd()}", *flags]


def _words(given: Table, name: str, option: Option) -> Iterator[str]:
    flag = option.spellings[-1]
    if option.kind is SWITCH:
        yield from [flag] if is_on(given, name) else []
    else:
        yield from (f"{flag}={text}" for text in _texts(given, name))


def _texts(given: Table, name: str) -> list[str]:
    """A Jenkins build parameter that is not set arrives as an empty string, so that is left out."""
    value = given.value(name)
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, dict | list) for item in items):
        raise UsageError(f"{given.where}: {name} must be a string, a number or a list of them")
    return [str(item) for item in items if item is not None and str(item).strip()]


def is_on(given: Table, name: str) -> bool:
    typed = "".join(_texts(given, name)).strip().lower()
    if typed not in ("", "true", "false"):
        raise UsageError(f"{given.where}: {name} must be true or false, not {typed!r}")
    return typed == "true"


def cells_per_agent(given: Table) -> int | None:
    try:
        return next(map(values.positive, _texts(given, "cellsPerAgent")), None)
    except UsageError as error:
        raise UsageError(f"{given.where}: cellsPerAgent: {error}") from None


def gpu_label(given: Table, cell: Cell) -> str:
    """The label expression for agents that have at least one of the cell's GPUs."""
    names = list(dict.fromkeys(target.processor for target in cell.targets))
    if not isinstance(given.value("gpuLabel"), dict):
        any_of_them = names[0] if len(names) == 1 else f"({' || '.join(names)})"
        return given.get("gpuLabel", str, "{target}").replace("{target}", any_of_them)
    labels = list(dict.fromkeys(_label_in_map(given, name) for name in names))
    return labels[0] if len(labels) == 1 else " || ".join(f"({label})" for label in labels)


def _label_in_map(given: Table, gpu: str) -> str:
    """The GPU's exact name is looked up first, and then the patterns in their order."""
    labels = {key.strip().lower(): label for key, label in given.mapping("gpuLabel").items()}
    key = next((key for key in (gpu, *labels) if key in labels and fnmatchcase(gpu, key)), None)
    if key is None or not labels[key].strip():
        raise UsageError(f"{given.where}: gpuLabel has no label for {gpu}. Add it, or a key '*'.")
    return labels[key].replace("{target}", gpu)
