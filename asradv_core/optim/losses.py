"""The papers' losses on one model's output, one value a row. Lower is better for the attack."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from asradv_core.models import ctc
from asradv_core.models.ctc import Emissions, Tokens
from asradv_core.optim.state import State
from asradv_core.text.vocabulary import Vocabulary


class Output(NamedTuple):
    """One model's emissions for the rows of a state, and the goal in its tokens."""

    model: int
    vocabulary: Vocabulary
    emissions: Emissions
    tokens: Tokens
    targeted: bool


Loss = Callable[[Output, State], Tensor]


def signed_ctc(output: Output, _: State) -> Tensor:
    """CTC toward a target, or its negative for a reference to get away from."""
    loss = ctc.ctc_loss(output.emissions, output.tokens, output.vocabulary.blank)
    return loss if output.targeted else -loss


def held_ctc(output: Output, state: State) -> Tensor:
    """Untargeted: zero once the CTC loss is as high as at the first step, so a penalty can win."""
    loss = signed_ctc(output, state)
    level = state.memory.setdefault(f"held loss {output.model}", loss.detach())
    return (loss - level).relu()


@dataclass(frozen=True)
class CTCOrSilence:
    """CTC, but for an empty target the hinge of Carlini and Wagner's Sec. III-F."""

    kappa: float

    def __call__(self, output: Output, state: State) -> Tensor:
        loss = signed_ctc(output, state)
        if not output.targeted:
            return loss
        logits = output.emissions.logits
        silent = torch.zeros(logits.shape[2], dtype=torch.bool, device=logits.device)
        silent[list(output.vocabulary.silence)] = True
        hinge = ctc.frame_hinge(output.emissions, silent, self.kappa).sum(dim=1)
        return hinge.where(output.tokens.lengths == 0, loss)


@dataclass(frozen=True)
class PathMargin:
    """Carlini and Wagner's Sec. III-C: a weighted hinge toward the path of the first step."""

    kappa: float

    def __call__(self, output: Output, state: State) -> Tensor:
        logits = output.emissions.logits
        path = state.memory.setdefault(f"path {output.model}", logits.argmax(dim=-1))
        weights = state.memory.setdefault(
            f"frame weights {output.model}", torch.ones_like(path).float()
        )
        on_path = path[..., None] == torch.arange(logits.shape[2], device=logits.device)
        hinge = ctc.frame_hinge(output.emissions, on_path, self.kappa)
        state.memory[f"wrong frames {output.model}"] = hinge.detach() > 0
        return (weights * hinge).sum(dim=1)

    @staticmethod
    def double_wrong_frames(state: State, models: int, cap: float) -> None:
        for model in range(models):
            weights = state.memory[f"frame weights {model}"]
            doubled = (
                (weights * 2).clamp(max=cap).where(state.memory[f"wrong frames {model}"], weights)
            )
            state.memory[f"frame weights {model}"] = doubled
