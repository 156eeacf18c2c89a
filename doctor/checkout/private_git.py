"""A small git repository beside a copy of a checkout, from which the build learns its commit.

It borrows the checkout's objects. The checkout's own `.git` cannot be used: `git describe --dirty`
rewrites the index, and some projects install hooks while they configure.
"""

import shutil
import tempfile
from pathlib import Path

from envs.runners import git
from envs.runners.host_programs import find_program
from envs.support.paths import erase

# Records the edits, and then has git trust the index. Otherwise `git describe --dirty` would read
# every file of the copy, and each would count as an input of the configure step.
_FREEZE_INDEX = (
    "!git ls-files -z --modified | git update-index -z --info-only --remove --stdin; "
    "git ls-files -z | git update-index -z --no-split-index --assume-unchanged --stdin"
)
_SHA256 = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"


def git_directory(checkout: Path) -> Path:
    """In a worktree or a submodule, `.git` is a file that names the real git directory."""
    entry = checkout / ".git"
    if not entry.is_file():
        return entry
    return (checkout / entry.read_text(errors="replace").partition(":")[2].strip()).resolve()


def head_commit(checkout: Path) -> str | None:
    if not (checkout / ".git").exists():
        return None
    return _git(checkout, "rev-parse", "--verify", "--quiet", "HEAD").strip() or None


def make_repository(checkout: Path, commit: str | None, copy: Path) -> None:
    """git must find it from `copy` and from a build directory beside it, where CK runs git."""
    path = copy.with_name("git")
    erase(path)
    for directory in (copy, copy.parent):
        erase(directory / ".git")
        if commit:
            (directory / ".git").write_text(f"gitdir: {path}\n", errors="surrogateescape")
    if commit:
        # git runs on the host, so a build must not be able to edit its config while it runs.
        with tempfile.TemporaryDirectory() as private:
            _fill(Path(private), checkout, commit)
            shutil.copytree(private, path)


def _fill(path: Path, checkout: Path, commit: str) -> None:
    for name in ("refs", "hooks", "objects/info"):
        (path / name).mkdir(parents=True)
    objects, index, shallow = _paths(checkout, "objects", "index", "shallow")
    files = {
        "HEAD": f"{commit}\n",
        "config": _SHA256 if len(commit) == 64 else "",
        "packed-refs": _git(checkout, "show-ref", "--tags"),
        "objects/info/alternates": f"{objects.resolve()}\n",
    }
    for name, text in files.items():
        (path / name).write_text(text, errors="surrogateescape")
    for original in filter(Path.exists, (index, shallow, *index.parent.glob("sharedindex.*"))):
        shutil.copy2(original, path)
    freeze = ("-c", f"alias.freeze-index={_FREEZE_INDEX}", "freeze-index")
    # Not with the checkout's settings, whose filters may be scripts that a change has edited.
    _git(checkout, *freeze, GIT_DIR=str(path), GIT_WORK_TREE=str(checkout))


def _paths(checkout: Path, *names: str) -> list[Path]:
    words = (word for name in names for word in ("--git-path", name))
    return [checkout / line for line in _git(checkout, "rev-parse", *words).splitlines()]


def _git(checkout: Path, *words: str, **variables: str) -> str:
    """Empty if git is missing or fails."""
    done = git.run(checkout, *words, timeout=None, **variables) if find_program("git") else None
    return done.stdout if done and done.ok else ""
