"""Sets that a perturbation is kept in. The loop adds the valid range of audio to each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from asradv_core.optim import norms
from asradv_core.optim.state import State

Constraint = Callable[[State], Tensor]
"""Gives the state's perturbation, moved into the set."""


@dataclass(frozen=True)
class Ball:
    """The constraint that keeps each row within the state's `bound`.

    Args:
        norm: `math.inf`, 2 or 1.
    """

    norm: float

    def __call__(self, state: State) -> Tensor:
        return norms.project(state.delta, self.norm, state.bound)


def unconstrained(state: State) -> Tensor:
    """The constraint that allows any perturbation.

    The loop still keeps the audio within its valid range.
    """
    return state.delta


class Budget(NamedTuple):
    """A ball that the returned perturbation must lie in."""

    norm: float
    radius: Tensor
