"""Solving a tree that lacks a package and may also use a name which a dependency has dropped.

Only a compile proves such a name, and only a configure that passes gives its command. The options
that remove the name would then need one more configure. So a second copy tries them meanwhile.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from doctor.checks.blockers import undeclared
from doctor.cmake.solver import Blocker, Judgement, Solution, solve
from doctor.cmake.trial import Trial, first_trial, second_copy, usual_copy
from doctor.core.check import Context, Skip
from doctor.core.model import Configure
from envs.support.paths import remove_tree


class LookingAhead:
    """A wrong guess of the second copy changes no result. Its trials are then never asked for."""

    def __init__(
        self, context: Context, command: Configure, judge: Callable[[Trial], Judgement]
    ) -> None:
        self._context, self._command, self._judge = context, command, judge
        self._proven: dict[Trial, list[Blocker]] = {}

    def solve(self) -> Solution:
        context = self._context
        with ThreadPoolExecutor(1) as pool:
            ahead = pool.submit(self._trials_if_proven)
            return solve(
                context,
                self._command,
                self._judge_with_compiles,
                usual_copy(context),
                made_ahead=lambda: ahead.result() if any([*self._proven.values()]) else (),
            )

    def _judge_with_compiles(self, trial: Trial) -> Judgement:
        if trial.done.ok and trial not in self._proven:
            found = undeclared.proven(self._context, trial.build_dir, trial.real_path)
            self._proven[trial] = list(found)
        return _with_more(self._judge(trial), self._proven.get(trial, ()))

    def _trials_if_proven(self) -> Sequence[Trial]:
        context, first = self._context, first_trial(self._context)
        if first.done.ok or not (presumed := list(undeclared.presumed(context, first))):
            return ()
        trials: list[Trial] = []

        def judge(trial: Trial) -> Judgement:
            if trial is first:
                return _with_more(self._judge(trial), presumed)
            judgement = self._judge_with_compiles(trial)
            trials.append(trial)
            return judgement

        with suppress(Skip, OSError):  # With no room for a second copy, the usual one does all.
            copy = second_copy(context)
            try:
                solve(context, self._command, judge, copy)
            finally:
                remove_tree(copy.parent)
        return trials


def _with_more(judgement: Judgement, blockers: Sequence[Blocker]) -> Judgement:
    return replace(judgement, blockers=[*judgement.blockers, *blockers])
