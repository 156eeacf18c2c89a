"""Shallow, sparse clones in the cache, updated in place so that builds stay incremental."""

import re
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from ci.cache import store
from ci.source.history import changed_files
from envs.runners import git
from envs.support import locks
from envs.support.errors import InfrastructureError, UsageError
from envs.support.process import Completed
from envs.support.redaction import safe

_NO_SUCH_REPOSITORY = re.compile(r"not appear to be a git repository|repository .*not found", re.I)
_STALE_MARK = ".git/rocm-ci-stale"
_VARIABLES = {
    "GIT_LFS_SKIP_SMUDGE": "1",  # gigabytes of precompiled kernels, which no build needs
    "GIT_HTTP_LOW_SPEED_LIMIT": "1000",
    "GIT_HTTP_LOW_SPEED_TIME": "120",
}


class Clone:
    """`ref` of `url`. Only `folders` are checked out, provided that the first of them exists.

    With a `base`, `ref` is an untrusted change, which must not choose what else is fetched.
    """

    def __init__(
        self, url: str, ref: str | None, folders: Sequence[str], base: str | None = None
    ) -> None:
        if ref and re.search(r"^[-+^]|[\s:*?\[\\]", ref):
            raise UsageError(f"{url} has no branch, tag or commit {ref!r}: it is not a valid name")
        self.url, self.ref, self.folders, self._base = url, ref or "HEAD", folders, base
        name = re.sub(r"[^\w-]", "", url.rstrip("/").rpartition("/")[2].removesuffix(".git"))[:40]
        without_login = re.sub(r"://[^/@]*@", "://", url)
        self.path = store.area("sources") / f"{name}-{store.digest(without_login, ref, folders)}"
        self._stamp = self.path / ".git" / "rocm-ci-commit"

    def open(self, held: ExitStack, say: Callable[[str], None]) -> Path:
        """Bring it up to date, and keep other runs from changing it while `held` is open."""
        with locks.locked(Path(f"{self.path}.update"), lambda: time.sleep(0.1)):
            in_use = held.enter_context(locks.Lock(Path(f"{self.path}.use")))
            have = store.load(self._stamp)
            wanted = have if have == self.ref else self._fetch(have, say)
            if wanted != have:
                if not in_use.try_acquire():
                    say(f"waiting for another run that builds an older commit of {self.url}")
                    in_use.acquire()
                self._check_out(wanted)
            in_use.acquire(shared=True)
        say(f"source: {self.url} at {wanted[:12]}")
        return self.path

    def _fetch(self, have: str | None, say: Callable[[str], None]) -> str:
        say(f"fetching {self.ref} of {self.url}")
        if not have:
            shutil.rmtree(self.path, ignore_errors=True)
            self.path.mkdir()
            self._require("init", "--quiet")
        for stale_lock in self.path.glob(".git/*.lock"):  # left by a run that was killed
            stale_lock.unlink()
        self._set_url()
        done = self._git("fetch", "--depth=1", "--filter=blob:none", "--", "origin", self.ref)
        if done.ok:
            (self.path / _STALE_MARK).unlink(missing_ok=True)
            return self._require("rev-parse", "FETCH_HEAD^{commit}").strip()
        if git.lacks_ref(done):
            raise UsageError(f"{self.url} has no branch, tag or full commit id {self.ref!r}")
        if have:
            warning = f"Cannot reach {self.url}, so the copy fetched earlier is built: {have[:12]}."
            say(warning)
            store.save(self.path / _STALE_MARK, safe(warning))
            return have
        kind = UsageError if _NO_SUCH_REPOSITORY.search(done.stderr) else InfrastructureError
        raise kind(f"cannot fetch {self.url}: {git.complaint(done)}")

    def _set_url(self) -> None:
        """Cells can read the clone. The URL may hold a password, so it is stored outside."""
        private = Path(f"{self.path}.remote")
        private.touch(0o600)
        self._require("config", f"--file={private}", "remote.origin.url", self.url)
        self._git("config", "--unset-all", "remote.origin.url")
        self._require("config", "include.path", str(private))

    def _check_out(self, commit: str) -> None:
        self._stamp.unlink(missing_ok=True)
        if self.folders and self._require("ls-tree", commit, "--", self.folders[0]):
            self._require("sparse-checkout", "init", "--cone")
            self._require("sparse-checkout", "set", *self.folders)
        self._require("checkout", "--quiet", "--force", "--detach", commit)
        if not self.folders and (modules := self.path / ".gitmodules").exists():
            if self._base and modules in changed_files(self.path, self._base):
                raise UsageError("the change edits .gitmodules, so it needs --trust-config")
            self._require("submodule", "update", "--init", "--recursive", "--depth=1")
        store.save(self._stamp, commit)

    def _git(self, *words: str) -> Completed:
        return git.run(self.path, *words, timeout=None, **_VARIABLES)

    def _require(self, *words: str) -> str:
        done = self._git(*words)
        if not done.ok:
            raise InfrastructureError(f"git {words[0]} of {self.url}: {git.complaint(done)}")
        return done.stdout


def staleness(folder: Path) -> list[str]:
    """A warning, if this is a clone of ours that could not be brought up to date."""
    return [str(warning)] if (warning := store.load(folder / _STALE_MARK)) else []
