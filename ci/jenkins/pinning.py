"""Making every agent build the planned commit, although each one makes its own checkout."""

import json
from collections.abc import Iterable
from pathlib import Path

from ci.matrix.values import Source
from ci.source.history import Repository
from envs.runners import git
from envs.support.datafile import read_json
from envs.support.errors import InfrastructureError

_PINS = "commits.json"


def record(sources: Iterable[Source], plan_folder: Path) -> None:
    """Save the commit of each checkout in the workspace, and that of a source given as a URL."""
    sources = list(sources)
    folders = [Path.cwd(), *(source.folder for source in sources if source.folder)]
    checkouts: dict[str, object] = {}
    for top in filter(None, dict.fromkeys(map(_checkout_in_workspace, folders))):
        repository, bundle = Repository(top), f"{len(checkouts)}.bundle"
        commit, *parents = repository.read("rev-list", "--parents", "-1", "HEAD").split()
        checkouts[str(top.relative_to(Path.cwd()))] = [commit, parents, bundle]
        # Jenkins merges a pull request on the agent, so other agents cannot fetch that commit.
        if len(parents) > 1:
            others = (f"^{parent}" for parent in parents)
            repository.read("bundle", "create", str(plan_folder / bundle), "HEAD", *others)
    pins = {"checkouts": checkouts, "ref": _commit_to_clone(sources[0])}
    (plan_folder / _PINS).write_text(json.dumps(pins), encoding="utf-8")


def restore(plan_folder: Path) -> None:
    """Move each checkout to its planned commit, if its branch has moved since the plan."""
    for name, (commit, parents, bundle) in read_json(plan_folder / _PINS)["checkouts"].items():
        repository = Repository(Path.cwd() / name)
        if repository.commit("HEAD") == commit:
            continue
        print(f"checking out {commit[:12]}, the commit that was planned")
        if (plan_folder / bundle).exists():
            _fetch(repository, parents)
            repository.read("bundle", "unbundle", str(plan_folder / bundle))
        _fetch(repository, [commit])
        repository.read("checkout", "--quiet", "--detach", commit)
        repository.read("submodule", "--quiet", "update", "--recursive")


def ref_flags(plan_folder: Path) -> list[str]:
    ref = read_json(plan_folder / _PINS)["ref"]
    return [f"--ref={ref}"] if ref else []


def _checkout_in_workspace(folder: Path) -> Path | None:
    """None for a checkout outside the workspace, which the step must not change."""
    top = Repository(folder).ask("rev-parse", "--show-toplevel")
    is_ours = top and Path(top).is_relative_to(Path.cwd()) and Repository(folder).commit("HEAD")
    return Path(top) if top and is_ours else None


def _commit_to_clone(source: Source) -> str | None:
    """None if the ref is already a commit id. Also None for a wrong ref, which the cells report."""
    if not source.location or not source.needs_clone:
        return None
    ref = source.ref or "HEAD"
    listed = git.run(Path.cwd(), "ls-remote", "--", str(source.location), ref, f"{ref}^{{}}")
    commits = {name: commit for commit, name in map(str.split, listed.stdout.splitlines())}
    names = (f"{ref}^{{}}", ref, f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}")
    return next((commits[name] for name in names if name in commits), None)


def _fetch(repository: Repository, commits: Iterable[str]) -> None:
    for commit in (commit for commit in commits if not repository.commit(commit)):
        remote = next(iter(repository.read("remote").split()), "origin")
        done = repository.fetch(*(["--depth=1"] if repository.is_shallow else []), remote, commit)
        if not done.ok:
            raise InfrastructureError(f"cannot fetch the planned commit: {git.complaint(done)}")
