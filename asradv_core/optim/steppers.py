"""How a gradient becomes a step."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from asradv_core.optim.probe import Probe
from asradv_core.optim.state import State

Stepper = Callable[[State, Probe, int], Tensor]
"""Gives what to subtract from the perturbation at that step."""

StepSize = float | Tensor | Callable[[State, Probe, int], Tensor | float]
"""A constant, one value for each row of the problem, or a rule."""


def step_size(size: StepSize, state: State, probe: Probe, step: int) -> Tensor:
    """(rows, 1), including the factor by which schedules have shrunk each row's step."""
    if isinstance(size, Tensor):
        size = size[state.rows]
    elif callable(size):
        size = size(state, probe, step)
    return (state.step_scale * size)[:, None]


@dataclass(frozen=True)
class NormalizedStep:
    """The stepper whose steps have a fixed length in a norm: the gradient's sign for L-inf.

    Args:
        norm: `math.inf`, 2 or 1.
        size: a number, a tensor with one for each row, or a function of `(state, probe, step)`.
    """

    norm: float
    size: StepSize

    def __call__(self, state: State, probe: Probe, step: int) -> Tensor:
        way = probe.problem.steepest(probe.gradient, self.norm, state.rows)
        return step_size(self.size, state, probe, step) * way


@dataclass(frozen=True)
class Adam:
    """Turns gradients, real or complex, into Adam's direction (Kingma and Ba, 2015)."""

    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8
    power: float = 1.0
    """On the divisor. Above 1 favours coordinates with a weak gradient; 0 is plain momentum."""

    def __call__(self, state: State, gradient: Tensor, step: int) -> Tensor:
        mean = state.average("mean gradient", gradient, self.betas[0], step)
        square = state.average(
            "mean square", (gradient * gradient.conj()).real, self.betas[1], step
        )
        return mean / (square.sqrt() + self.epsilon) ** self.power


@dataclass(frozen=True)
class AdamStep:
    """The stepper that follows Adam, with its authors' defaults.

    Args:
        size: the learning rate, in any form that `NormalizedStep` takes.
    """

    size: StepSize

    def __call__(self, state: State, probe: Probe, step: int) -> Tensor:
        return step_size(self.size, state, probe, step) * Adam()(state, probe.gradient, step)
