"""The machine that the product itself runs on."""

import glob
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from envs.runners.base import READ_LIMIT, Runner, Variables, with_variables
from envs.support.process import Launch


class HostRunner(Runner):
    label = "this machine"
    is_host = True

    def __init__(self, variables: Variables | None = None) -> None:
        super().__init__()
        self.environ = with_variables(os.environ, variables or {})
        self.is_root = os.geteuid() == 0

    def launch(self, argv: Sequence[str], variables: Variables, cwd: str | None) -> Launch:
        return Launch(argv, with_variables(self.environ, variables), cwd)

    def online(self, folder: Path) -> Runner:
        return HostRunner()

    def read_bytes(self, path: str, limit: int = READ_LIMIT) -> bytes:
        with open(path, "rb") as file:
            return file.read(limit)

    def glob(self, *patterns: str) -> list[str]:
        matches = (path for pattern in patterns for path in sorted(glob.glob(pattern)))
        return [path for path in matches if os.path.exists(path)]

    def exists(self, path: str) -> bool:
        return os.path.exists(path)

    def is_dir(self, path: str) -> bool:
        return os.path.isdir(path)

    def can_read_and_write(self, path: str) -> bool:
        return os.access(path, os.R_OK | os.W_OK)

    def realpath(self, path: str) -> str:
        return os.path.realpath(path)

    def which(self, program: str) -> str | None:
        return shutil.which(program, path=self.environ.get("PATH"))
