"""What a check is, and what it is given."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

from doctor.core.model import Finding
from doctor.targets.typed import Reading
from envs.runners.base import Runner
from envs.support.errors import unknown

T = TypeVar("T")
PROJECTS = ("miopen", "ck", "cmake")


@dataclass(frozen=True)
class Request:
    """The build that the user has in mind."""

    project: str | None = None
    """`miopen`, `ck`, or `cmake` for any other HIP project. None: the source decides, or both."""
    source: Path | None = None
    build_dir: Path | None = None
    gpu_targets: Reading = field(default_factory=Reading)
    """With the mistakes in what was typed, which the targets check reports."""
    cxx: str | None = None
    defines: Mapping[str, str] = field(default_factory=dict)
    require_gpu: bool = False
    only: tuple[str, ...] = ()
    """Prefixes of the check ids to run. Empty: all."""
    deadline: float = 60
    """Seconds that one check may take."""

    def __post_init__(self) -> None:
        if self.project not in (None, *PROJECTS):
            raise unknown("project", str(self.project), PROJECTS)

    def with_defines(self, defines: Mapping[str, str]) -> Request:
        cxx = defines.get("CMAKE_CXX_COMPILER", self.cxx)
        return replace(self, cxx=cxx, defines={**self.defines, **defines})


class Context:
    """One run of the doctor: where it looks, what it was asked, and what it has learnt."""

    def __init__(self, runner: Runner, request: Request) -> None:
        self.runner = runner
        self.request = request
        self._learnt: dict[object, Any] = {}
        self._locks: dict[object, threading.Lock] = {}

    def learn(self, find_out: Callable[[Context], T]) -> T:
        with self._locks.setdefault(find_out, threading.Lock()):
            if find_out not in self._learnt:
                try:
                    self._learnt[find_out] = find_out(self)
                except Exception as error:  # kept, so that a probe that hangs does so only once
                    self._learnt[find_out] = error
        if isinstance(learnt := self._learnt[find_out], Exception):
            raise learnt
        return cast(T, learnt)


def once(find_out: Callable[[Context], T]) -> Callable[[Context], T]:
    """Work a fact out once per run, however many checks ask for it at the same time."""

    @wraps(find_out)
    def remembered(context: Context) -> T:
        return context.learn(find_out)

    return remembered


class Skip(Exception):
    """Raised by a check that does not apply or cannot know. The message is the reason."""


@dataclass(frozen=True)
class Outcome:
    reason: str = ""
    """What was seen, in a few words. It defaults to the first finding's summary."""
    findings: Sequence[Finding] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)
    """Merged into the report's `facts`."""


@dataclass(frozen=True)
class Check:
    id: str
    """Starts with the family of the causes that it finds."""
    run: Callable[[Context], Outcome]
    after: tuple[str, ...] = ()
    """Checks that must not have found an error, since this one would only repeat it."""
    runs_programs: bool = True
    """False for a check that only reads files, and so works on a saved machine."""
