"""Everything that changes during a descent, indexed by row."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from asradv_core.host import listed, sent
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
        rows = sent(list(range(len(ones))), ones.device)
        return cls(rows, delta, ones * bound, ones * weight, ones)

    def select(self, keep: Tensor) -> "State":
        """The rows in which `keep` is true."""
        places, rows = [place for place, kept in enumerate(listed(keep)) if kept], listed(self.rows)

        def chosen(tensor: Tensor) -> Tensor:
            return tensor[sent(places, tensor.device, torch.long)]

        return State(
            sent([rows[place] for place in places], self.rows.device, torch.long),
            chosen(self.delta),
            chosen(self.bound),
            chosen(self.weight),
            chosen(self.step_scale),
            {name: chosen(tensor) for name, tensor in self.memory.items()},
        )

    def average(self, name: str, value: Tensor, decay: float, step: int) -> Tensor:
        """Update the named moving average, and return it without its bias toward zero."""
        self.memory[name] = decay * self.memory.get(name, 0.0) + (1 - decay) * value
        return self.memory[name] / (1 - decay ** (step + 1))
