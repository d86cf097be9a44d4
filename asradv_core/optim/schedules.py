"""The papers' rules for changing a bound or a weight as a descent goes on."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch

from asradv_core.optim import norms
from asradv_core.optim.probe import Probe
from asradv_core.optim.state import State

Schedule = Callable[[State, Probe, int], None]


def is_due(step: int, every: int) -> bool:
    """Whether `step` steps have been taken, and that is a multiple of `every`."""
    return step > 0 and step % every == 0


@dataclass(frozen=True)
class ShrinkBound:
    """After a success the bound becomes `factor` times min(bound, max|delta|).

    The perturbation is rescaled to the new bound rather than clipped, and the step with it.
    """

    factor: float
    every: int

    def __call__(self, state: State, probe: Probe, step: int) -> None:
        if not is_due(step, self.every):
            return
        used = torch.minimum(state.bound, norms.size(state.delta, math.inf))
        state.bound = (self.factor * used).where(probe.met, state.bound)
        ratio = torch.where(probe.met, self.factor, 1.0)
        state.step_scale = state.step_scale * ratio
        state.delta = state.delta * ratio[:, None]


@dataclass(frozen=True)
class AdaptWeight:
    """Qin et al.'s schedule: raise the penalty's weight on success, and lower it on failure.

    Args:
        increase: the factor after a success, applied every `increase_every` steps.
        decrease: the factor after a failure, applied every `decrease_every` steps.
        floor: the lowest weight.
    """

    increase: float
    increase_every: int
    decrease: float
    decrease_every: int
    floor: float

    def __call__(self, state: State, probe: Probe, step: int) -> None:
        if is_due(step, self.increase_every):
            # The ceiling only keeps a goal that is always met from overflowing the weight.
            raised = (state.weight * self.increase).clamp(max=1e6)
            state.weight = raised.where(probe.met, state.weight)
        if is_due(step, self.decrease_every):
            lowered = (state.weight * self.decrease).clamp(min=self.floor)
            state.weight = state.weight.where(probe.met, lowered)
