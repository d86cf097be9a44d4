"""Attacks that stay inside a ball of fixed radius."""

import math
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from asradv_core.attacks.base import Attack
from asradv_core.errors import InputError, SettingError
from asradv_core.optim import norms
from asradv_core.optim.constraints import Budget
from asradv_core.optim.losses import Loss
from asradv_core.optim.problem import Problem
from asradv_core.settings import (
    AMPLITUDE,
    DECIBELS,
    FLAG,
    POSITIVE,
    UNIT,
    Rule,
    one_of,
    optional,
    setting,
)

DEFAULT_SNR_DB = 35.0

# In 16-bit units a sample, if spread evenly. Rounding spends an L2 or L1 budget on fewer samples,
# and still comes close to it while one sample in 400 may change.
_LEAST_AMPLITUDE = {math.inf: 1.0, 2: 0.05, 1: 0.0025}


@dataclass(frozen=True, kw_only=True)
class BudgetedAttack(Attack):
    """The base of attacks that stay inside a ball, and so follow a study's budgets.

    The budget is `epsilon` or `snr_db`; with neither, 35 dB below each clip. A subclass writes
    `perturb(problem)` and keeps each row within `self.radius(problem)` in `self.norm`.
    """

    epsilon: float | None = setting(
        None, "radius of the ball, for audio in [-1, 1]", optional(POSITIVE)
    )
    snr_db: float | None = setting(
        None, "radius as each clip's lowest SNR (35 if no epsilon)", optional(DECIBELS)
    )
    norm: float = setting(math.inf, "inf, 2 or 1", one_of(math.inf, 2, 1))
    local: bool | None = setting(None, "hold every 20 ms frame to snr_db", optional(FLAG))

    def __post_init__(self) -> None:
        given: Any = self.norm
        if given == "inf":
            object.__setattr__(self, "norm", math.inf)
        super().__post_init__()
        if self.epsilon is not None and self.snr_db is not None:
            raise SettingError("epsilon and snr_db both set the budget; give one of them")
        if self.norm == 1 and self.snr_db is not None:
            raise SettingError("an L1 ball cannot promise an SNR; give epsilon, or use norm=2")
        if self.local and (self.norm != 2 or self.epsilon is not None):
            raise SettingError("local holds each frame to an SNR; give norm=2, and no epsilon")
        if self.norm == math.inf:
            optional(AMPLITUDE).enforce("epsilon", self.epsilon)
        if self.epsilon is None and self.snr_db is None and self.norm != 1:
            object.__setattr__(self, "snr_db", DEFAULT_SNR_DB)

    @property
    def kept_norm(self) -> float | None:
        """An L-inf ball that stands for an SNR keeps that SNR, and its radius to within a step."""
        return min(self.norm, 2) if self.norm != math.inf or self.snr_db is not None else None

    @property
    def local_snr_db(self) -> float | None:
        return self.snr_db if self.local else None

    def budget(self, problem: Problem) -> Budget:
        return Budget(self.norm, self.radius(problem))

    def radius(self, problem: Problem) -> Tensor:
        """(rows,): the radius of each clip's ball."""
        if self.epsilon is not None:
            return problem.clean.new_full((len(problem.clean),), self.epsilon)
        level = norms.size(problem.clean, min(self.norm, 2))
        if self.norm == math.inf:
            level = level / problem.lengths.sqrt()
        snr_db = DEFAULT_SNR_DB if self.snr_db is None else self.snr_db
        return level * float(10 ** (-snr_db / 20))

    def require_suitable(self, problem: Problem) -> None:
        require_representable(problem, self.budget(problem), self.kept_norm)
        if self.epsilon and self.epsilon > float(problem.lengths.max()) ** (1 / self.norm):
            raise SettingError(
                f"epsilon={self.epsilon:g} is louder than full scale; divide 16-bit units by 32768"
            )


def require_representable(problem: Problem, budget: Budget, kept_norm: float | None = None) -> None:
    units = float((budget.radius / problem.lengths ** (1 / budget.norm)).min()) / UNIT
    if problem.bits and units < _LEAST_AMPLITUDE[kept_norm or budget.norm]:
        raise InputError(
            f"the budget is {units:.2g} of a 16-bit step for each sample, which rounds to nothing; "
            "raise it, or set bits=None"
        )


@dataclass(frozen=True, kw_only=True)
class GradientAttack(BudgetedAttack):
    """FGSM and its iterated forms, which follow the gradient of any loss."""

    loss: Loss | None = setting(
        None,
        "a function from `Scores` to a value for each row, lower being better for the attack",
        optional(Rule("a function such as lambda scores: -scores.nll()", callable)),
        has_flag=False,
    )
