"""Dividing an agent's cores and memory between the cells that its executors run at once."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ci.cache import store
from envs.queries.capacity import available_cores, available_memory
from envs.runners.host import HostRunner
from envs.support.locks import Lock


@contextmanager
def one_share_of(shares: int) -> Iterator[list[str]]:
    """Wait for a free share of this machine, and yield the flags that keep a cell within it."""
    names = (f"{os.uname().nodename}-{index}.lock" for index in range(shares))
    with ExitStack() as held:
        slots = [held.enter_context(Lock(store.area("agents") / name)) for name in names]
        if not any(slot.try_acquire() for slot in slots):
            print("waiting for another cell on this agent to end. cellsPerAgent lets more run.")
            while not any(slot.try_acquire() for slot in slots):
                time.sleep(1)
        yield _limits(shares) if shares > 1 else []


def _limits(shares: int) -> list[str]:
    with HostRunner() as host:
        cores, memory = available_cores(host), available_memory(host)
    return [f"--jobs={max(cores // shares, 1)}", f"--memory={memory // shares >> 10}K"]
