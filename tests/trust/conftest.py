"""A pull request as a CI job sees it. Its markers are harmless, and stay in the test's folders."""

import contextlib

import pytest

from tests.support.cells import Workshop
from tests.support.commands import rocm_ci
from tests.support.engines import private_engine
from tests.support.history import HEALTHY, Repository


class PullRequest:
    def __init__(self, workshop, folder, base_files, engine_flags=()):
        self.workshop, self.engine_flags = workshop, engine_flags
        self.repository = Repository.create(folder, HEALTHY | base_files)
        self.repository.branch("patch")
        self.folder, self.out = folder, folder.with_name(f"{folder.name}-out")

    def commit(self, files):
        self.repository.commit(files)
        return self

    def command(self, name, *flags, env=None):
        variables = {**self.workshop.variables, **(env or {})}
        return rocm_ci(name, "--source=.", *flags, cwd=self.folder, env=variables)

    def plan(self, *flags):
        return self.command("plan", "--base=main", *flags)

    def run(self, *flags, base=("--base=main", "--fail-on=new"), env=None):
        cell = ("--env=debian-13", "--gpu-targets=gfx90a", "--out", self.out, *self.engine_flags)
        ran = self.command("run", *cell, *base, *flags, env=env)
        assert (self.out / "results.json").exists(), ran.err
        self.workshop.out = self.out
        (ran.cell,) = self.workshop.cells
        return ran

    def reports(self):
        names = ("results.json", "summary.md", "report.html", "junit.xml")
        return [(self.out / name).read_text() for name in names]

    def published(self):
        return "".join(path.read_text() for path in self.out.rglob("*") if path.is_file())


@pytest.fixture
def planned(tmp_path):
    """For tests that build nothing."""
    return lambda base_files: PullRequest(Workshop(tmp_path), tmp_path / "repo", base_files)


@pytest.fixture(scope="module", params=["bubblewrap", "podman"])
def engine(request):
    with contextlib.ExitStack() as held:
        own = {}
        if request.param != "bubblewrap":
            own = held.enter_context(private_engine(request.param)).variables
        yield request.param, own


@pytest.fixture
def opened(engine, tmp_path):
    """Opens pull requests that share one cache, under each engine."""
    name, variables = engine
    workshop = Workshop(tmp_path)
    workshop.variables |= variables

    def open_one(base_files=None, folder="repo"):
        return PullRequest(workshop, tmp_path / folder, base_files or {}, [f"--engine={name}"])

    return open_one
