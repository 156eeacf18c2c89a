"""How Groovy and Python talk: a request in environment variables, and an answer in a file."""

import json
import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from envs.support.redaction import safe
from envs.support.table import Table

COMMON_PARAMETERS = ("tool", "python", "label", "name", "credentialsId", "defines", "args")
_LONGEST_DESCRIPTION = 240
# Jenkins can be set to render a build's description as HTML, so these become similar characters.
_WITHOUT_MARKUP = str.maketrans({"<": "\u2039", ">": "\u203a", "&": "\uff06"})


@dataclass(frozen=True)
class Request:
    options: Table
    """The step's parameters, as the Jenkinsfile gave them."""
    details: Table
    """What the library adds for this action, such as the cell to build."""
    folder: Path
    """The step's own folder on this agent, outside the checkout."""

    @classmethod
    def from_environment(cls) -> "Request":
        details = Table(json.loads(os.environ["ROCM_STEP_REQUEST"]), "the step's request")
        options = Table(details.get("options", dict, {}), details.require("step", str))
        return cls(options, details, Path(os.environ["ROCM_STEP_FOLDER"]))

    @property
    def name(self) -> str:
        """The folder of this call among the build's artifacts."""
        return self.details.require("name", str)

    def flags(self, names: Mapping[str, str]) -> list[str]:
        """The parameters as flags. A list is joined by commas; an empty value counts as absent."""
        lists = {flag: ",".join(self.options.strings(name)) for name, flag in names.items()}
        defines = self.options.mapping("defines")
        return [
            *(f"{flag}={value}" for flag, value in lists.items() if value.strip()),
            *(f"-D{name}={value}" for name, value in defines.items()),
            *self.options.strings("args"),
        ]

    def empty_folder(self, name: str) -> Path:
        """Workspaces are reused, so an earlier build may have left its files here."""
        shutil.rmtree(self.folder / name, ignore_errors=True)
        (self.folder / name).mkdir(parents=True)
        return self.folder / name

    def answer(self, rows: Iterable[Iterable[str]]) -> None:
        lines = ("\t".join(" ".join(value.split()) for value in row) + "\n" for row in rows)
        (self.folder / "answer.tsv").write_text("".join(lines), encoding="utf-8")

    def conclude(self, result: str, cause: str) -> None:
        """Answer with the build's result and the line for its description."""
        line = " ".join(safe(cause).translate(_WITHOUT_MARKUP).split())
        if len(line) > _LONGEST_DESCRIPTION:
            line = line[: _LONGEST_DESCRIPTION - 3] + "..."
        self.answer([(result, line)])
