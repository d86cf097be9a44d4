"""Ours: the most words lost within a budget, with no step size to tune."""

import math
from dataclasses import dataclass

from torch import Tensor

from asradv_core.attacks.budgeted import BudgetedAttack
from asradv_core.optim.constraints import Ball
from asradv_core.optim.keep import by_word_errors, by_words_lost
from asradv_core.optim.loop import Stage, descend
from asradv_core.optim.problem import Problem
from asradv_core.optim.state import State
from asradv_core.optim.tuned import recipes
from asradv_core.optim.tuned.shaped import shaped_objective, steps_within
from asradv_core.optim.tuned.words import all_lost
from asradv_core.settings import COUNT, one_of, optional, setting

_UNTARGETED_STEPS, _SPECTRAL_STEPS, _TARGETED_STEPS = 20, 40, 100


@dataclass(frozen=True, kw_only=True)
class MaxError(BudgetedAttack):
    """Ours: the most words lost within a budget, with no step size to tune.

    It returns the iterate that loses the most words or, given a target, the one nearest to it. On a
    random channel it returns the last.
    """

    norm: float = setting(2, "inf, 2 or 1", one_of(math.inf, 2, 1))
    num_iter: int | None = setting(
        None,
        "most passes for one clip (20 or 40 steps; with a target, 100)",
        optional(COUNT),
    )
    citation = "asradv's own"

    def require_suitable(self, problem: Problem) -> None:
        super().require_suitable(problem)
        self._steps(problem)

    def perturb(self, problem: Problem) -> Tensor:
        steps = self._steps(problem)
        stepper, keep = recipes.escape_stepper(problem, self.norm, steps), by_words_lost
        if problem.targeted:
            stepper, keep = recipes.stepper_toward(problem, self.norm, steps), by_word_errors
        stage = Stage(
            objective=shaped_objective(problem, untargeted=recipes.losing_words(problem)),
            stepper=stepper,
            constraint=Ball(self.norm),
            # Among random draws the best iterate would only be the luckiest.
            keep=None if problem.is_random else keep,
            steps=steps,
            early_stop=not (problem.targeted or problem.is_random) and all_lost,
        )
        return descend(stage, State.start(problem, bound=self.radius(problem))).delta

    def _steps(self, problem: Problem) -> int:
        default = _SPECTRAL_STEPS if problem.ensemble.is_spectral else _UNTARGETED_STEPS
        if problem.targeted or problem.ensemble.is_random:
            default = _TARGETED_STEPS
        return steps_within(self.num_iter, problem, default)
