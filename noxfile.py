"""`nox -l` lists the build matrix, and the sessions that check this project itself."""

import sys
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).parent))

from ci.sessions import register_matrix, run_matrix
from envs.catalog.definition import DEFAULT_ENVIRONMENT

nox.options.reuse_venv = "yes"
register_matrix()


@nox.session(python=False)
def quickstart(session: nox.Session) -> None:
    """Build the embedded environment, run the doctor in it, and build the canary."""
    targets = ("--gpu-targets", "gfx90a,gfx1100")
    canary = ("--source", str(Path(__file__).parent / "ci" / "projects" / "canary"))
    session.run(sys.executable, "-m", "doctor", "--env", DEFAULT_ENVIRONMENT, *canary, *targets)
    run_matrix(session, ["--project", "canary", *targets, *session.posargs])


@nox.session(python=False, default=False)
def doctor(session: nox.Session) -> None:
    """Run rocm-doctor. Its arguments follow --."""
    session.run(sys.executable, "-m", "doctor", *session.posargs)


@nox.session(default=False)
def lint(session: nox.Session) -> None:
    """Run ruff on all code, then strict mypy and the import rules on the source."""
    session.install("--quiet", "--editable", ".[lint]")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports", "--no-cache")


@nox.session(default=False)
def tests(session: nox.Session) -> None:
    """Run the tests that need only the embedded environment."""
    _prepare(session, "tests")
    session.run("pytest", "-n", "auto", "--maxprocesses=8", "-m", "not slow", *session.posargs)


@nox.session(default=False)
def slow(session: nox.Session) -> None:
    """Run the tests that need other distros, old compilers, container engines or Slurm."""
    _prepare(session, "slow")
    session.run("pytest", "-m", "slow", *session.posargs)


@nox.session(default=False)
def floors(session: nox.Session) -> None:
    """Run the quick tests with the oldest version of each dependency that we declare."""
    declared = nox.project.load_toml("pyproject.toml")["project"]["dependencies"]
    oldest = (requirement.replace(">=", "==", 1) for requirement in declared)
    # In one go with the test tools, or one of those could upgrade a dependency unnoticed.
    session.install("--quiet", "--editable", ".[test]", *oldest)
    tests(session)


@nox.session(default=False)
def gauntlet(session: nox.Session) -> None:
    """Break real environments, and see whether the doctor foresees and cures each fault."""
    _prepare(session, "tests")
    session.run("python", "-m", "gauntlet", *session.posargs)


@nox.session(default=False)
def bench(session: nox.Session) -> None:
    """Measure every speed and memory figure."""
    _prepare(session, "bench")
    session.run("python", "-m", "bench", *session.posargs)


def _prepare(session: nox.Session, suite: str) -> None:
    session.install("--quiet", "--editable", ".[test,bench]" if suite == "bench" else ".[test]")
    session.run("python", "-m", "tests.support.prepare", suite)
