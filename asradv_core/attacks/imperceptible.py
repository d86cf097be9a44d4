"""Qin et al.'s imperceptible attack."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from asradv_core.attacks.base import Attack
from asradv_core.attacks.budgeted import require_representable
from asradv_core.attacks.qin_stages import IR1, IR2, R1, R2, ROOMS_POLLED, Stage1, Stage2
from asradv_core.audio.masking import REFERENCE_MARGIN_DB
from asradv_core.errors import SettingError
from asradv_core.optim import norms
from asradv_core.optim.audibility import Audibility, require_threshold
from asradv_core.optim.constraints import Ball, Budget, unconstrained
from asradv_core.optim.keep import Kept, Quietest, latest_success, norm_of
from asradv_core.optim.loop import Stage, descend
from asradv_core.optim.losses import HeldLoss
from asradv_core.optim.objective import Objective, Quorum
from asradv_core.optim.problem import Problem
from asradv_core.optim.schedules import ShrinkBound
from asradv_core.optim.state import State
from asradv_core.optim.steppers import AdamStep, NormalizedStep
from asradv_core.settings import (
    AMPLITUDE,
    COUNT,
    DECIBELS,
    FRACTION,
    UNIT,
    one_of,
    setting,
)

_MODES_THAT_USE = {
    **dict.fromkeys(["stage1", "stage2"], ("imperceptible",)),
    **dict.fromkeys(["r1", "r2"], ("robust", "imperceptible_robust")),
    **dict.fromkeys(["ir1", "ir2"], ("imperceptible_robust",)),
    "margin_db": ("imperceptible", "imperceptible_robust"),
}


@dataclass(frozen=True, kw_only=True)
class Imperceptible(Attack):
    """Hide the perturbation under the clip's masking threshold (Qin et al., 2019).

    The masking threshold is the level, at each time and frequency, under which the speech hides
    other sound. Each mode runs some of the stages below, in order; each stage has its own settings,
    as in `Imperceptible(stage1=Stage1(num_iter=500))`.
    """

    mode: Literal["imperceptible", "robust", "imperceptible_robust"] = setting(
        "imperceptible",
        "imperceptible, or with rooms: robust or imperceptible_robust",
        one_of("imperceptible", "robust", "imperceptible_robust"),
    )
    epsilon: float = setting(2000 * UNIT, "first bound on each sample", AMPLITUDE)
    decrease_factor_eps: float = setting(0.8, "factor on the bound after a success", FRACTION)
    check_every: int = setting(10, "steps between checks for success", COUNT)
    margin_db: float = setting(REFERENCE_MARGIN_DB, "how far under the threshold to aim", DECIBELS)
    stage1: Stage1 = setting(Stage1(), "the Stage1 that finds a success inside a bound")
    stage2: Stage2 = setting(Stage2(), "the Stage2 that then lowers l_theta")
    r1: R1 = setting(R1(), "the R1 that finds a success in rooms")
    r2: R2 = setting(R2(), "the R2 that then wins every room")
    ir1: IR1 = setting(IR1(), "the IR1 that then lowers l_theta in rooms")
    ir2: IR2 = setting(IR2(), "the IR2 that then wins most rooms back")
    room_count = 1000
    citation = "Qin et al., 2019"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mode != "imperceptible" and self.rooms is None:
            raise SettingError(
                f"mode={self.mode!r} needs rooms; give rooms='shoebox' or a RoomSimulator"
            )

    def unused(self, targets: Collection[str | None], is_random: bool) -> dict[str, str]:
        own = {
            name: "mode=" + " or ".join(map(repr, modes))
            for name, modes in _MODES_THAT_USE.items()
            if self.mode not in modes
        }
        return super().unused(targets, is_random) | own

    def require_suitable(self, problem: Problem) -> None:
        require_representable(
            problem, Budget(math.inf, State.start(problem, bound=self.epsilon).bound)
        )
        if self.mode != "robust":
            require_threshold(problem)

    def perturb(self, problem: Problem) -> Tensor:
        if self.mode == "imperceptible":
            kept = self._shrink_bound(problem, self.stage1)
            return self._lower_l_theta(problem, self.stage2, kept).delta
        kept = self._win_every_room(problem, self._shrink_bound(problem, self.r1))
        if self.mode == "imperceptible_robust":
            for settings in (self.ir1, self.ir2):
                every = math.gcd(settings.increase_every, settings.decrease_every)
                quorum = Quorum(settings.rooms_needed, ROOMS_POLLED, every)
                kept = self._lower_l_theta(problem, settings, kept, quorum)
        return kept.delta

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

    def _win_every_room(self, problem: Problem, kept: Kept) -> Kept:
        quorum = Quorum(self.r2.rooms_needed, ROOMS_POLLED, self.check_every)
        stage = Stage(
            name="R2",
            objective=Objective(problem, quorum=quorum),
            stepper=NormalizedStep(math.inf, self.r2.learning_rate),
            constraint=Ball(math.inf),
            keep=latest_success,
            steps=self.r2.num_iter,
        )
        reached = norms.size(kept.delta, math.inf).where(kept.met, self.epsilon)
        return descend(stage, State.start(problem, kept.delta, reached + self.r2.slack))

    def _lower_l_theta(
        self, problem: Problem, settings: Stage2, kept: Kept, quorum: Quorum | None = None
    ) -> Kept:
        audibility = Audibility(problem, self.margin_db)
        loss = None if problem.targeted else HeldLoss()
        stage = Stage(
            name=type(settings).__name__,
            objective=Objective(problem, loss, penalty=audibility.penalty, quorum=quorum),
            stepper=AdamStep(lambda _state, _probe, step: settings.step_size(step)),
            constraint=unconstrained,
            schedules=[settings.schedule()],
            keep=Quietest(audibility.l_theta),
            steps=settings.num_iter,
        )
        return descend(
            stage, State.start(problem, kept.delta, weight=settings.alpha), kept.as_fallback()
        )
