import re
import shutil
import threading
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ci.resources.budget import Budget
from tests.support.cells import log_of, write
from tests.support.engines import wait_until

GB = 1 << 30


class Steps:
    """Steps that ask a budget for room in the order given, and hold it until they are ended."""

    def __init__(self, cores, gigabytes):
        self.budget, self._steps, self.running = Budget(cores, gigabytes * GB), {}, set()

    def ask(self, name, gigabytes, seconds=1):
        def work():
            with self.budget.slot(gigabytes * GB, lambda: None, seconds):
                self.running.add(name)
                end.wait()
                self.running.remove(name)

        end, before = threading.Event(), self._count()
        self._steps[name] = (threading.Thread(target=work, daemon=True), end)
        self._steps[name][0].start()
        wait_until(lambda: self._count() > before)
        self._settle()

    def end(self, name):
        thread, end = self._steps[name]
        end.set()
        thread.join()
        self._settle()

    def _count(self):
        with self.budget._lock:
            return len(self.budget._waiting) + len(self.budget._running)

    def _settle(self):
        wait_until(lambda: len(self.running) == len(self.budget._running))


def test_each_step_is_admitted_by_its_own_memory():
    steps = Steps(cores=8, gigabytes=10)
    for name, gigabytes in {"big": 7, "a": 1, "b": 1, "c": 1, "d": 1}.items():
        steps.ask(name, gigabytes)
    assert steps.running == {"big", "a", "b", "c"}


def test_the_longest_goes_first():
    steps = Steps(cores=1, gigabytes=10)
    for name, seconds in {"first": 1, "short": 1, "long": 60}.items():
        steps.ask(name, 1, seconds)
    steps.end("first")
    assert steps.running == {"long"}


def test_the_source_that_took_longest_moves_ahead(plain):
    shutil.rmtree(plain.cache / "costs", ignore_errors=True)  # of other tests' runs
    functions = "".join(f"int f{n}(int x) {{ return x * {n} / (x + 1); }}\n" for n in range(600))
    write(plain.source, {"lib/zlong.c": f"/* the slowest, and the last by name */\n{functions}"})

    def order():
        cell = plain.cell("--depth=full", "-j1", "--compiler-cache=none", status="passed")
        for built in Path(cell["build_dir"]).rglob("*.o"):
            built.unlink()
        return re.findall(r"Building C object .*/(\w+)\.c\.o", log_of(cell))

    assert order()[-1] == "zlong"
    assert order()[-1] != "zlong"


def test_small_steps_overtake_a_hungry_one_but_never_starve_it():
    steps = Steps(cores=8, gigabytes=10)
    steps.ask("first", 5)
    steps.ask("hungry", 8, seconds=60)
    for name in "abc":
        steps.ask(name, 1)
    assert steps.running == {"first", "a", "b"}
    steps.end("first")
    assert steps.running == {"hungry", "a", "b"}


def test_a_step_larger_than_the_budget_runs_alone():
    steps = Steps(cores=8, gigabytes=4)
    steps.ask("huge", 100)
    steps.ask("small", 1)
    assert steps.running == {"huge"}


def test_a_step_that_gives_up_holds_nothing():
    def give_up():
        raise TimeoutError

    budget = Budget(cores=1, memory=GB)
    with budget.slot(GB, give_up), pytest.raises(TimeoutError), budget.slot(GB, give_up):
        pass
    with budget.slot(GB, give_up):
        pass


@settings(derandomize=True, max_examples=10, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(1, 8), st.integers(1, 3)), min_size=1, max_size=6))
def test_the_steps_together_never_exceed_the_budget_and_all_run(asked):
    steps = Steps(cores=3, gigabytes=10)
    for name, (gigabytes, seconds) in enumerate(asked):
        steps.ask(name, gigabytes, seconds)
    for _ in asked:
        assert 1 <= len(steps.running) <= 3
        assert sum(asked[name][0] for name in steps.running) <= 10
        steps.end(min(steps.running))
