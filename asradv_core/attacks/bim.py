"""The basic iterative method."""

import math
from dataclasses import dataclass

from torch import Tensor

from asradv_core.attacks.budgeted import GradientAttack
from asradv_core.errors import SettingError
from asradv_core.optim.constraints import Ball
from asradv_core.optim.loop import Stage, descend
from asradv_core.optim.objective import Objective
from asradv_core.optim.problem import Problem
from asradv_core.optim.state import State
from asradv_core.optim.steppers import NormalizedStep
from asradv_core.settings import COUNT, FLAG, POSITIVE, optional, setting

_STEPS_PER_RADIUS = 10


@dataclass(frozen=True, kw_only=True)
class BIM(GradientAttack):
    """Iterated FGSM, projected onto a norm ball (Kurakin et al., 2017).

    It starts from the clean clip and returns its last iterate.
    """

    alpha: float | None = setting(None, "step size (a tenth of the radius)", optional(POSITIVE))
    num_iter: int | None = setting(None, "steps (by the paper's rule, 13)", optional(COUNT))
    early_stop: bool = setting(False, "stop each clip at its first success", FLAG)
    citation = "Kurakin et al., 2017"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_iter is not None:
            return
        if self.alpha and not self.epsilon:
            raise SettingError(
                "the paper's num_iter needs epsilon / alpha; give epsilon or num_iter"
            )
        ratio = self.epsilon / self.alpha if self.epsilon and self.alpha else _STEPS_PER_RADIUS
        # Rounded, so that a ratio such as 0.07 / 0.01 does not gain a step from float error.
        object.__setattr__(self, "num_iter", math.ceil(round(min(ratio + 4, 1.25 * ratio), 9)))

    def perturb(self, problem: Problem) -> Tensor:
        radius = self.radius(problem)
        stage = Stage(
            objective=Objective(problem, self.loss),
            stepper=NormalizedStep(self.norm, self.alpha or radius / _STEPS_PER_RADIUS),
            constraint=Ball(self.norm),
            steps=self.num_iter or 1,
            early_stop=self.early_stop,
        )
        return descend(stage, State.start(problem, bound=radius)).delta
