"""Everything that changes during a descent, indexed by row."""

from dataclasses import dataclass, field, fields

import torch
from torch import Tensor

from asradv_core.optim.problem import Problem


@dataclass
class State:
    """The rows still being attacked. Dropping finished rows is one `select`."""

    rows: Tensor
    """Each row's place in the problem."""
    delta: Tensor
    bound: Tensor
    """The constraint's radius."""
    weight: Tensor
    """The penalty's weight."""
    step_scale: Tensor
    memory: dict[str, Tensor] = field(default_factory=dict)
    """What steppers, schedules and losses remember between steps."""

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
        selected.memory = {name: tensor[keep] for name, tensor in self.memory.items()}
        return selected

    def average(self, name: str, value: Tensor, decay: float, step: int) -> Tensor:
        """Update the named moving average, and return it without its bias toward zero."""
        self.memory[name] = decay * self.memory.get(name, 0.0) + (1 - decay) * value
        return self.memory[name] / (1 - decay ** (step + 1))
