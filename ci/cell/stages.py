"""The stages of a cell, in their order."""

from __future__ import annotations

import contextlib
from pathlib import Path

from ci.cell import step_in
from ci.cell.artifacts.making import require_packaging
from ci.cell.artifacts.package_stage import package
from ci.cell.build import build
from ci.cell.choosing import goals, shard_build
from ci.cell.configuring.named_targets import folder_with_named_targets
from ci.cell.context.component import make_component
from ci.cell.context.directories import directories_for
from ci.cell.context.job import Job
from ci.cell.ctest import run_tests
from ci.cell.deps.prefixes import dependency_prefixes
from ci.cell.folder.build_folder import BuildFolder
from ci.cell.own_steps import OwnSteps
from ci.cell.sandbox import environment
from ci.cell.verify import verify
from ci.source.clones import staleness
from ci.source.state import revision, state_of


def run_stages(job: Job) -> None:
    """Returns if the cell passes, and raises `Ended` otherwise."""
    with contextlib.ExitStack() as job.held:
        with job.stage("environment"), environment.as_infrastructure(job):
            job.trees = job.sources.trees(job.cell, len(job.retries))
            job.record.source = job.own_tree.top
            environment.choose_rocm(job)
            _record_revision(job)
            directories = directories_for(job.slug, job.record.source, job.change_id)
            job.directories = job.held.enter_context(directories)
            job.dependencies = dependency_prefixes(job)
            job.runner = job.held.enter_context(environment.enter(job))
        try:
            _build_all(job)
        finally:
            job.runner.stop()  # before another run can have the folders
            step_in.save_setup(job)


def _record_revision(job: Job) -> None:
    revisions = {name: revision(tree.top, job.options.out) for name, tree in job.trees.items()}
    own = revisions[job.cell.project]
    job.record.commit, job.record.dirty = own.commit, bool(own.files) if own.commit else None
    job.record.source_state = state_of(revisions.values())
    job.record.warnings += (w for tree in job.trees.values() for w in staleness(tree.top))


def _build_all(job: Job) -> None:
    if job.change:
        job.record.uncompiled = job.change.code_below(job.own_tree.root)
    steps = OwnSteps(job)
    with steps.counted():
        steps.after("environment")
        built: dict[BuildFolder, goals.Goals] = {}
        prefixes: list[Path] = []
        for project, tree in job.trees.items():
            component = make_component(job, project, tree, prefixes)
            folder = folder_with_named_targets(job, component)
            prefixes.insert(0, folder.prefix)
            job.record.variables = folder.variables
            require_packaging(job, folder)
            steps.after("configure", folder)
            if component.depth == "configure":  # this only counts the sources
                build(job, folder, goals.chosen(job, folder))
            else:
                built[folder] = _build_component(job, folder, steps)
            if component.is_main and job.only_sources is not None:
                return
            if shard_build.fills_cache(job, folder):
                return  # the job that links also runs the tests, and builds the rest of a chain
        if to_test := {f: wanted for f, wanted in built.items() if f.component.depth == "test"}:
            with job.stage("test"):
                run_tests(job, to_test)
            for folder in to_test:
                steps.after("test", folder)


def _build_component(job: Job, folder: BuildFolder, steps: OwnSteps) -> goals.Goals:
    name = folder.component.recipe.name
    with job.stage("build", name), step_in.naming_failed_targets(job, folder):
        wanted = goals.chosen(job, folder)
        objects = build(job, folder, wanted)
    steps.after("build", folder)
    if objects is None:
        return wanted
    with job.stage("verify", name):
        verify(job, folder, objects, is_whole=wanted.is_whole)
    steps.after("verify", folder)
    if folder.destdir:
        with job.stage("package"):
            package(job, folder)
        steps.after("package", folder)
    return wanted
