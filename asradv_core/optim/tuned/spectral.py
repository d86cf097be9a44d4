"""Steps for models that read the logarithm of a spectrum, or have learnt something like it.

Such a model's gradient is largest in the faintest cells of the spectrum, where a small step is
already far too long. So a step is weighted cell by cell, as a Gauss-Newton step would be.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from asradv_core.audio.masking import power
from asradv_core.optim import norms
from asradv_core.optim.probe import Probe
from asradv_core.optim.problem import Problem
from asradv_core.optim.state import State
from asradv_core.optim.steppers import StepSize, step_size
from asradv_core.tensors import overlap_add

_WINDOW_SECONDS = 0.032
_HOPS_PER_WINDOW = 4
# About one mel band. The model sums neighbouring bins, so one bin's own power tells little.
_BINS_AVERAGED = 5
# Under this share of the radius, a perturbation is still free to grow.
_ON_THE_SURFACE = 0.95


@dataclass(frozen=True)
class SpectralStep:
    """Momentum on the weighted gradient, along the surface of an L2 ball or of each frame's.

    Args:
        size: as a share of the ball's radius.
        decay: of the momentum.
    """

    size: StepSize
    decay: float

    def __call__(self, state: State, probe: Probe, step: int) -> Tensor:
        problem, delta = probe.problem, state.delta
        cells = _Cells(
            round(_WINDOW_SECONDS * problem.sample_rate / _HOPS_PER_WINDOW), delta.device
        )
        weights = _weights(cells, state, problem)

        def weighted(signal: Tensor) -> Tensor:
            return (
                cells.signal(cells.of(signal) * weights, delta.shape[1]) * problem.mask[state.rows]
            )

        way = weighted(norms.direction(probe.gradient, 2))
        if problem.local_snr_db is None:
            # Projecting a weighted step would undo the weights, so its outward part is taken off
            # under the same weights. What no longer serves the loss then fades.
            inward = weighted(delta)
            outward = -(way * delta).sum(dim=1) / (inward * delta).sum(dim=1).clamp(min=1e-20)
            is_held = norms.size(delta, 2) > _ON_THE_SURFACE * state.bound
            way = way + (outward.relu() * is_held)[:, None] * inward
        mean = state.average("mean step", norms.direction(way, 2), self.decay, step)
        size = step_size(self.size, state, probe, step) * state.bound[:, None]
        return size * problem.steepest(mean, 2, state.rows)


def _weights(cells: "_Cells", state: State, problem: Problem) -> Tensor:
    """A cell that is fainter than the perturbation's own mean power is at its mercy already."""
    scale = problem.lengths[state.rows, None].sqrt() / state.bound[:, None]
    heard = _smooth_power(cells.of((problem.clean[state.rows] + state.delta) * scale))
    if problem.local_snr_db is None:
        return heard / (heard + 1)
    allowed = heard.mean(dim=2, keepdim=True) * 10 ** (-problem.local_snr_db / 10)
    return heard / (heard + allowed).clamp(min=1e-20)


class _Cells:
    """An STFT in which white noise keeps its power, and no row depends on its padding."""

    def __init__(self, hop: int, device: torch.device) -> None:
        self._hop, self._size = hop, _HOPS_PER_WINDOW * hop
        window = torch.hann_window(self._size, device=device)
        self._window = window / window.norm()

    def of(self, signal: Tensor) -> Tensor:
        padded = functional.pad(signal, (self._size, self._size))
        return torch.fft.rfft(padded.unfold(1, self._size, self._hop) * self._window)

    def signal(self, cells: Tensor, width: int) -> Tensor:
        frames = torch.fft.irfft(cells) * (self._window * self._hop)
        return overlap_add(frames, self._hop)[:, self._size :][:, :width]


def _smooth_power(cells: Tensor) -> Tensor:
    return functional.avg_pool1d(
        power(cells), _BINS_AVERAGED, 1, _BINS_AVERAGED // 2, count_include_pad=False
    )
