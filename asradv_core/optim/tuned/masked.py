"""Descent in the STFT domain, inside an envelope that follows the masking threshold."""

from dataclasses import dataclass

import torch
from torch import Tensor

from asradv_core.audio import masking
from asradv_core.optim import norms
from asradv_core.optim.audibility import Audibility, centred_spectrum
from asradv_core.optim.probe import Probe
from asradv_core.optim.problem import Problem
from asradv_core.optim.state import State
from asradv_core.optim.steppers import Adam, StepSize, step_size
from asradv_core.tensors import overlap_add

FIRST_FLOOR = 10 ** (39 / 20)
"""An amplitude on the threshold's scale, where the clip's loudest cell is 96 dB."""

_SNR_DB = 20.0
# A cell may hold this share of its threshold's power.
_THRESHOLD_SHARE = 0.88
# In the size of a step, a threshold counts as at most this share of the clip's mean power.
_STEP_CAP = 0.14
# The powers of a cell's relative room by which its gradient and its step are weighted.
_GRADIENT_TILT, _STEP_TILT = 0.75, -0.28
_ADAM = Adam(betas=(0.75, 0.97), epsilon=0.045)
# Each round of clipping removes this multiple of the excess, because overlapping cells undo some.
_ROUNDS, _OVERSHOOT = 4, 1.9


class Envelope:
    """Each cell may hold most of its threshold plus a floor, the square of the state's bound.

    l_theta is about that floor, so shrinking the bound minimises it. The threshold alone would
    allow a perturbation nearly as loud as the speech, so the SNR is held at 20 dB as well, unless
    the goal has needed more than the first floor.
    """

    def __init__(self, problem: Problem) -> None:
        self.audibility = Audibility(problem, masking.REFERENCE_MARGIN_DB)
        self.mask = problem.mask
        self.radius = norms.size(problem.clean, 2) * 10 ** (-_SNR_DB / 20)
        self.real = self.audibility.real[..., None]
        speech = masking.power(centred_spectrum(problem.clean)) * self.audibility.scale
        self.step_cap = _STEP_CAP * _mean(speech, self.real)
        window = torch.hann_window(masking.WINDOW, device=problem.clean.device)
        self._window = window
        self._overlap = _overlap_add(self.real * window.square(), self.mask.shape[1]).clamp(
            min=1e-3
        )

    def amplitude(self, state: State, cap: Tensor | None = None) -> Tensor:
        theta = self.audibility.theta[state.rows]
        allowed = _THRESHOLD_SHARE * (theta if cap is None else theta.minimum(cap))
        floor = state.bound[:, None, None].square()
        return ((allowed + floor) / self.audibility.scale[state.rows]).sqrt()

    def signal(self, cells: Tensor, state: State) -> Tensor:
        """The signal whose `centred_spectrum` is nearest to the cells."""
        frames = torch.fft.irfft(cells) * (self._window * self.real[state.rows])
        summed = _overlap_add(frames, self.mask.shape[1])
        return summed / self._overlap[state.rows] * self.mask[state.rows]

    def __call__(self, state: State) -> Tensor:
        """The constraint. Cells overlap, so a few rounds of clipping only approach the envelope."""
        delta, limit = state.delta, self.amplitude(state)
        for _ in range(_ROUNDS):
            cells = centred_spectrum(delta)
            excess = cells * (1 - limit * (masking.power(cells) + 1e-30).rsqrt()).relu()
            delta = delta - _OVERSHOOT * self.signal(excess, state)
        radius = self.radius[state.rows] * (state.bound / FIRST_FLOOR).clamp(min=1)
        return norms.project(delta, 2, radius)


@dataclass(frozen=True)
class EnvelopeAdam:
    """Adam for each STFT cell, in steps that are a share of the envelope there."""

    envelope: Envelope
    size: StepSize

    def __call__(self, state: State, probe: Probe, step: int) -> Tensor:
        real = self.envelope.real[state.rows]
        amplitude = self.envelope.amplitude(state, self.envelope.step_cap[state.rows])
        shape = amplitude / _mean(amplitude, real)
        gradient = centred_spectrum(norms.direction(probe.gradient, 2)) * shape**_GRADIENT_TILT
        gradient = gradient * (_mean(masking.power(gradient), real) + 1e-30).rsqrt()
        cells = amplitude * shape**_STEP_TILT * _ADAM(state, gradient, step)
        return step_size(self.size, state, probe, step) * self.envelope.signal(cells, state)


def _mean(cells: Tensor, real: Tensor) -> Tensor:
    return (cells * real).mean(dim=2, keepdim=True).sum(1, keepdim=True) / real.sum(1, keepdim=True)


def _overlap_add(frames: Tensor, width: int) -> Tensor:
    return overlap_add(frames, masking.HOP)[:, masking.WINDOW // 2 :][:, :width]
