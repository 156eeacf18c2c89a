"""Which project a directory holds, and where its repository starts."""

import re
from dataclasses import dataclass
from pathlib import Path

from doctor.checkout.files import LISTS, read_text, without_comments
from doctor.checkout.knowledge import PROJECT_NAMES, project_facts
from envs.support.errors import UsageError, unknown


@dataclass(frozen=True)
class Location:
    project: str
    """`miopen`, `ck` or `cmake`."""
    root: Path
    """The directory with the project's CMakeLists.txt."""
    top: Path
    """The top of the repository. It equals `root` for a stand-alone project."""
    monorepo: bool


def locate(source: Path, project: str | None = None) -> Location:
    """Find `project` in a checkout. In the monorepo, the default project is MIOpen."""
    if project not in (None, "cmake", *PROJECT_NAMES):
        raise unknown("project", str(project), ("cmake", *PROJECT_NAMES))
    try:
        return _locate(_existing_folder(source), project)
    except (OSError, RuntimeError, ValueError) as error:
        raise UsageError(f"{source}: {getattr(error, 'strerror', None) or error}") from None


def _existing_folder(source: Path) -> Path:
    folder = source.expanduser().resolve()
    if folder.name == LISTS:
        folder = folder.parent
    if not folder.is_dir():
        raise UsageError(f"{source}: {'not a folder' if folder.exists() else 'no such folder'}")
    return folder


def _locate(folder: Path, project: str | None) -> Location:
    named = _identify(folder)
    has_usual_path = named is not None and folder.match(project_facts(named).monorepo_folder)
    in_monorepo = has_usual_path and not (folder / ".git").exists()
    top = folder.parents[1] if in_monorepo else folder
    members = {name: top / project_facts(name).monorepo_folder for name in PROJECT_NAMES}
    members = {name: root for name, root in members.items() if (root / LISTS).is_file()}
    wanted = project or named or next(iter(members), "cmake")
    if wanted != "cmake" and wanted != named:
        if wanted in members:
            return Location(wanted, members[wanted], top, monorepo=True)
        if named or members:
            raise UsageError(_not_here(folder, wanted, named))
    if not (folder / LISTS).is_file():
        is_build = (folder / "CMakeCache.txt").exists()
        hint = " It is a build directory: give it as --build-dir." if is_build else ""
        raise UsageError(f"{folder}: no {LISTS}, so this is not the top of a checkout.{hint}")
    (folder / LISTS).open("rb").close()  # raises if it cannot be read
    if in_monorepo:
        return Location(wanted, folder, top, monorepo=True)
    return Location(wanted, folder, folder if named else _repository_top(folder), monorepo=False)


def _identify(folder: Path) -> str | None:
    text = without_comments(read_text(folder / LISTS))
    found = re.search(r'(?im)^[ \t]*project[ \t]*\(\s*"?([\w-]+)', text)
    by_cmake_name = {project_facts(name).cmake_name.lower(): name for name in PROJECT_NAMES}
    return by_cmake_name.get(found[1].lower()) if found else None


def _not_here(folder: Path, wanted: str, named: str | None) -> str:
    facts = project_facts(wanted)
    if named:
        return f"{folder} holds {project_facts(named).title}, not {facts.title}."
    return (
        f"{folder} has no {facts.monorepo_folder}. In a sparse checkout, add it with: "
        f"git sparse-checkout add {facts.monorepo_folder}"
    )


def _repository_top(folder: Path) -> Path:
    """A project in a subdirectory may include files from anywhere in its repository."""
    for candidate in (folder, *folder.parents[:4]):
        if (candidate / ".git").exists() and candidate not in (Path.home(), Path("/")):
            return candidate
    return folder
