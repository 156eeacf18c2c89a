"""One of the projects that a cell builds, with its CMake options. A chain has four."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ci.cell.context.job import Job
from ci.matrix.config import ProjectConfig
from ci.matrix.recipes import Recipe, Variant, recipes
from doctor.checkout import Location

_FLAG_VARIABLES = {"CMAKE_CXX_FLAGS": "CXXFLAGS", "CMAKE_HIP_FLAGS": "HIPFLAGS"}


@dataclass(frozen=True)
class Component:
    recipe: Recipe
    config: ProjectConfig
    """Its `[project.NAME]` table."""
    tree: Location
    depth: str
    variants: Sequence[Variant]
    options: Mapping[str, str]
    """Passed only if the tree has them."""
    defines: Mapping[str, str]
    is_dependency: bool
    """Built only so that the cell's project can use it."""
    required_options: Mapping[str, str]
    """Options that the doctor must not turn off."""
    variables: Mapping[str, str]
    typed: frozenset[str]
    """The names among the `defines` that the user wrote, as a flag or in the configuration."""
    is_main: bool
    """The cell's own project."""
    named_targets: Sequence[str]
    """From --build-target."""

    def defines_for(self, known: Collection[str]) -> dict[str, str]:
        return {
            **{name: self.options[name] for name in self.options if name in known},
            **self.defines,
        }


def make_component(job: Job, project: str, tree: Location, prefixes: Sequence[Path]) -> Component:
    """`prefixes` hold what the earlier components of the cell have installed."""
    recipe, config, flags = recipes()[project], job.config.project(project), job.options.defines
    is_main = project == job.cell.project
    is_dependency = not is_main and not recipe.bundled
    depth = "full" if is_dependency else job.options.depth
    variants = [v for v in job.variants if is_main or not v.projects]
    required_options = recipe.chain_options if prefixes or is_dependency else {}
    is_library = is_main and recipe.library_folder and any(v.library for v in variants)
    searched = [*prefixes, *job.dependencies]
    options = merged(
        recipe.options,
        recipe.test_options if depth == "test" else {},
        required_options,
        {"GPU_ARCHS": ";".join(map(str, job.cell.targets))} if is_library else {},
        *(variant.options for variant in variants),
    )
    typed = merged(
        job.config.defines, config.defines, flags if is_main else _for_every_component(flags)
    )
    defines = merged(
        job.environment.defines,
        *(variant.defines for variant in variants),
        dict(_flags(job, variants, typed)),
        typed,
        {"CMAKE_PREFIX_PATH": ";".join(map(str, searched))} if searched else {},
    )
    unset = {
        name: value for name, value in recipe.variables.items() if name not in job.runner.environ
    }
    variables = merged(unset, *(variant.variables for variant in variants))
    return Component(
        recipe,
        config,
        tree,
        depth,
        variants,
        options,
        defines,
        is_dependency,
        required_options,
        variables,
        frozenset(typed),
        is_main,
        job.options.build_target if is_main else (),
    )


def merged(*layers: Mapping[str, str]) -> dict[str, str]:
    """Later layers win. Flags and search paths are joined, as an environment needs its own."""
    result: dict[str, str] = {}
    for layer in layers:
        for name, value in layer.items():
            if result.get(name) and name == "CMAKE_PREFIX_PATH":
                value = f"{value};{result[name]}"
            elif result.get(name) and name.startswith("CMAKE_") and name.endswith("_FLAGS"):
                value = f"{result[name]} {value}"
            result[name] = value
    return result


def _for_every_component(defines: Mapping[str, str]) -> dict[str, str]:
    general = (name for name in defines if name.startswith("CMAKE_"))
    return {name: defines[name] for name in general if name != "CMAKE_INSTALL_PREFIX"}


def _flags(
    job: Job, variants: Sequence[Variant], typed: Mapping[str, str]
) -> Iterable[tuple[str, str]]:
    if flags := [variant.flags for variant in variants if variant.flags]:
        for name, variable in _FLAG_VARIABLES.items():
            # CMake would read the variable only if the option were not given.
            is_given = name in typed or name in job.environment.defines
            inherited = "" if is_given else job.runner.environ.get(variable, "")
            yield name, " ".join([inherited, *flags]).strip()
