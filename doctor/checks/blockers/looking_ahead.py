"""Solving a tree that lacks a package and may also use a name which a dependency has dropped.

Only a compile proves such a name, and only a configure that passes gives its command. The options
that remove the name would then need one more configure. So a second copy tries them meanwhile.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from doctor.checks.blockers import undeclared
from doctor.cmake.solver import Judgement, Solution, solve
from doctor.cmake.trial import Trial, first_trial, second_copy, usual_copy
from doctor.core.check import Context, Skip
from doctor.core.model import Configure

Judge = Callable[[Trial], Judgement]


def solve_looking_ahead(context: Context, command: Configure, judge: Judge) -> Solution:
    """A wrong guess of the second copy changes no result. Its trials are then never asked for."""
    is_proven = False

    def judge_with_compiles(trial: Trial) -> Judgement:
        nonlocal is_proven
        judgement = judge(trial)
        if not trial.done.ok:
            return judgement
        proven = [*undeclared.proven(context, trial.build_dir, trial.real_path)]
        is_proven |= bool(proven)
        return replace(judgement, blockers=[*judgement.blockers, *proven])

    with ThreadPoolExecutor(1) as pool:
        ahead = pool.submit(_trials_if_proven, context, command, judge)
        return solve(
            context,
            command,
            judge_with_compiles,
            usual_copy(context),
            made_ahead=lambda: ahead.result() if is_proven else (),
        )


def _trials_if_proven(context: Context, command: Configure, judge: Judge) -> Sequence[Trial]:
    trials: list[Trial] = []

    def judge_without_compiles(trial: Trial) -> Judgement:
        judgement = judge(trial)
        blockers = [*judgement.blockers, *(() if trials else presumed)]
        trials.append(trial)
        return replace(judgement, blockers=blockers)

    if first_trial(context).done.ok or not (presumed := [*undeclared.presumed(context)]):
        return ()
    with suppress(Skip, OSError):  # The usual copy does the work if there is no room for another.
        solve(context, command, judge_without_compiles, second_copy(context))
    # A trial that passes is judged by its build directory, which only the last one still has.
    return [trial for trial in trials[1:] if not trial.done.ok or trial is trials[-1]]
