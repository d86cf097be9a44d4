"""Loss, success and gradient, all from one pass through each model."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product

import torch
from torch import Tensor

from asradv_core.errors import GradientError, SettingError
from asradv_core.host import listed
from asradv_core.models.scores import Scores
from asradv_core.optim import norms
from asradv_core.optim.losses import Loss, LossWithMemory, usual_loss
from asradv_core.optim.probe import Probe
from asradv_core.optim.problem import Problem, Spellings
from asradv_core.optim.state import State
from asradv_core.toolkit.kernels import Fidelity

Measure = Callable[[Tensor, State], Tensor]
"""A figure for each row of a perturbation."""


@dataclass(frozen=True)
class Quorum:
    """Success as Qin et al. count it in rooms: `needed` of `draws`, tested every so many steps."""

    needed: int
    draws: int
    every: int


@dataclass(frozen=True)
class Objective:
    """What a descent lowers: the mean of `loss` over models and draws, plus a weighted penalty.

    Args:
        problem: the attack's.
        loss: from one model's `Scores` to a value for each row, lower being better for the attack.
            By default the model's training loss toward a target, or its negative if untargeted.
        penalty: `penalty(delta, state)`, a value for each row that `state.weight` multiplies.
        fidelity: what a fast path must keep: "exact", "logits" or "rough".
    """

    problem: Problem
    loss: Loss | LossWithMemory | None = None
    penalty: Measure | None = None
    fidelity: Fidelity | None = "exact"
    shaping: tuple[float, float] = (0.0, 0.0)
    """How far a fast path may smooth the gradient, at the first step and at the last."""
    temperature: tuple[float, float] = (1.0, 1.0)
    """Of the default loss, at the first step and at the last."""
    slack: float | None = None
    """If given, the default loss is `spread_nll`, whose slack grows to this at the last step."""
    balanced: bool = False
    """Weigh models by their loss alone, so that the steepest cannot drown the others."""
    quorum: Quorum | None = None
    spellings: Spellings | None = None
    """Other tokens for the same texts."""

    @property
    def may_misjudge(self) -> bool:
        """Whether the stock model may not share a probe's verdict."""
        is_rough = any(tuning.rough for tuning in self.problem.ensemble.tunings)
        return self.fidelity == "rough" or (self.fidelity == "logits" and is_rough)

    def probe(
        self, state: State, step: int = 0, steps: int = 1, *, differentiate: bool = True
    ) -> Probe:
        """The loss, the gradient and the verdict at the state's perturbation."""
        problem, rows = self.problem, listed(state.rows)
        probe = self._passes(
            state, rows, problem.draws_per_step, step / max(steps, 1), differentiate
        )
        if differentiate:
            self._note(rows, probe.loss, probe.gradient)
        if differentiate and self.penalty:
            with torch.enable_grad():
                delta = probe.delta.clone().requires_grad_()
                found = _gradient(state.weight * self.penalty(delta, state), delta, "the penalty")
            probe.gradient += found * problem.mask[state.rows]
        if self.quorum:
            due = step == steps or (step > 0 and step % self.quorum.every == 0)
            probe.met = self._poll(state, self.quorum) if due else state.rows < 0
        return probe

    def _passes(
        self, state: State, rows: list[int], count: int, fraction: float, differentiate: bool
    ) -> Probe:
        problem, models = self.problem, self.problem.ensemble.models
        delta = problem.rounded(state.delta).detach().requires_grad_(differentiate)
        loss, gradient, found = torch.zeros_like(state.bound), torch.zeros_like(delta), []
        passes = list(product([problem.draw(rows) for _ in range(count)], range(len(models))))
        shaping = self.shaping[0] + (self.shaping[1] - self.shaping[0]) * fraction
        score = partial(problem.score, rows=rows, spellings=self.spellings, fidelity=self.fidelity)

        # One model and one draw at a time, so that memory does not grow with their number.
        with torch.set_grad_enabled(differentiate):
            for number, (draws, index) in enumerate(passes):
                found.append(score(delta, index, draws=draws, shaping=shaping, number=number))
                share = self._loss(found[-1], state, index, fraction) / len(passes)
                if differentiate:
                    part = _gradient(share, delta, models[index].name)
                    gradient += self._weighed(part.where(problem.mask[state.rows], 0), share)
                loss += share.detach()

        @functools.cache
        @torch.no_grad()
        def unperturbed(number: int) -> Scores:
            draws, index = passes[number]
            return score(0.0, index, draws=draws)

        return Probe(
            problem,
            rows,
            delta.detach(),
            loss,
            gradient,
            found,
            unperturbed,
            self._temperature(fraction),
        )

    def _temperature(self, fraction: float) -> float:
        first, last = self.temperature
        return float(first * (last / first) ** fraction)

    def _loss(self, scores: Scores, state: State, model: int, fraction: float) -> Tensor:
        if isinstance(self.loss, LossWithMemory):
            value = self.loss(scores, state, model)
        elif self.loss:
            value = self.loss(scores)
        else:
            temperature = self._temperature(fraction)
            if self.slack is None:
                value = usual_loss(scores, self.problem.targeted, temperature)
            else:
                clean = [self.problem.hearings[model][row] for row in listed(state.rows)]
                value = scores.spread_nll(temperature, clean, self.slack * fraction)
        if not isinstance(value, Tensor) or value.shape != state.rows.shape:
            got = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else repr(value)
            raise SettingError(
                f"a loss must give a tensor with one value for each row, as scores.nll() does, "
                f"not {got:.40}"
            )
        return value.to(state.delta.device)

    def _poll(self, state: State, quorum: Quorum) -> Tensor:
        """Forward passes on fresh draws, each row only until its answer is certain."""
        hits = torch.zeros_like(state.rows)
        for left in range(quorum.draws, 0, -1):
            undecided = (hits < quorum.needed) & (hits + left >= quorum.needed)
            if undecided.any():
                part = state.select(undecided)
                hits[undecided] += self._passes(part, listed(part.rows), 1, 0.0, False).met
        return hits >= quorum.needed

    def _weighed(self, gradient: Tensor, loss: Tensor) -> Tensor:
        if not self.balanced:
            return gradient
        need = loss.detach().clamp(min=1e-3).sqrt()[:, None] if self.problem.targeted else 1
        return norms.direction(gradient, 2) * need

    def _note(self, rows: list[int], loss: Tensor, gradient: Tensor) -> None:
        losses, sizes = torch.stack([loss, gradient.abs().amax(dim=1)]).tolist()
        # sign() would turn NaN into a quiet failure to attack.
        if not all(map(math.isfinite, sizes)):
            names = " or ".join(model.name for model in self.problem.ensemble.models)
            raise GradientError(
                f"the gradient of {names} is NaN or infinite; look for a square root or a "
                "logarithm of zero in its front end, with `asradv check`"
            )
        self.problem.monitor.note(rows, losses, sizes)


def _gradient(loss: Tensor, delta: Tensor, source: str) -> Tensor:
    found = loss.requires_grad and torch.autograd.grad(loss.sum(), delta, allow_unused=True)[0]
    if not isinstance(found, Tensor):
        raise GradientError(
            f"no gradient reaches the audio through {source}; its front end must stay in torch, "
            "outside no_grad and without detach()"
        )
    return found
