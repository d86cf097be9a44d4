"""Perturbations that use no gradient, for an attack to be compared with."""

from dataclasses import dataclass

import torch
from torch import Tensor

from asradv_core.attacks.budgeted import BudgetedAttack
from asradv_core.optim.problem import Problem
from asradv_core.settings import one_of, setting
from asradv_core.tensors import fit, pad, unpad


@dataclass(frozen=True, kw_only=True)
class WhiteNoise(BudgetedAttack):
    """Gaussian noise that spends the whole budget: the baseline that any attack must beat.

    It needs no gradient, so it takes any `Transcriber`.
    """

    norm: float = setting(2, "only 2", one_of(2))
    needs_gradient = False

    def perturb(self, problem: Problem) -> Tensor:
        noise = problem.per_row(lambda generator, length: generator.standard_normal(length))
        return self.radius(problem)[:, None] * problem.steepest(noise, 2)


@dataclass(frozen=True, kw_only=True)
class Kenansville(BudgetedAttack):
    """Remove the clip's weakest DFT bins until the budget is spent (Abdullah et al., 2021).

    It needs no gradient, so it takes any `Transcriber`. Where it beats an attack that uses the
    gradient, the gradient is misleading that attack.
    """

    norm: float = setting(2, "only 2", one_of(2))
    needs_gradient = False
    citation = "Abdullah et al., 2021"

    def perturb(self, problem: Problem) -> Tensor:
        rows = zip(unpad(problem.clean, problem.lengths), self.radius(problem), strict=True)
        removed, _ = pad([_weakest_part(row, float(radius)) for row, radius in rows])
        return -fit(removed, problem.clean.shape[1])


def _weakest_part(signal: Tensor, radius: float) -> Tensor:
    bins = torch.fft.rfft(signal.cpu().double(), norm="ortho")
    strength = bins.abs().square()
    # Every bin but the first, and an even length's last, stands for its mirror image too.
    energy = strength.clone()
    energy[1 : (len(signal) + 1) // 2] *= 2
    order = strength.argsort(stable=True)
    bins[order[energy[order].cumsum(0) > radius**2]] = 0
    return torch.fft.irfft(bins, len(signal), norm="ortho").to(signal)
