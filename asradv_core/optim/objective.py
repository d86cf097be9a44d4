"""Loss, success and gradient, all from one pass through each model."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from asradv_core.errors import GradientError
from asradv_core.models.ctc import Emissions, Tokens, greedy_decode
from asradv_core.optim import norms
from asradv_core.optim.losses import Loss, Output, signed_ctc
from asradv_core.optim.probe import Probe
from asradv_core.optim.problem import Problem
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
    """The mean of `loss` over models and draws, plus the state's weight times `penalty`."""

    problem: Problem
    loss: Loss = signed_ctc
    penalty: Measure | None = None
    fidelity: Fidelity = "exact"
    shaping: tuple[float, float] = (0.0, 0.0)
    """How far a fast path may smooth the gradient, at the first step and at the last."""
    balanced: bool = False
    """Weigh models by their loss alone, so that the steepest cannot drown the others."""
    quorum: Quorum | None = None

    def probe(
        self, state: State, step: int = 0, steps: int = 1, *, differentiate: bool = True
    ) -> Probe:
        problem, rows = self.problem, state.rows.tolist()
        shaping = self.shaping[0] + (self.shaping[1] - self.shaping[0]) * step / max(steps, 1)
        probe = self._passes(state, rows, problem.draws_per_step, shaping, differentiate)
        if differentiate:
            self._note(rows, len(probe.outputs), probe.loss, probe.gradient)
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
        self, state: State, rows: list[int], count: int, shaping: float, differentiate: bool
    ) -> Probe:
        problem, backends = self.problem, self.problem.models.backends
        delta = problem.rounded(state.delta).detach().requires_grad_(differentiate)
        loss, gradient, outputs = torch.zeros_like(state.bound), torch.zeros_like(delta), []
        passes = list(product([problem.draw(rows) for _ in range(count)], range(len(backends))))
        places = state.rows

        # One model and one draw at a time, so that memory does not grow with their number.
        with torch.set_grad_enabled(differentiate):
            for draws, index in passes:
                emissions = problem.emissions(index, places, delta, draws, self.fidelity, shaping)
                output = self._output(index, emissions, state, rows)
                share = self.loss(output, state) / len(passes)
                if differentiate:
                    found = _gradient(share, delta, backends[index].name)
                    gradient += self._weighed(found.where(problem.mask[places], 0), share)
                loss += share.detach()
                emissions = emissions._replace(logits=emissions.logits.detach())
                outputs.append(output._replace(emissions=emissions))

        @torch.no_grad()
        def unperturbed(number: int) -> list[str]:
            draws, index = passes[number]
            emissions = problem.emissions(index, places, 0.0, draws, self.fidelity)
            return greedy_decode(emissions, backends[index].vocabulary)

        return Probe(problem, rows, delta.detach(), loss, gradient, outputs, unperturbed)

    def _poll(self, state: State, quorum: Quorum) -> Tensor:
        """Forward passes on fresh draws, each row only until its answer is certain."""
        hits = torch.zeros_like(state.rows)
        for left in range(quorum.draws, 0, -1):
            undecided = (hits < quorum.needed) & (hits + left >= quorum.needed)
            if undecided.any():
                part = state.select(undecided)
                hits[undecided] += self._passes(part, part.rows.tolist(), 1, 0.0, False).met
        return hits >= quorum.needed

    def _output(self, index: int, emissions: Emissions, state: State, rows: list[int]) -> Output:
        problem = self.problem
        problem.require_fit(index, rows, emissions.lengths.tolist(), emissions.logits.shape[2])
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
