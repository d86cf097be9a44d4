"""The masking thresholds of a batch, as a measure and as a penalty."""

import torch
from torch import Tensor

from asradv_core.audio import masking
from asradv_core.audio.masking import HOP, WINDOW
from asradv_core.optim.problem import Problem
from asradv_core.optim.state import State
from asradv_core.tensors import length_mask, pad, unpad

_EDGE_FRAMES = WINDOW // 2 // HOP


def centred_spectrum(signal: Tensor) -> Tensor:
    """`masking.spectrum` with frames added at both ends, so that it covers every sample."""
    return masking.spectrum(torch.nn.functional.pad(signal, (WINDOW // 2, WINDOW // 2)))


def require_threshold(problem: Problem) -> None:
    for row in unpad(problem.clean, problem.lengths):
        masking.require_measurable(row)


class Audibility:
    """Thresholds on the frames of `centred_spectrum`; an added frame repeats its neighbour's."""

    def __init__(self, problem: Problem, margin_db: float) -> None:
        thresholds = [
            masking.masking_threshold(row, problem.sample_rate)
            for row in unpad(problem.clean, problem.lengths)
        ]
        theta, self.counts = pad([threshold.theta for threshold in thresholds])
        frames = torch.arange(problem.clean.shape[1] // HOP + 1, device=theta.device) - _EDGE_FRAMES
        nearest = torch.minimum(frames.relu(), self.counts[:, None] - 1)
        self.theta = theta.gather(1, nearest[..., None].expand(-1, -1, theta.shape[2]))
        self.measured = frames == nearest
        """(rows, frames): those that l_theta counts."""
        self.real = length_mask(problem.lengths // HOP + 1, len(frames))
        """(rows, frames): those that are not the batch's padding."""
        scales = [threshold.scale * 10 ** (margin_db / 10) for threshold in thresholds]
        self.scale = theta.new_tensor(scales)[:, None, None]

    def l_theta(self, delta: Tensor, state: State) -> Tensor:
        return self._mean_excess(delta, state, self.measured)

    def penalty(self, delta: Tensor, state: State) -> Tensor:
        """l_theta with the added frames counted too: the clip's ends are no place to hide noise."""
        return self._mean_excess(delta, state, self.real)

    def _mean_excess(self, delta: Tensor, state: State, frames: Tensor) -> Tensor:
        rows = state.rows
        excess = masking.power(centred_spectrum(delta)) * self.scale[rows] - self.theta[rows]
        return (excess.relu().mean(dim=2) * frames[rows]).sum(dim=1) / self.counts[rows]
