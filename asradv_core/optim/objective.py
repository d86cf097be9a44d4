"""Loss, success and gradient, all from one pass through each model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from asradv_core.backend import Fidelity
from asradv_core.ctc import Emissions, Tokens, collapse
from asradv_core.errors import GradientError
from asradv_core.goals import Goal
from asradv_core.optim import norms
from asradv_core.optim.losses import Loss, Output, signed_ctc
from asradv_core.optim.problem import Problem
from asradv_core.optim.state import State

Measure = Callable[[Tensor, State], Tensor]
"""A figure for each row of a perturbation."""

# A lead smaller than this may be reversed by another machine's rounding.
_NEAR_TIE = 0.01


@dataclass
class Probe:
    """What one pass showed. Text is decoded only if something asks for it."""

    problem: Problem
    rows: list[int]
    delta: Tensor
    """The perturbation as the models heard it: rounded."""
    loss: Tensor
    """Without the penalty, and averaged over models."""
    gradient: Tensor
    outputs: list[Output]

    @cached_property
    def readings(self) -> list[list[list[str]]]:
        """[output][row]: the transcript, then the one with near ties reversed if that differs."""
        return [_readings(output) for output in self.outputs]

    @cached_property
    def met(self) -> Tensor:
        """Whether the goal is met on every model, and not by a near tie."""
        verdicts = [
            all(goal.is_met(text, clean) for texts, clean in heard for text in texts)
            for goal, heard in zip(self._goals, self._heard, strict=True)
        ]
        return torch.tensor(verdicts, device=self.delta.device)

    @cached_property
    def word_errors(self) -> Tensor:
        """Against the goal's text, summed over models."""
        counts = [
            sum(goal.errors(texts[0], clean) for texts, clean in heard)
            for goal, heard in zip(self._goals, self._heard, strict=True)
        ]
        return torch.tensor(counts, device=self.delta.device)

    @property
    def _goals(self) -> list[Goal]:
        return [self.problem.goals[row] for row in self.rows]

    @cached_property
    def _heard(self) -> list[list[tuple[list[str], str]]]:
        """[row][output]: the readings, beside that model's transcript of the clean clip."""
        problem = self.problem
        return [
            [
                (texts[i], "" if problem.targeted else problem.hearings[output.model][row].text)
                for output, texts in zip(self.outputs, self.readings, strict=True)
            ]
            for i, row in enumerate(self.rows)
        ]


@dataclass(frozen=True)
class Objective:
    """The mean of `loss` over the models, plus the state's weight times `penalty`."""

    problem: Problem
    loss: Loss = signed_ctc
    penalty: Measure | None = None
    fidelity: Fidelity = "exact"
    shaping: tuple[float, float] = (0.0, 0.0)
    """How far a fast path may smooth the gradient, at the first step and at the last."""
    balanced: bool = False
    """Weigh models by their loss alone, so that the steepest cannot drown the others."""

    def probe(self, state: State, fraction: float = 0.0, *, differentiate: bool = True) -> Probe:
        problem, rows = self.problem, state.rows.tolist()
        delta = problem.rounded(state.delta).detach().requires_grad_(differentiate)
        clean, lengths = problem.clean[state.rows], problem.lengths[state.rows]
        count = len(problem.models.backends)
        loss, gradient, outputs = torch.zeros_like(state.bound), torch.zeros_like(delta), []

        shaping = self.shaping[0] + (self.shaping[1] - self.shaping[0]) * fraction

        # One model at a time, so that memory does not grow with their number.
        with torch.set_grad_enabled(differentiate):
            for index in range(count):
                emissions = problem.models.emissions(
                    index, clean + delta, lengths, self.fidelity, shaping
                )
                output = self._output(index, emissions, state, rows)
                share = self.loss(output, state) / count
                if differentiate:
                    found = _gradient(share, delta, problem.models.backends[index].name)
                    gradient += self._weighed(found.where(problem.mask[state.rows], 0), share)
                loss += share.detach()
                emissions = output.emissions._replace(logits=output.emissions.logits.detach())
                outputs.append(output._replace(emissions=emissions))
            if differentiate:
                self._note(rows, count, loss, gradient)
            if differentiate and self.penalty:
                penalty = state.weight * self.penalty(delta, state)
                gradient += _gradient(penalty, delta, "the penalty") * problem.mask[state.rows]
        return Probe(problem, rows, delta.detach(), loss, gradient, outputs)

    def _output(self, index: int, emissions: Emissions, state: State, rows: list[int]) -> Output:
        problem = self.problem
        problem.require_fit(index, rows, emissions)
        tokens = Tokens(*(tensor[state.rows] for tensor in problem.tokens[index]))
        vocabulary = problem.models.backends[index].vocabulary
        return Output(index, vocabulary, emissions, tokens, problem.targeted)

    def _weighed(self, gradient: Tensor, loss: Tensor) -> Tensor:
        if not self.balanced:
            return gradient
        need = loss.detach().clamp(min=1e-3).sqrt()[:, None] if self.problem.targeted else 1
        return norms.direction(gradient, 2) * need

    def _note(self, rows: list[int], passes: int, loss: Tensor, gradient: Tensor) -> None:
        sizes = gradient.abs().amax(dim=1)
        # sign() would turn NaN into a quiet failure to attack.
        if not sizes.isfinite().all():
            names = " or ".join(model.name for model in self.problem.models.backends)
            raise GradientError(
                f"the gradient of {names} is NaN or infinite; look for a square root or a "
                "logarithm of zero in its front end, with `asradv check`"
            )
        self.problem.monitor.note(rows, passes, loss.tolist(), sizes.tolist())


def _gradient(loss: Tensor, delta: Tensor, source: str) -> Tensor:
    found = loss.requires_grad and torch.autograd.grad(loss.sum(), delta, allow_unused=True)[0]
    if not isinstance(found, Tensor):
        raise GradientError(
            f"no gradient reaches the audio through {source}; its front end must stay in torch, "
            "outside no_grad and without detach()"
        )
    return found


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
