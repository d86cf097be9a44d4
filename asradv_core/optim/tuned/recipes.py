"""The tuned constants of our attacks. docs/algorithms.md says how they were found."""

import math

from torch import Tensor

from asradv_core.optim.steppers import Adam, Stepper
from asradv_core.optim.tuned.masked import Envelope, EnvelopeAdam
from asradv_core.optim.tuned.search import BoundSearch, Momentum, Pace, RateSearch, ScaledAdam

FIRST_BOUND_DB = {math.inf: -30.5, 2: -18.0}
"""By norm, the first bound against the clip's own norm."""
FIRST_NOISY_BOUND_DB = {math.inf: -24.0, 2: -12.0}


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


def ball_search(steps: int, ceiling: Tensor) -> BoundSearch:
    """The course of a ball's radius."""
    return BoundSearch(
        steps=steps,
        first_loss=8.5,
        last_loss=3.4,
        after_success=(1.75, 1.0),
        gain=0.145,
        most_up=0.11,
        most_down=0.42,
        rescue=0.3,
        ceiling=ceiling,
    )


def envelope_stepper(envelope: Envelope, steps: int) -> Stepper:
    """Toward a goal, under the masking threshold."""
    return EnvelopeAdam(envelope, Pace(steps, first=0.81, last=0.07, loss_power=0.42))


def envelope_search(steps: int, ceiling: Tensor) -> BoundSearch:
    """The course of the floor that is added to the threshold."""
    return BoundSearch(
        steps=steps,
        first_loss=6.8,
        last_loss=2.3,
        after_success=(2.5, 0.96),
        gain=0.17,
        most_up=0.12,
        most_down=0.87,
        rescue=0.67,
        rescales=False,
        ceiling=ceiling,
    )


def escape_stepper(norm: float, steps: int) -> Stepper:
    """Away from a text, inside a fixed ball."""
    return Momentum(norm, Pace(steps, first=0.9, last=0.12), decay=0.5)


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
