from contextlib import ExitStack

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ci.resources.budget import Budget

GB = 1 << 30


class Waited(Exception):
    pass


def give_up():
    raise Waited


def test_memory_bounds_the_jobs():
    budget = Budget(cores=64, memory=16 * GB)
    with budget.member("ck", 1):
        assert budget.offer("ck", 2 * GB) == 8
        assert budget.offer("ck", 100 * GB) == 1


def test_cores_are_divided_by_weight_and_return_when_a_cell_ends():
    budget = Budget(cores=32, memory=512 * GB)
    with budget.member("ck", 15):
        with budget.member("canary", 1):
            assert (budget.offer("ck", GB), budget.offer("canary", GB)) == (30, 2)
        assert budget.offer("ck", GB) == 32


def test_a_cell_waits_for_memory_that_another_holds():
    budget = Budget(cores=8, memory=3 * GB)
    first, second = budget.share("a", 2 * GB, 8, give_up), budget.share("b", 2 * GB, 8, give_up)
    with budget.member("a", 1), budget.member("b", 1), first, pytest.raises(Waited), second:
        pass


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(1, 32), st.integers(1, 8)), min_size=1, max_size=8))
def test_the_cells_together_never_exceed_the_budget(cells):
    budget, held = Budget(cores=12, memory=20 * GB), []
    with ExitStack() as stack:
        for owner, (weight, gigabytes) in enumerate(cells):
            stack.enter_context(budget.member(owner, weight))
            if budget.offer(owner, gigabytes * GB):
                jobs = stack.enter_context(budget.share(owner, gigabytes * GB, 99, give_up))
                held.append((jobs, jobs * gigabytes))
    assert 1 <= sum(jobs for jobs, _ in held) <= 12
    assert sum(memory for _, memory in held) <= 20
