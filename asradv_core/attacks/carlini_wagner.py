"""Carlini and Wagner's attack on speech recognition."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from torch import Tensor

from asradv_core.attacks.base import Attack
from asradv_core.attacks.budgeted import require_representable
from asradv_core.errors import SettingError
from asradv_core.optim import norms
from asradv_core.optim.constraints import Ball, Budget
from asradv_core.optim.keep import Quietest, norm_of
from asradv_core.optim.loop import Stage, descend
from asradv_core.optim.losses import PathMargin, nll_or_silence
from asradv_core.optim.objective import Objective
from asradv_core.optim.probe import Probe
from asradv_core.optim.problem import Problem
from asradv_core.optim.schedules import ShrinkBound, is_due
from asradv_core.optim.state import State
from asradv_core.optim.steppers import AdamStep
from asradv_core.settings import (
    AMPLITUDE,
    COUNT,
    DECIBELS,
    FLAG,
    FRACTION,
    NON_NEGATIVE,
    POSITIVE,
    UNIT,
    one_of,
    optional,
    setting,
)

_PAPER_BOUND = 2000 * UNIT
_MOST_FRAME_WEIGHT = 1024.0


@dataclass(frozen=True, kw_only=True)
class CarliniWagner(Attack):
    """Lower |delta|^2 + c * loss inside a bound that shrinks (Carlini and Wagner, 2018).

    It returns the success with the lowest peak. The loss is the model's own: CTC as in the paper,
    or that of an attention model or a transducer. `MinDistortion` does the same job in far fewer
    passes.
    """

    epsilon: float | None = setting(
        None, "first bound on each sample (2000/32768)", optional(AMPLITUDE)
    )
    db_bound: float | None = setting(
        None, "first bound, in dB of the clip's peak", optional(DECIBELS)
    )
    c: float = setting(0.1, "weight of the loss against the distortion", POSITIVE)
    learning_rate: float = setting(10 * UNIT, "Adam's step at the first bound", AMPLITUDE)
    num_iter: int = setting(5000, "steps; the margin stage takes as many again", COUNT)
    decrease_factor_eps: float = setting(0.8, "factor on the bound after a success", FRACTION)
    check_every: int = setting(10, "steps between chances to shrink the bound", COUNT)
    loss: Literal["ctc", "margin"] = setting(
        "ctc", "ctc for the model's own loss, or margin to refine it", one_of("ctc", "margin")
    )
    kappa: float = setting(0.0, "lead that the hinge losses ask for", NON_NEGATIVE)
    early_stop: bool = setting(False, "stop each clip at its first success", FLAG)
    citation = "Carlini and Wagner, 2018"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.epsilon is not None and self.db_bound is not None:
            raise SettingError("epsilon and db_bound both set the first bound; give one of them")
        if self.epsilon is None and self.db_bound is None:
            object.__setattr__(self, "epsilon", _PAPER_BOUND)

    def budget(self, problem: Problem) -> Budget:
        peak = norms.size(problem.clean, math.inf)
        if self.db_bound is not None:
            return Budget(math.inf, peak * 10 ** (self.db_bound / 20))
        return Budget(math.inf, peak.new_full(peak.shape, self.epsilon or _PAPER_BOUND))

    def unused(self, targets: Collection[str | None], is_random: bool) -> dict[str, str]:
        has_hinge = self.loss == "margin" or any(t is not None and not t.strip() for t in targets)
        own = {} if has_hinge else {"kappa": "loss='margin' or an empty target"}
        return super().unused(targets, is_random) | own

    def require_suitable(self, problem: Problem) -> None:
        if self.loss == "margin" and not problem.targeted:
            raise SettingError("loss='margin' needs a target to align; give one, or use loss='ctc'")
        require_representable(problem, self.budget(problem))

    def perturb(self, problem: Problem) -> Tensor:
        # Sec. III-B. Dividing the paper's objective by c leaves Adam's steps as they are.
        bound = self.budget(problem).radius
        loss = partial(nll_or_silence, kappa=self.kappa) if problem.targeted else None
        stage = Stage(
            name="ctc",
            objective=Objective(problem, loss, penalty=_energy),
            stepper=AdamStep(self.learning_rate),
            constraint=Ball(math.inf),
            schedules=[ShrinkBound(self.decrease_factor_eps, self.check_every)],
            keep=Quietest(norm_of(math.inf)),
            steps=self.num_iter,
            early_stop=self.early_stop,
        )
        kept = descend(stage, State.start(problem, bound=bound, weight=1 / self.c))
        if self.loss == "ctc":
            return kept.delta

        # Sec. III-C, from the CTC solution and at the bound and step that it had reached.
        refine = replace(
            stage,
            name="margin",
            objective=replace(stage.objective, loss=PathMargin(self.kappa)),
            schedules=[*stage.schedules, self._reweigh_frames],
        )
        state = State.start(problem, kept.delta, norms.size(kept.delta, math.inf), 1 / self.c)
        state.step_scale = state.bound / bound
        return descend(refine, state.select(kept.met), kept).delta

    def _reweigh_frames(self, state: State, probe: Probe, step: int) -> None:
        if is_due(step, self.check_every):
            models = len(probe.problem.ensemble)
            PathMargin.double_wrong_choices(state, models, _MOST_FRAME_WEIGHT)


def _energy(delta: Tensor, _: State) -> Tensor:
    return delta.square().sum(dim=1)
