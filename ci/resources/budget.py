"""One budget of cores and memory, shared by the cells that run side by side."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Budget:
    def __init__(self, cores: int, memory: int) -> None:
        self.cores, self.memory = cores, memory
        self._weights: dict[object, int] = {}
        self._held: dict[object, tuple[int, int]] = {}
        self._changed = threading.Condition()

    @contextmanager
    def member(self, owner: object, weight: int) -> Iterator[None]:
        """While a cell is a member, the others leave it a part in proportion to its weight."""
        with self._changed:
            self._weights[owner] = weight
        try:
            yield
        finally:
            with self._changed:
                del self._weights[owner]

    def offer(self, owner: object, job_bytes: int) -> int:
        """How many jobs of that size `owner` could have now. A lone cell always gets one."""
        with self._changed:
            others = [held for holder, held in self._held.items() if holder is not owner]
            part = self._weights[owner] / sum(self._weights.values())
        fair = min(math.ceil(self.cores * part), int(self.memory * part) // job_bytes)
        free_cores = self.cores - sum(cores for cores, _ in others)
        free_memory = self.memory - sum(memory for _, memory in others)
        free = min(free_cores, free_memory // job_bytes)
        return max(min(max(fair, 1), free), 0 if others else 1)

    @contextmanager
    def share(
        self, owner: object, job_bytes: int, most: int, on_wait: Callable[[], None]
    ) -> Iterator[int]:
        """Wait for room, and hold up to `most` jobs. `on_wait` may raise to give up."""
        with self._changed:
            while not (jobs := min(most, self.offer(owner, job_bytes))):
                on_wait()
                self._changed.wait(0.2)
            self._held[owner] = (jobs, jobs * job_bytes)
        try:
            yield jobs
        finally:
            with self._changed:
                del self._held[owner]
                self._changed.notify_all()
