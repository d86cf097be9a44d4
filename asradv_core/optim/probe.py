"""What one step's passes showed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from asradv_core.models.ctc import collapse
from asradv_core.optim.losses import Output
from asradv_core.optim.problem import Problem

# A lead smaller than this may be reversed by another machine's rounding.
_NEAR_TIE = 0.01


@dataclass
class Probe:
    """Text is decoded only if something asks for it."""

    problem: Problem
    rows: list[int]
    delta: Tensor
    """The perturbation as the models heard it: rounded."""
    loss: Tensor
    """Without the penalty, and averaged over models and draws."""
    gradient: Tensor
    outputs: list[Output]
    """For each draw, one for each model."""
    unperturbed: Callable[[int], list[str]]
    """The transcripts that the numbered output would have had without the perturbation."""

    @cached_property
    def readings(self) -> list[list[list[str]]]:
        """[output][row]: the transcript, then the one with near ties reversed if that differs."""
        return [_readings(output) for output in self.outputs]

    @cached_property
    def hits(self) -> Tensor:
        """(draws, rows): whether the goal is met on every model, and not by a near tie."""
        verdicts = torch.tensor([self._verdicts(i) for i in range(len(self.outputs))])
        by_draw = verdicts.view(-1, len(self.problem.models.backends), len(self.rows))
        return by_draw.all(dim=1).to(self.delta.device)

    @cached_property
    def met(self) -> Tensor:
        return self.hits.all(dim=0)

    @cached_property
    def word_errors(self) -> Tensor:
        """Against the goal's text, summed over the outputs."""
        counts = [
            [
                self.problem.goals[row].errors(texts[0], self._clean(output, row))
                for row, texts in zip(self.rows, readings, strict=True)
            ]
            for output, readings in zip(self.outputs, self.readings, strict=True)
        ]
        return torch.tensor(counts).sum(dim=0).to(self.delta.device)

    def _verdicts(self, number: int) -> list[bool]:
        problem, output = self.problem, self.outputs[number]
        # An error that the channel causes anyway is no success.
        compares = not problem.targeted and (problem.channel or problem.is_random)
        passed = self.unperturbed(number) if compares else [None] * len(self.rows)
        return [
            all(problem.goals[row].is_met(text, self._clean(output, row), anyway) for text in texts)
            for row, texts, anyway in zip(self.rows, self.readings[number], passed, strict=True)
        ]

    def _clean(self, output: Output, row: int) -> str:
        return "" if self.problem.targeted else self.problem.hearings[output.model][row].text


def _readings(output: Output) -> list[list[str]]:
    emissions, vocabulary = output.emissions, output.vocabulary
    top = emissions.logits.topk(2, dim=-1)
    tied = top.values[..., 0] - top.values[..., 1] < max(emissions.tolerance, _NEAR_TIE)
    best = emissions.logits.argmax(dim=-1)
    other = (
        (top.indices.sum(dim=-1) - best).clamp(0, emissions.logits.shape[2] - 1).where(tied, best)
    )
    pairs = zip(
        collapse(best, emissions.lengths, vocabulary.blank),
        collapse(other, emissions.lengths, vocabulary.blank),
        strict=True,
    )
    return [
        [vocabulary.decode(ids) for ids in (pair if pair[0] != pair[1] else pair[:1])]
        for pair in pairs
    ]
