"""The merge base of a checkout, and what has changed since.

Nothing here touches the user's work tree, index, branches or remote-tracking refs. A base that
the clone lacks is fetched to `refs/rocm-ci/`, and a shallow clone is deepened until it is reached.
"""

import os
import re
import shutil
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ci.cache import store
from envs.runners import git
from envs.support.errors import InfrastructureError, UsageError
from envs.support.process import Completed

_FETCH_SECONDS = 1800
_FIRST_DEPTH = 50
_DEEPENINGS = ("--deepen=100", "--deepen=1000", "--deepen=10000", "--unshallow")


class NoSuchBase(UsageError):
    """The folder is not in a git repository, or the repository does not know the ref."""


@dataclass(frozen=True)
class Repository:
    top: Path

    def run(self, *words: str, **variables: str) -> Completed:
        return git.run(self.top, *words, timeout=_FETCH_SECONDS, **variables)

    def ask(self, *words: str) -> str | None:
        """git's answer, or None if it fails. `read` raises instead."""
        done = self.run(*words)
        return done.stdout.removesuffix("\n") if done.ok else None

    def read(self, *words: str, **variables: str) -> str:
        done = self.run(*words, **variables)
        if not done.ok:
            raise InfrastructureError(f"git failed in {self.top}: {git.complaint(done)}")
        return done.stdout

    def commit(self, ref: str) -> str | None:
        return self.ask("rev-parse", "--quiet", "--verify", f"{ref}^{{commit}}")

    def fetch(self, *words: str) -> Completed:
        tidy = ("--quiet", "--no-tags", "--no-recurse-submodules")
        return self.run("-c", "gc.auto=0", "fetch", *tidy, *words)

    @property
    def is_shallow(self) -> bool:
        return self.ask("rev-parse", "--is-shallow-repository") == "true"


@dataclass(frozen=True)
class _Target:
    """The base's remote, and its name there."""

    remote: str
    name: str

    @property
    def kept_as(self) -> str:
        return f"refs/rocm-ci/{store.digest(self.remote, self.name)}"


def repository_of(source: Path, needed_by: str = "--base") -> Repository:
    done = Repository(source).run("rev-parse", "--show-toplevel")
    if not done.ok:
        reason = git.complaint(done)
        raise NoSuchBase(f"{needed_by} needs a git checkout, but for {source}: {reason}")
    return Repository(Path(done.stdout.removesuffix("\n")))


def is_ci_job() -> bool:
    return os.environ.get("CI", "").lower() not in ("", "0", "false") or "JENKINS_URL" in os.environ


def merge_base(repository: Repository, ref: str) -> str:
    """The commit at which HEAD left `ref`."""
    return find_base(repository, ref)[0]


@cache
def find_base(repository: Repository, ref: str) -> tuple[str, tuple[str, ...]]:
    """The merge base, and warnings if it may be out of date."""
    if not ref or ref.startswith("-"):
        raise UsageError(f"--base {ref!r} is not a branch, tag or commit")
    target = _target(repository, ref)
    known = repository.commit(ref) or (target and repository.commit(f"{target.remote}/{ref}"))
    tip = known or _fetch_tip(repository, ref, target)
    warnings: tuple[str, ...] = ()
    if known and is_ci_job() and _is_branch(repository, ref):
        try:  # a reused workspace still has the branch as an earlier job fetched it
            tip = _fetch_tip(repository, ref, target)
        except NoSuchBase:
            pass  # the branch exists only here
        except InfrastructureError as error:
            warnings = (f"The base may be out of date, so the verdict may be wrong: {error}",)
    deepenings = iter(_DEEPENINGS)
    while not (base := repository.ask("merge-base", "HEAD", tip)):
        if not (target and repository.is_shallow and (option := next(deepenings, None))):
            raise UsageError(f"--base {ref!r} shares no history with HEAD in {repository.top}")
        _deepen(repository, target, tip, option)
    return base, warnings


def _is_branch(repository: Repository, ref: str) -> bool:
    names = (
        f"{folder}{ref}" for folder in ("refs/heads/", "refs/remotes/", "refs/remotes/origin/")
    )
    is_listed = (repository.run("show-ref", "--verify", name).ok for name in (*names, ref))
    return ref != "HEAD" and any(is_listed)


def _target(repository: Repository, ref: str) -> _Target | None:
    remotes = repository.read("remote").split()
    name = ref.removeprefix("refs/remotes/")
    for remote in remotes:
        if name.startswith(f"{remote}/"):
            return _Target(remote, name.removeprefix(f"{remote}/"))
    return _Target("origin" if "origin" in remotes else remotes[0], ref) if remotes else None


def _fetch_tip(repository: Repository, ref: str, target: _Target | None) -> str:
    """Fetched on every run. With an old tip, other people's commits would count as the change."""
    if target is None:
        raise NoSuchBase(f"--base {ref!r} is no branch, tag or commit of {repository.top}")
    if "~" in ref or "^" in ref:
        return _reach_ancestor(repository, ref, target)
    # A smaller depth than the clone already has would shorten its history.
    present = int(repository.ask("rev-list", "--count", "HEAD") or 0)
    depth = [f"--depth={present + _FIRST_DEPTH}"] if repository.is_shallow else []
    done = repository.fetch(*depth, "--refmap=", target.remote, f"+{target.name}:{target.kept_as}")
    if done.ok and (tip := repository.commit(target.kept_as)):
        return tip
    if git.lacks_ref(done):
        raise NoSuchBase(f"--base {ref!r} is neither in {repository.top} nor at {target.remote}")
    raise InfrastructureError(f"cannot fetch the base {ref!r}: {git.complaint(done)}")


def _reach_ancestor(repository: Repository, ref: str, target: _Target) -> str:
    """Find a ref such as HEAD~1, which may lie beyond the end of a shallow clone."""
    for option in _DEEPENINGS:
        if repository.is_shallow:
            _deepen(repository, target, "HEAD", option)
        if tip := repository.commit(ref):
            return tip
    raise NoSuchBase(f"--base {ref!r} is no commit of {repository.top}")


def _deepen(repository: Repository, target: _Target, tip: str, option: str) -> None:
    """Fetch from the clone's oldest commits. The remote may not know HEAD, if CI merged it here."""
    roots = repository.read("rev-list", "--max-parents=0", "HEAD", tip).split()
    done = repository.fetch(option, target.remote, *roots)
    if not done.ok:  # an old server accepts only the names of refs, not commit ids
        done = repository.fetch(option, target.remote)
    if not done.ok:
        raise InfrastructureError(f"cannot deepen {repository.top}: {git.complaint(done)}")


def changed_files(source: Path, base: str) -> tuple[Path, ...]:
    """Files of the work tree that differ from the merge base with `base`, deleted ones included."""
    repository = repository_of(source)
    return differences(repository, merge_base(repository, base))


def differences(repository: Repository, commit: str) -> tuple[Path, ...]:
    """Files that differ between `commit` and the work tree, whether git tracks them or not."""
    index = repository.top / repository.read("rev-parse", "--git-path", "index").removesuffix("\n")
    with tempfile.TemporaryDirectory(dir=store.area("bases")) as folder:
        # `git diff` brings the index up to date as it goes, so it is given a copy.
        copy = str(shutil.copy2(index, folder)) if index.exists() else f"{folder}/index"
        # A change could hide a submodule's new commit with `ignore` in .gitmodules.
        diff = ("diff", "--name-only", "--no-renames", "--ignore-submodules=dirty", "-z", commit)
        edited = repository.read(*_without_filters(repository), *diff, "--", GIT_INDEX_FILE=copy)
    added = repository.read("ls-files", "--others", "--exclude-standard", "-z")
    return tuple(sorted({repository.top / name for name in (edited + added).split("\0") if name}))


def _without_filters(repository: Repository) -> list[str]:
    """A filter can be a script in the work tree, and a change chooses the files that it runs on."""
    keys = repository.ask("config", "--name-only", "--get-regexp", r"^filter\.") or ""
    names = set(re.findall(r"^filter\.(.+)\.\w+$", keys, re.MULTILINE)) - {"lfs"}
    settings = ("clean=", "process=", "required=false")
    return [word for name in names for s in settings for word in ("-c", f"filter.{name}.{s}")]
