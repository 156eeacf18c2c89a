"""What a check is, and what it is given."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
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
CONFIGURE_FACTOR = 15
"""One configure may take this many times the deadline, since Composable Kernel's takes minutes."""


@dataclass(frozen=True)
class Request:
    """The build that the user has in mind."""

    project: str | None = None
    """`miopen`, `ck`, or `cmake` for any other HIP project. None: detect it, or assume both."""
    source: Path | None = None
    build_dir: Path | None = None
    gpu_targets: Reading = field(default_factory=Reading)
    """Includes any typing mistakes, which the check `targets.list` reports."""
    cxx: str | None = None
    defines: Mapping[str, str] = field(default_factory=dict)
    require_gpu: bool = False
    only: tuple[str, ...] = ()
    """Prefixes of the check ids to run. Empty: all."""
    deadline: float = 60
    """Seconds that one check may take."""
    configure: bool = True
    """Whether the tree's CMake files may be run."""
    network: bool = False
    """Whether the tree's CMake files may download anything."""
    presets: Collection[str] = ()
    """Names among the `defines` that an environment or a recipe chose, and not the user."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Environment variables that the build adds for its configure step."""

    def __post_init__(self) -> None:
        if self.project not in (None, *PROJECTS):
            raise unknown("project", str(self.project), PROJECTS)

    @property
    def typed_options(self) -> dict[str, str]:
        """The user's own -D options, by their names without a `:TYPE`."""
        own = (item for item in self.defines.items() if item[0] not in self.presets)
        return {name.partition(":")[0]: value for name, value in own}

    def with_defines(self, defines: Mapping[str, str]) -> Request:
        cxx = defines.get("CMAKE_CXX_COMPILER", self.cxx)
        return replace(self, cxx=cxx, defines={**self.defines, **defines})


class Context:
    """One run of the doctor: the machine, the request, and the results of `once` functions."""

    def __init__(self, runner: Runner, request: Request) -> None:
        self.runner = runner
        self.request = request
        self.earlier_findings: Sequence[Finding] = ()
        """For a check that `configures`: what all the other checks have found."""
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
    """Cache the function's result for this run. Concurrent callers wait for the first call."""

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

    @classmethod
    def of(cls, findings: Iterable[Finding], all_well: str, **facts: Any) -> Outcome:
        """`all_well` is the reason if there is no finding."""
        listed = list(findings)
        return cls("" if listed else all_well, listed, facts)


@dataclass(frozen=True)
class Check:
    id: str
    """Starts with the family of the causes that it finds."""
    run: Callable[[Context], Outcome | Finding]
    """It may return a single finding instead of an outcome."""
    after: tuple[str, ...] = ()
    """Checks that must not have found an error, since this one would only repeat it."""
    runs_programs: bool = True
    """False for a check that only reads files, and so works on a saved machine."""
    configures: bool = False
    """True for a check that configures the tree. It runs last, with the others' fixes applied."""
    head_start: Callable[[Context], object] | None = None
    """Slow work of this check, as a `once` function. It begins before the prerequisites end."""
