"""What each source cost to compile in earlier runs."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ci.cache import store
from envs.support import locks


@dataclass(frozen=True)
class Cost:
    seconds: float
    """CPU time of the compiler."""
    peak_bytes: int | None = None
    scan_seconds: float = 0.0
    """CPU time spent on the device side of a shareable source, which every target pays."""
    is_shareable: bool = False
    has_kernel: bool = False


class History:
    """The costs of one cell's sources, by their paths in the checkout or the build folder.

    All checkouts of a known project have one history. `root` tells other projects apart. A syntax
    check costs less than a compile, so it has a history of its own. So has each untrusted change,
    which must not mislead other builds.
    """

    def __init__(
        self,
        project: str,
        root: Path | None,
        env: str,
        target: str,
        variant: str,
        *,
        syntax_only: bool = False,
        change_id: str | None = None,
    ) -> None:
        key = store.digest(project, root if project == "cmake" else None, env, variant, syntax_only)
        key = store.digest(key, change_id)
        self.file = store.area("costs") / f"{key}-{store.digest(target)}.json"
        # Any cell may be the one that compiles a shareable source, so all record it here.
        self._shared = self.file.with_name(f"{key}.json")

    @cached_property
    def costs(self) -> dict[str, Cost]:
        return {**_read(self._shared), **_read(self.file)}

    def files_of_other_targets(self, ending: str) -> list[Path]:
        files = sorted(self.file.parent.glob(f"{self._shared.stem}-*{ending}"))
        return [file for file in files if not file.name.startswith(self.file.stem)]

    def best_known(self) -> dict[str, Cost]:
        """A source that has no cost for this target gets that of another."""
        files = self.files_of_other_targets(".json")
        return {name: cost for file in files for name, cost in _read(file).items()} | self.costs

    def add(self, costs: Mapping[str, Cost], borrowed: Collection[str] = ()) -> None:
        """`borrowed` names the sources whose objects another cell compiled.

        Several runs may add at once. A history that cannot be saved is no reason to fail.
        """
        shareable = {name: cost for name, cost in costs.items() if cost.is_shareable}
        lock = self._shared.with_suffix(".lock")
        with contextlib.suppress(OSError), locks.locked(lock, lambda: time.sleep(0.05)):
            shared, own = {**_read(self._shared), **shareable}, {**_read(self.file), **costs}
            for name in (*shareable, *borrowed):
                own.pop(name, None)
            _write(self._shared, shared)
            _write(self.file, own)
            self.costs = {**shared, **own}


def _write(file: Path, costs: Mapping[str, Cost]) -> None:
    store.save(file, {name: vars(cost) for name, cost in costs.items()})


def _read(file: Path) -> dict[str, Cost]:
    try:
        return {name: Cost(**fields) for name, fields in (store.load(file) or {}).items()}
    except (TypeError, AttributeError):
        return {}
