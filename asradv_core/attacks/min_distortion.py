"""Ours: the quietest perturbation that meets the goal, in few passes."""

import math
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from asradv_core.attacks.base import Attack
from asradv_core.optim import masked, norms, recipes
from asradv_core.optim.audibility import require_threshold
from asradv_core.optim.constraints import Ball
from asradv_core.optim.keep import Quietest, norm_of
from asradv_core.optim.loop import Stage, descend
from asradv_core.optim.problem import Problem
from asradv_core.optim.shaped import shaped_objective, steps_within
from asradv_core.optim.state import State
from asradv_core.settings import COUNT, one_of, setting


@dataclass(frozen=True, kw_only=True)
class MinDistortion(Attack):
    """Descend inside a bound that follows the loss down, and return the quietest success."""

    measure: Literal["peak", "snr", "masking"] = setting(
        "peak", "what to minimise: peak, snr or masking", one_of("peak", "snr", "masking")
    )
    num_iter: int = setting(100, "most passes for one clip; more is quieter", COUNT)

    def require_suitable(self, problem: Problem) -> None:
        steps_within(self.num_iter, problem)
        if self.measure == "masking":
            require_threshold(problem)

    def perturb(self, problem: Problem) -> Tensor:
        steps = steps_within(self.num_iter, problem)
        build = self._under_threshold if self.measure == "masking" else self._in_ball
        return descend(*build(problem, steps)).delta

    def _in_ball(self, problem: Problem, steps: int) -> tuple[Stage, State]:
        norm = math.inf if self.measure == "peak" else 2
        level = norms.size(problem.clean, norm)
        stage = Stage(
            objective=shaped_objective(problem),
            stepper=recipes.ball_stepper(norm, steps),
            constraint=Ball(norm),
            schedules=[recipes.ball_search(steps, ceiling=level)],
            keep=Quietest(norm_of(norm)),
            steps=steps,
        )
        return stage, State.start(problem, bound=level * 10 ** (recipes.FIRST_BOUND_DB[norm] / 20))

    def _under_threshold(self, problem: Problem, steps: int) -> tuple[Stage, State]:
        envelope = masked.Envelope(problem)
        state = State.start(problem, bound=masked.FIRST_FLOOR)
        stage = Stage(
            objective=shaped_objective(problem),
            stepper=recipes.envelope_stepper(envelope, steps),
            constraint=envelope,
            schedules=[recipes.envelope_search(steps, ceiling=10 * state.bound)],
            keep=Quietest(envelope.audibility.l_theta),
            steps=steps,
        )
        return stage, state
