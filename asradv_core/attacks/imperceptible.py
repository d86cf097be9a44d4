"""Qin et al.'s imperceptible attack."""

import math
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from asradv_core.attacks.base import Attack, Budget
from asradv_core.attacks.budgeted import require_representable
from asradv_core.masking import REFERENCE_MARGIN_DB
from asradv_core.optim.audibility import Audibility, require_threshold
from asradv_core.optim.constraints import Ball, unconstrained
from asradv_core.optim.keep import Kept, Quietest, norm_of
from asradv_core.optim.loop import Stage, descend
from asradv_core.optim.losses import held_ctc, signed_ctc
from asradv_core.optim.objective import Objective
from asradv_core.optim.problem import Problem
from asradv_core.optim.schedules import AdaptWeight, ShrinkBound
from asradv_core.optim.state import State
from asradv_core.optim.steppers import AdamStep, NormalizedStep
from asradv_core.settings import (
    AMPLITUDE,
    COUNT,
    DECIBELS,
    FRACTION,
    POSITIVE,
    UNIT,
    Settings,
    between,
    one_of,
    optional,
    setting,
)


@dataclass(frozen=True, kw_only=True)
class Stage1(Settings):
    """Signed steps on the CTC loss, inside a bound that shrinks after each success."""

    num_iter: int = setting(1000, "steps", COUNT)
    learning_rate: float = setting(100 * UNIT, "step at the first bound", AMPLITUDE)


@dataclass(frozen=True, kw_only=True)
class Stage2(Settings):
    """Adam on CTC + alpha * l_theta, with alpha following the attack's success."""

    num_iter: int = setting(4000, "steps", COUNT)
    learning_rate: float = setting(1 * UNIT, "Adam's step", AMPLITUDE)
    decay_step: int | None = setting(3000, "from here on the step is a tenth", optional(COUNT))
    alpha: float = setting(0.05, "first weight of l_theta", POSITIVE)
    increase: float = setting(1.2, "factor on alpha after a success", between(1, 100))
    increase_every: int = setting(20, "steps between increases", COUNT)
    decrease: float = setting(0.8, "factor on alpha after a failure", FRACTION)
    decrease_every: int = setting(50, "steps between decreases", COUNT)
    alpha_floor: float = setting(5e-4, "lowest alpha", POSITIVE)

    def step_size(self, step: int) -> float:
        return self.learning_rate * (0.1 if self.decay_step and step >= self.decay_step else 1)

    def schedule(self) -> AdaptWeight:
        return AdaptWeight(
            self.increase, self.increase_every, self.decrease, self.decrease_every, self.alpha_floor
        )


@dataclass(frozen=True, kw_only=True)
class Imperceptible(Attack):
    """Hide the perturbation under the clip's masking threshold (Qin et al., 2019)."""

    mode: Literal["imperceptible"] = setting("imperceptible", "", one_of("imperceptible"))
    epsilon: float = setting(2000 * UNIT, "first bound on each sample", AMPLITUDE)
    decrease_factor_eps: float = setting(0.8, "factor on the bound after a success", FRACTION)
    check_every: int = setting(10, "steps between chances to shrink the bound", COUNT)
    margin_db: float = setting(REFERENCE_MARGIN_DB, "how far under the threshold to aim", DECIBELS)
    stage1: Stage1 = Stage1()
    stage2: Stage2 = Stage2()

    def require_suitable(self, problem: Problem) -> None:
        require_representable(
            problem, Budget(math.inf, State.start(problem, bound=self.epsilon).bound)
        )
        require_threshold(problem)

    def perturb(self, problem: Problem) -> Tensor:
        kept = self._shrink_bound(problem, self.stage1)
        return self._lower_l_theta(problem, self.stage2, kept).delta

    def _shrink_bound(self, problem: Problem, settings: Stage1) -> Kept:
        stage = Stage(
            name=type(settings).__name__,
            objective=Objective(problem),
            stepper=NormalizedStep(math.inf, settings.learning_rate),
            constraint=Ball(math.inf),
            schedules=[ShrinkBound(self.decrease_factor_eps, self.check_every)],
            keep=Quietest(norm_of(math.inf)),
            steps=settings.num_iter,
        )
        return descend(stage, State.start(problem, bound=self.epsilon))

    def _lower_l_theta(self, problem: Problem, settings: Stage2, kept: Kept) -> Kept:
        audibility = Audibility(problem, self.margin_db)
        loss = signed_ctc if problem.targeted else held_ctc
        stage = Stage(
            name=type(settings).__name__,
            objective=Objective(problem, loss, penalty=audibility.penalty),
            stepper=AdamStep(lambda _state, _probe, step: settings.step_size(step)),
            constraint=unconstrained,
            schedules=[settings.schedule()],
            keep=Quietest(audibility.l_theta),
            steps=settings.num_iter,
        )
        return descend(
            stage, State.start(problem, kept.delta, weight=settings.alpha), kept.as_fallback()
        )
