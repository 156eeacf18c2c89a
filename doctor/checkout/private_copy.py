"""Copying a checkout, so that its CMake code can run without changing it.

Symlinks to the files would not be enough: a program on the host can write through them,
`install()` copies them as links, and `..` in a linked directory leads back to the checkout.
"""

import os
import shutil
import stat
import subprocess
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from doctor.checkout.private_git import git_directory, head_commit, make_repository

DIRECTORY, LINK_TO = "directory", "-> "
UNKNOWN = ""
"""The state of a file whose content has to be compared."""
# A second edit within one tick of the file system's clock would leave the state as it is.
_COARSEST_CLOCK_NS = 2 * 10**9
# These files mark a build directory or a results directory inside the checkout. It is not copied.
_OUTPUT_MARKS = (("CMakeCache.txt",), ("results.json", "report.css"), ("results.json", ".lock"))


@dataclass(frozen=True)
class Original:
    """What to copy. Names are relative to `top`."""

    top: Path
    copied: Collection[Path]
    """Directories to copy. The rest, such as the other projects of a monorepo, are linked."""
    without: Collection[Path] = ()
    replaced: Mapping[str, Path | None] = field(default_factory=dict)
    """Files to take from elsewhere, or (None) to leave out."""

    def copy_to(self, copy: Path) -> None:
        """Make a new copy. `git describe` works in `copy` and in its parent directory."""
        copy.mkdir(parents=True)
        files = []
        for name, state in self.states().items():
            if state == DIRECTORY or state.startswith(LINK_TO) or name in self.replaced:
                self.copy_entry(name, state, copy / name)
            else:
                files.append(name)
        # Python takes several times as long as cp, and longer still while other threads are busy.
        _run(["xargs", "-0r", "cp", "--parents", "-t", str(copy), "--"], self.top, files)
        _run(["chmod", "-R", "u+w", "."], copy)
        make_repository(self.top, head_commit(self.top), copy)

    def copy_entry(self, name: str, state: str, copy: Path) -> None:
        if state == DIRECTORY:
            copy.mkdir()
        elif state.startswith(LINK_TO):
            copy.symlink_to(state.removeprefix(LINK_TO))
        else:
            shutil.copyfile(self.path_of(name), copy)
            copy.chmod(self.mode_of(name))

    def path_of(self, name: str) -> Path:
        return self.replaced.get(name) or self.top / name

    def mode_of(self, name: str) -> int:
        return self.path_of(name).stat().st_mode | stat.S_IWUSR

    def states(self) -> dict[str, str]:
        """For each name, a text that changes when the entry does. Directories come first."""
        states = dict(self._walk(str(self.top)))
        for name, path in self.replaced.items():
            if path:
                states |= {str(parent): DIRECTORY for parent in Path(name).parents[:-1]}
                states[name] = LINK_TO + os.readlink(path) if path.is_symlink() else UNKNOWN
        for name in (name for name, path in self.replaced.items() if not path):
            _leave_out(name, states)
        return dict(sorted(states.items()))

    def _walk(self, directory: str) -> Iterator[tuple[str, str]]:
        settled = time.time_ns() - _COARSEST_CLOCK_NS
        for entry in list(os.scandir(directory)):
            name = entry.path.removeprefix(f"{self.top}/")
            if name == ".git":
                continue
            if target := self._link_target(entry):
                yield name, LINK_TO + target
            elif not os.access(entry.path, os.R_OK):
                continue
            elif entry.is_file():
                status = entry.stat()
                yield name, file_state(status) if status.st_ctime_ns < settled else UNKNOWN
            elif entry.is_dir() and not self._is_output(Path(entry.path)):
                yield name, DIRECTORY
                yield from self._walk(entry.path)

    def _link_target(self, entry: os.DirEntry[str]) -> str | None:
        if entry.name == ".git":  # of a submodule
            return str(git_directory(Path(entry.path).parent))
        if entry.is_symlink():
            real = Path(os.path.realpath(entry.path))
            is_inside = real.is_relative_to(self.top)
            return os.path.relpath(real, os.path.dirname(entry.path)) if is_inside else str(real)
        if entry.is_dir() and not self._is_copied(directory := Path(entry.path)):
            return None if self._is_output(directory) else entry.path
        return None

    def _is_copied(self, directory: Path) -> bool:
        if directory in self._needed:
            return True
        is_python_environment = os.path.exists(directory / "pyvenv.cfg")
        return any(map(directory.is_relative_to, self.copied)) and not is_python_environment

    def _is_output(self, directory: Path) -> bool:
        marks = (all(os.path.exists(f"{directory}/{n}") for n in mark) for mark in _OUTPUT_MARKS)
        return (any(marks) or directory in self.without) and directory not in self._needed

    @cached_property
    def _needed(self) -> set[Path]:
        wanted = (*self.copied, *(self.top / name for name in self.replaced))
        return {*self.copied, *(parent for path in wanted for parent in path.parents)}


def _run(argv: list[str], directory: Path, names: Collection[str] = ()) -> None:
    listed = b"\0".join(map(os.fsencode, names))
    done = subprocess.run(argv, cwd=directory, input=listed, capture_output=True, check=False)
    if done.returncode:
        raise OSError(None, done.stderr.decode(errors="replace").partition("\n")[0])


def file_state(status: os.stat_result) -> str:
    """No program can set the ctime back, so this changes with every write."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def _leave_out(name: str, states: dict[str, str]) -> None:
    """Remove the entry and, as git does, every directory that this leaves empty."""
    while not any(other.startswith(f"{name}/") for other in states) and name in states:
        del states[name]
        name = os.path.dirname(name)
