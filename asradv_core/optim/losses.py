"""The papers' losses on one model's scores, one value a row. Lower is better for the attack."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from asradv_core.host import listed
from asradv_core.models.scores import Scores
from asradv_core.optim.state import State
from asradv_core.tensors import fit

Loss = Callable[[Scores], Tensor]


class LossWithMemory(ABC):
    """A loss that keeps something between steps, in the state's `memory`."""

    @abstractmethod
    def __call__(self, scores: Scores, state: State, model: int) -> Tensor: ...


def usual_loss(scores: Scores, targeted: bool, temperature: float = 1.0) -> Tensor:
    """The model's own training loss toward a target, or its negative to get away from a text."""
    if targeted:
        return scores.nll(temperature)
    return -scores.nll(temperature, words_only=True)


class HeldLoss(LossWithMemory):
    """Untargeted: zero once the loss is as high as at the first step, so a penalty can win."""

    def __call__(self, scores: Scores, state: State, model: int) -> Tensor:
        loss = usual_loss(scores, targeted=False)
        return (loss - state.memory.setdefault(f"held loss {model}", loss.detach())).relu()


def nll_or_silence(scores: Scores, kappa: float) -> Tensor:
    """Toward a target; for an empty one, the hinge of Carlini and Wagner's Sec. III-F."""
    if all(listed(scores.tokens.lengths)):
        return scores.nll()
    is_empty = scores.tokens.lengths == 0
    return (scores.margins() + kappa).relu().sum(dim=1).where(is_empty, scores.nll())


@dataclass(frozen=True)
class PathMargin(LossWithMemory):
    """Carlini and Wagner's Sec. III-C: a weighted hinge toward the path of the first step."""

    kappa: float

    def __call__(self, scores: Scores, state: State, model: int) -> Tensor:
        memory = state.memory
        if f"path {model}" not in memory:
            memory[f"path {model}"] = scores.path()
        hinge = (scores.margins(memory[f"path {model}"]) + self.kappa).relu()
        weights = memory.setdefault(f"weights {model}", torch.ones_like(hinge))
        # The batch narrows when its longest row has finished.
        hinge = fit(hinge, weights.shape[1])
        memory[f"wrong {model}"] = hinge.detach() > 0
        return (weights * hinge).sum(dim=1)

    @staticmethod
    def double_wrong_choices(state: State, models: int, cap: float) -> None:
        for model in range(models):
            weights, wrong = (state.memory[f"{name} {model}"] for name in ("weights", "wrong"))
            state.memory[f"weights {model}"] = (weights * 2).clamp(max=cap).where(wrong, weights)
