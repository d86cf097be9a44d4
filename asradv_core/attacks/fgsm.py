"""The fast gradient sign method."""

from dataclasses import dataclass

from torch import Tensor

from asradv_core.attacks.budgeted import GradientAttack
from asradv_core.optim.constraints import Ball
from asradv_core.optim.loop import Stage, descend
from asradv_core.optim.objective import Objective
from asradv_core.optim.problem import Problem
from asradv_core.optim.state import State
from asradv_core.optim.steppers import NormalizedStep


@dataclass(frozen=True, kw_only=True)
class FGSM(GradientAttack):
    """One step of the whole budget along the gradient's sign (Goodfellow et al., 2015).

    With `norm=2` or `norm=1`, along the gradient at unit norm (Kurakin et al., 2017).
    """

    citation = "Goodfellow et al., 2015"

    def perturb(self, problem: Problem) -> Tensor:
        radius = self.radius(problem)
        stage = Stage(
            objective=Objective(problem, self.loss),
            stepper=NormalizedStep(self.norm, radius),
            constraint=Ball(self.norm),
            steps=1,
        )
        return descend(stage, State.start(problem, bound=radius)).delta
