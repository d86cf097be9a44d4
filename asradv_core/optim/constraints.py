"""Sets that a perturbation is kept in. The loop adds the valid range of audio to each."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from asradv_core.optim import norms
from asradv_core.optim.state import State

Constraint = Callable[[State], Tensor]
"""Gives the state's perturbation, moved into the set."""


@dataclass(frozen=True)
class Ball:
    """The ball whose radius is the state's bound."""

    norm: float

    def __call__(self, state: State) -> Tensor:
        return norms.project(state.delta, self.norm, state.bound)


def unconstrained(state: State) -> Tensor:
    return state.delta
