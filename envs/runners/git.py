"""Running git in one repository, in English and without a prompt."""

import os
from pathlib import Path

from envs.runners.base import with_variables
from envs.runners.host_programs import require_program
from envs.support.process import Children, Completed, Launch
from envs.support.redaction import safe

_QUIET = {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
# If a git hook starts this program, these are set, perhaps for a different repository.
_SET_IN_HOOKS = dict.fromkeys(("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"))
# These settings can name a script in the work tree, which a change may have edited. A change can
# also add a directory that looks like a bare repository, with settings of its own.
_NO_SCRIPTS = (
    *("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor="),
    *("-c", "safe.bareRepository=explicit"),
)
_NO_SUCH_REF = ("couldn't find remote ref", "not our ref", "unadvertised", "invalid refspec")


def run(folder: Path, *words: str, timeout: float | None = None, **variables: str) -> Completed:
    argv = [require_program("git", "git"), "-C", str(folder), *_NO_SCRIPTS, *words]
    environ = with_variables(os.environ, {**_SET_IN_HOOKS, **_QUIET, **variables})
    return Children().run(Launch(argv, environ), timeout=timeout)


def lacks_ref(fetch: Completed) -> bool:
    """Whether the remote answered, and has no such branch, tag or commit."""
    return any(sign in fetch.stderr.lower() for sign in _NO_SUCH_REF)


def complaint(done: Completed) -> str:
    """The one line of git's output that says why it failed."""
    lines = done.stderr.strip().splitlines()
    fatal = [line for line in lines if line.startswith(("fatal:", "error:"))]
    silent = "no answer in time" if done.timed_out else f"exit status {done.returncode}"
    return safe((fatal or lines[-1:] or [silent])[0])
