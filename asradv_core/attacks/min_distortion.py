"""Ours: the quietest perturbation that meets the goal, in few passes."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from torch import Tensor

from asradv_core.attacks.base import Attack
from asradv_core.optim import norms
from asradv_core.optim.audibility import require_threshold
from asradv_core.optim.constraints import Ball
from asradv_core.optim.keep import Quietest, norm_of
from asradv_core.optim.loop import Stage, descend
from asradv_core.optim.problem import Problem
from asradv_core.optim.state import State
from asradv_core.optim.tuned import masked, recipes
from asradv_core.optim.tuned.shaped import shaped_objective, steps_within
from asradv_core.settings import COUNT, FRACTION, one_of, optional, setting


@dataclass(frozen=True, kw_only=True)
class MinDistortion(Attack):
    """Ours: the quietest perturbation that meets the goal, in few passes.

    It descends inside a bound that follows the loss down, and returns the quietest success. On a
    random channel the bound follows the rate of success, and the last iterate is returned.
    """

    measure: Literal["peak", "snr", "masking"] = setting(
        "peak", "what to minimise: peak, snr or masking", one_of("peak", "snr", "masking")
    )
    num_iter: int | None = setting(
        None,
        "most passes for one clip (100 steps or the model's own; random channel 300; rooms 1000)",
        optional(COUNT),
    )
    success_rate: float = setting(0.98, "to aim for, on a random channel", FRACTION)
    citation = "asradv's own"

    def unused(self, targets: Collection[str | None], is_random: bool) -> dict[str, str]:
        own = {} if is_random else {"success_rate": "a random channel or defence"}
        return super().unused(targets, is_random) | own

    def require_suitable(self, problem: Problem) -> None:
        self._steps(problem)
        if self.measure == "masking":
            require_threshold(problem)

    def perturb(self, problem: Problem) -> Tensor:
        build = self._under_threshold if self.measure == "masking" else self._in_ball
        return descend(*build(problem, self._steps(problem))).delta

    def _steps(self, problem: Problem) -> int:
        usual = max(tuning.steps for tuning in problem.ensemble.tunings)
        default = 1000 if self.rooms else 300 if problem.is_random else usual
        return steps_within(self.num_iter, problem, default)

    def _in_ball(self, problem: Problem, steps: int) -> tuple[Stage, State]:
        norm = math.inf if self.measure == "peak" else 2
        level, first = norms.size(problem.clean, norm), recipes.first_bound_db(problem, norm)
        stage = Stage(
            objective=shaped_objective(problem),
            stepper=recipes.stepper_toward(problem, norm, steps),
            constraint=Ball(norm),
            schedules=[recipes.ball_search(steps, ceiling=level)],
            keep=Quietest(norm_of(norm)),
            steps=steps,
        )
        if problem.is_random:
            # The quietest success would only be the luckiest, so the last iterate is kept.
            search = recipes.rate_search(steps, self.success_rate, level, norm)
            stage = replace(stage, schedules=[search], keep=None)
        return stage, State.start(problem, bound=level * 10 ** (first / 20))

    def _under_threshold(self, problem: Problem, steps: int) -> tuple[Stage, State]:
        envelope = masked.Envelope(problem)
        state = State.start(problem, bound=masked.FIRST_FLOOR)
        ceiling = 10 * state.bound
        stage = Stage(
            objective=shaped_objective(problem),
            stepper=recipes.envelope_stepper(envelope, steps),
            constraint=envelope,
            schedules=[recipes.envelope_search(steps, ceiling)],
            keep=Quietest(envelope.audibility.l_theta),
            steps=steps,
        )
        if problem.is_random:
            search = recipes.rate_search(steps, self.success_rate, ceiling)
            stage = replace(stage, schedules=[search], keep=None)
        return stage, state
