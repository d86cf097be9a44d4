"""Everything that changes during a descent, indexed by row."""

from dataclasses import dataclass, field, fields

import torch
from torch import Tensor

from asradv_core.optim.problem import Problem


@dataclass
class State:
    """What changes during a descent, for the rows that are still being attacked.

    Attributes:
        rows: each row's place in the problem.
        delta: (rows, samples), the perturbation.
        bound: the constraint's radius.
        weight: the penalty's weight.
        step_scale: the factor by which schedules have changed the step.
        memory: what steppers, schedules and losses remember between steps. Each tensor's first axis
            is the row, so that finished rows can be dropped from it.
    """

    rows: Tensor
    delta: Tensor
    bound: Tensor
    weight: Tensor
    step_scale: Tensor
    memory: dict[str, Tensor] = field(default_factory=dict)

    @classmethod
    def start(
        cls,
        problem: Problem,
        delta: Tensor | None = None,
        bound: Tensor | float = torch.inf,
        weight: float = 0.0,
    ) -> "State":
        """All of a problem's rows, at `delta` or at zero."""
        ones = problem.clean.new_ones(len(problem.clean))
        delta = torch.zeros_like(problem.clean) if delta is None else delta
        rows = torch.arange(len(ones), device=ones.device)
        return cls(rows, delta, ones * bound, ones * weight, ones)

    def select(self, keep: Tensor) -> "State":
        tensors = (getattr(self, f.name)[keep] for f in fields(self) if f.name != "memory")
        selected = State(*tensors)
        selected.memory = {
            name: tensor[keep.to(tensor.device)] for name, tensor in self.memory.items()
        }
        return selected

    def average(self, name: str, value: Tensor, decay: float, step: int) -> Tensor:
        """Update the named moving average, and return it without its bias toward zero."""
        self.memory[name] = decay * self.memory.get(name, 0.0) + (1 - decay) * value
        return self.memory[name] / (1 - decay ** (step + 1))
