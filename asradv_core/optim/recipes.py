"""The tuned constants of our attacks. docs/algorithms.md says how they were found."""

import math

from torch import Tensor

from asradv_core.optim.masked import Envelope, EnvelopeAdam
from asradv_core.optim.search import BoundSearch, Momentum, Pace, ScaledAdam
from asradv_core.optim.steppers import Adam, Stepper

FIRST_BOUND_DB = {math.inf: -32.0, 2: -20.0}


def ball_stepper(norm: float, steps: int) -> Stepper:
    if norm == math.inf:
        return ScaledAdam(norm, Pace(steps, 0.52, 0.12, 0.3), Adam((0.7, 0.85), 0.01, power=1.3))
    return ScaledAdam(norm, Pace(steps, 0.35, 0.08, 0.3), Adam((0.7, 0.9), 0.01, power=0.6))


def ball_search(steps: int, ceiling: Tensor) -> BoundSearch:
    return BoundSearch(
        steps=steps,
        first_loss=11.0,
        last_loss=3.0,
        after_success=(2.6, 0.86),
        gain=0.2,
        most_up=0.1,
        most_down=0.45,
        rescue=0.3,
        hurry=1.2,
        ceiling=ceiling,
    )


def envelope_stepper(envelope: Envelope, steps: int) -> Stepper:
    return EnvelopeAdam(envelope, Pace(steps, 0.82, 0.06, 0.42))


def envelope_search(steps: int, ceiling: Tensor) -> BoundSearch:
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
    return Momentum(norm, Pace(steps, 0.9, 0.12), decay=0.5)
