"""Projected gradient descent."""

from dataclasses import dataclass, replace
from functools import partial

from torch import Tensor

from asradv_core.attacks.budgeted import GradientAttack
from asradv_core.errors import SettingError
from asradv_core.optim.constraints import Ball
from asradv_core.optim.keep import Kept, lowest_loss
from asradv_core.optim.loop import Stage, descend
from asradv_core.optim.norms import uniform_in_unit_ball
from asradv_core.optim.objective import Objective
from asradv_core.optim.problem import Problem
from asradv_core.optim.state import State
from asradv_core.optim.steppers import NormalizedStep
from asradv_core.settings import COUNT, FLAG, POSITIVE, optional, setting


@dataclass(frozen=True, kw_only=True)
class PGD(GradientAttack):
    """BIM from a random point of the ball, with restarts (Madry et al., 2018).

    Each start gives its last iterate. Among starts it keeps a success, and then the best loss.
    """

    alpha: float | None = setting(None, "step size (2.5 radii / num_iter)", optional(POSITIVE))
    num_iter: int = setting(40, "steps from each start", COUNT)
    random_start: bool = setting(True, "start at a uniform point of the ball", FLAG)
    restarts: int = setting(1, "independent starts", COUNT)
    early_stop: bool = setting(False, "stop each clip at its first success", FLAG)
    citation = "Madry et al., 2018"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.restarts > 1 and not self.random_start:
            raise SettingError("restarts would all be alike without random_start; drop one of them")

    def perturb(self, problem: Problem) -> Tensor:
        radius = self.radius(problem)
        stage = Stage(
            objective=Objective(problem, self.loss),
            stepper=NormalizedStep(self.norm, self.alpha or 2.5 * radius / self.num_iter),
            constraint=Ball(self.norm),
            steps=self.num_iter,
            early_stop=self.early_stop,
        )
        best = Kept.nothing(problem)
        for _ in range(self.restarts):
            state = State.start(problem, self._start(problem, radius), radius)
            last = descend(stage, state.select(~best.met) if self.early_stop else state)
            if self.restarts == 1:
                return last.delta
            state = State.start(problem, last.delta, radius)
            judge = replace(stage, steps=0, keep=lowest_loss)
            best = descend(judge, state.select(~best.met) if self.early_stop else state, best)
        return best.delta

    def _start(self, problem: Problem, radius: Tensor) -> Tensor | None:
        if not self.random_start:
            return None
        return radius[:, None] * problem.per_row(partial(uniform_in_unit_ball, norm=self.norm))
