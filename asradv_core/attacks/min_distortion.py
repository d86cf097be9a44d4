"""Ours: the quietest perturbation that meets the goal, in few passes."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from torch import Tensor

from asradv_core.attacks.base import Attack
from asradv_core.host import sent
from asradv_core.optim import norms
from asradv_core.optim.audibility import require_threshold
from asradv_core.optim.constraints import Ball
from asradv_core.optim.keep import Quietest, norm_of
from asradv_core.optim.loop import Stage, descend
from asradv_core.optim.objective import Objective
from asradv_core.optim.problem import Problem
from asradv_core.optim.state import State
from asradv_core.optim.tuned import masked, recipes
from asradv_core.optim.tuned.search import haste, resumed
from asradv_core.optim.tuned.shaped import shaped_objective, steps_within
from asradv_core.settings import COUNT, FRACTION, number, one_of, optional, setting
from asradv_core.text.goals import Goal

_SHARE = number("above 0 and at most 1", lambda share: 0 < share <= 1)
_BREAKING_STEPS = 60
_MOST_ROUNDS = 3


@dataclass(frozen=True, kw_only=True)
class MinDistortion(Attack):
    """Ours: the quietest perturbation that meets the goal, in few passes.

    It descends inside a bound that follows the loss down, and returns the quietest success.
    Unless `num_iter` caps it, a clip whose bound had to retreat gets another round. On a random
    channel the bound follows the rate of success, and the last iterate is returned.
    """

    measure: Literal["peak", "snr", "masking"] = setting(
        "peak", "what to minimise: peak, snr or masking", one_of("peak", "snr", "masking")
    )
    num_iter: int | None = setting(
        None,
        "most passes for one clip (100 steps or the model's own, and up to thrice that for a hard"
        " target; words_lost 60; a random channel 300; rooms 1000)",
        optional(COUNT),
    )
    success_rate: float = setting(0.98, "to aim for, on a random channel", FRACTION)
    words_lost: float | None = setting(
        None, "untargeted, the share of words to lose (one error is enough)", optional(_SHARE)
    )
    citation = "asradv's own"

    def goal_for(self, goal: Goal) -> Goal:
        return goal if goal.targeted else replace(goal, least_lost=self.words_lost)

    def unused(self, targets: Collection[str | None], is_random: bool) -> dict[str, str]:
        own = {} if is_random else {"success_rate": "a random channel or defence"}
        own |= {"words_lost": "an untargeted goal"} if targets else {}
        return super().unused(targets, is_random) | own

    def require_suitable(self, problem: Problem) -> None:
        self._steps(problem)
        if self.measure == "masking":
            require_threshold(problem)

    def perturb(self, problem: Problem) -> Tensor:
        build = self._under_threshold if self.measure == "masking" else self._in_ball
        stage, state = build(problem, self._steps(problem))
        state = state.select(sent(_need_a_search(problem), state.rows.device))
        kept = descend(stage, state)
        if self.num_iter is None and problem.targeted and not problem.is_random and len(state.rows):
            for _ in range(_MOST_ROUNDS - 1):
                state = resumed(state, kept)
                if not len(state.rows):
                    break
                kept = descend(replace(stage, name="again"), state, kept)
        return kept.delta

    def _steps(self, problem: Problem) -> int:
        usual = max(tuning.steps for tuning in problem.ensemble.tunings)
        usual = _BREAKING_STEPS if problem.goals[0].least_lost else usual
        default = 1000 if self.rooms else 300 if problem.is_random else usual
        return steps_within(self.num_iter, problem, default)

    def _objective(self, problem: Problem, steps: int) -> Objective:
        untargeted = recipes.losing_words(problem) if self.words_lost else None
        return shaped_objective(problem, untargeted, haste(steps))

    def _in_ball(self, problem: Problem, steps: int) -> tuple[Stage, State]:
        norm = math.inf if self.measure == "peak" else 2
        level, first = norms.size(problem.clean, norm), recipes.first_bound_db(problem, norm, steps)
        course = recipes.edge_search if problem.goals[0].least_lost else recipes.ball_search
        stage = Stage(
            objective=self._objective(problem, steps),
            stepper=recipes.stepper_toward(problem, norm, steps, shrinks=True),
            constraint=Ball(norm),
            schedules=[course(steps, ceiling=level)],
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
            objective=self._objective(problem, steps),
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


def _need_a_search(problem: Problem) -> list[bool]:
    """Not a clip that meets its goal as it is, unless a target must also survive a channel."""
    is_dry = not (problem.targeted and problem.channel)
    return [
        not (is_dry and goal.verdict(clean, clean) == "already met")
        for goal, *hearings in zip(problem.goals, *problem.hearings, strict=True)
        for clean in [[hearing.transcript for hearing in hearings]]
    ]
