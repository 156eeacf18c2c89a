"""One budget of cores and memory, shared by the cells that run side by side."""

from __future__ import annotations

import bisect
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass(eq=False)
class _Request:
    cores: int
    memory: int
    seconds: float
    granted: threading.Event = field(default_factory=threading.Event)
    has_overtaken: bool = False


class Budget:
    """Admits each step when a core and its own memory are free, the longest step first.

    A step that fits may overtake a longer one that does not, if it leaves room for that one. So a
    step that needs much memory waits only for the steps that were running when its turn came.
    """

    def __init__(self, cores: int, memory: int) -> None:
        self.cores, self.memory = cores, memory
        self._waiting: list[_Request] = []
        self._running: list[_Request] = []
        self._lock = threading.Lock()

    @contextmanager
    def slot(
        self, memory: int, on_wait: Callable[[], None], seconds: float = math.inf, cores: int = 1
    ) -> Iterator[None]:
        """Wait for room, and hold it. `on_wait` may raise to give up.

        A step that needs more than the whole budget runs alone.
        """
        request = _Request(cores, min(memory, self.memory), seconds)
        try:
            with self._lock:
                bisect.insort(self._waiting, request, key=lambda waiting: -waiting.seconds)
                self._admit()
            while not request.granted.wait(0.5):
                on_wait()
            yield
        finally:
            with self._lock:
                for queue in (self._waiting, self._running):
                    if request in queue:
                        queue.remove(request)
                self._admit()

    def jobs_that_fit(self, job_bytes: int) -> int:
        return max(1, min(self.cores, self.memory // job_bytes))

    def _admit(self) -> None:
        blocked: _Request | None = None
        for request in list(self._waiting):
            free_cores = self.cores - sum(running.cores for running in self._running)
            if not free_cores:
                return
            free_memory = self.memory - sum(running.memory for running in self._running)
            if request.cores > free_cores or request.memory > free_memory:
                blocked = blocked or request
            elif not blocked or self._leaves_room(request, blocked):
                request.has_overtaken = blocked is not None
                self._waiting.remove(request)
                self._running.append(request)
                request.granted.set()

    def _leaves_room(self, request: _Request, blocked: _Request) -> bool:
        together = [request, blocked, *(r for r in self._running if r.has_overtaken)]
        has_cores = sum(r.cores for r in together) <= self.cores
        return has_cores and sum(r.memory for r in together) <= self.memory
