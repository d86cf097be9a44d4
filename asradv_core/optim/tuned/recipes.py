"""The tuned constants of our attacks. docs/algorithms.md says how they were found."""

import math

from torch import Tensor

from asradv_core.optim.losses import LossWithMemory
from asradv_core.optim.problem import Problem
from asradv_core.optim.steppers import Adam, Stepper
from asradv_core.optim.tuned.masked import Envelope, EnvelopeAdam
from asradv_core.optim.tuned.search import (
    BoundSearch,
    EdgeSearch,
    Momentum,
    Pace,
    RateSearch,
    ScaledAdam,
    haste,
)
from asradv_core.optim.tuned.shaped import escape
from asradv_core.optim.tuned.spectral import SpectralStep
from asradv_core.optim.tuned.words import ByFamily, LoseWords

_EDGE_STEPS = 60


def stepper_toward(problem: Problem, norm: float, steps: int, *, shrinks: bool = False) -> Stepper:
    """Inside a ball, whichever of the steppers below suits the models and the channel."""
    if problem.is_random:
        return noisy_stepper(norm, steps)
    if problem.goals[0].least_lost and norm == 2:
        return escape_stepper(problem, norm, steps, last=0.06)
    is_whole = norm == 2 and problem.local_snr_db is None
    # On a model that reads the waveform, the weights are tuned only for a shrinking ball.
    is_weighted = is_whole and (problem.ensemble.is_spectral or (shrinks and problem.targeted))
    return spectral_stepper(steps) if is_weighted else ball_stepper(norm, steps)


def first_bound_db(problem: Problem, norm: float, steps: int) -> float:
    """Against the clip's own norm."""
    if problem.is_random:
        return -12.0 if norm == 2 else -24.0
    if problem.goals[0].least_lost:
        return -40.0 if norm == 2 else -50.0
    usual = (-29.0 if problem.ensemble.is_spectral else -18.0) if norm == 2 else -30.5
    # A short run has no time to come down, and reaches its target no sooner for being loud.
    return usual - 7 * haste(steps)


def ball_stepper(norm: float, steps: int) -> Stepper:
    """Toward a goal, inside a ball."""
    if norm == math.inf:
        return ScaledAdam(
            norm,
            Pace(steps, first=0.565, last=0.148, loss_power=0.35),
            Adam(betas=(0.67, 0.83), epsilon=0.01, power=1.4),
        )
    return ScaledAdam(
        norm,
        Pace(steps, first=0.59, last=0.095, loss_power=0.25),
        Adam(betas=(0.62, 0.92), epsilon=0.01, power=0.75),
    )


def spectral_stepper(steps: int) -> Stepper:
    """Toward a goal, inside an L2 ball."""
    return SpectralStep(Pace(steps, first=0.37, last=0.049, loss_power=0.25), decay=0.72)


def ball_search(steps: int, ceiling: Tensor) -> BoundSearch:
    """The course of a ball's radius."""
    return BoundSearch(
        steps=steps,
        first_share=0.9,
        after_success=(1.75, 1.0),
        gain=0.145,
        most_up=0.11,
        most_down=0.42,
        rescue=0.3,
        ceiling=ceiling,
    )


def edge_search(steps: int, ceiling: Tensor) -> EdgeSearch:
    """The same, on the way to losing a share of the words."""
    pace = max(_EDGE_STEPS / steps, 1)
    return EdgeSearch(steps=steps, down=(3.0, 0.4), up=(0.45 * pace, 0.08), ceiling=ceiling)


def envelope_stepper(envelope: Envelope, steps: int) -> Stepper:
    """Toward a goal, under the masking threshold."""
    return EnvelopeAdam(envelope, Pace(steps, first=0.81, last=0.07, loss_power=0.42))


def envelope_search(steps: int, ceiling: Tensor) -> BoundSearch:
    """The course of the floor that is added to the threshold."""
    return BoundSearch(
        steps=steps,
        first_share=0.45,
        last_share=0.7,
        after_success=(2.5, 0.96),
        gain=0.17,
        most_up=0.12,
        most_down=0.87,
        rescue=0.67,
        rescales=False,
        ceiling=ceiling,
    )


def losing_words(problem: Problem) -> LossWithMemory:
    if problem.channel:
        # What must survive a channel, or reach another model, gains from never letting up.
        return ByFamily(LoseWords(problem, temperature=4.0, enough=100.0, follows=False), escape)
    return LoseWords(problem, temperature=1.2, enough=1.5, follows=True)


def escape_stepper(problem: Problem, norm: float, steps: int, last: float = 0.12) -> Stepper:
    """Away from a text, inside a fixed ball."""
    pace = Pace(steps, first=0.9, last=last)
    if norm != 2 or problem.is_random or not problem.ensemble.is_spectral:
        return Momentum(norm, pace, decay=0.5)
    if problem.local_snr_db is not None:
        return SpectralStep(pace, decay=0.5)
    return SpectralStep(Pace(steps, first=0.7, last=last), decay=0.6)


def noisy_stepper(norm: float, steps: int) -> Stepper:
    """Through a random channel, where each step's gradient is only one draw's."""
    return ScaledAdam(
        norm,
        Pace(steps, first=0.6, last=0.1, loss_power=0.3),
        Adam(betas=(0.85, 0.955), epsilon=0.01, power=0.8),
        emphasis=0.3,
    )


def rate_search(steps: int, aim: float, ceiling: Tensor, norm: float | None = None) -> RateSearch:
    """The course of the bound through a random channel."""
    return RateSearch(
        steps=steps,
        aim=aim,
        first_odds=-4.0,
        arrival=0.85,
        gain=15.0,
        norm=norm,
        ceiling=ceiling,
    )
