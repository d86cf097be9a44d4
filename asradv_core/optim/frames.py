"""A budget that each 20 ms frame must keep by itself, so that nothing can hide in a pause."""

import math

from torch import Tensor

from asradv_core.optim import norms
from asradv_core.optim.rounding import to_grid
from asradv_core.tensors import fit

# So that float error cannot take a frame over its limit.
_USED = 1 - 1e-5


class FrameLimits:
    """The L2 radius of each frame of each row, counted from the clip's start."""

    def __init__(self, clean: Tensor, snr_db: float, length: int) -> None:
        self._length, self._width = length, clean.shape[1]
        levels = norms.size(self._frames(clean), 2).view(len(clean), -1)
        self._radii = levels * (_USED * 10 ** (-snr_db / 20))

    def project(self, delta: Tensor, rows: Tensor | slice) -> Tensor:
        return self._joined(norms.project(self._frames(delta), 2, self._radii[rows].flatten()))

    def steepest(self, gradient: Tensor, rows: Tensor | slice) -> Tensor:
        """At unit norm: each frame along its own gradient, in proportion to its radius."""
        each = norms.direction(self._frames(gradient), 2) * self._radii[rows].view(-1, 1)
        return norms.direction(self._joined(each), 2)

    def rounded(self, delta: Tensor) -> Tensor:
        return self._joined(to_grid(self._frames(delta), 2))

    def _frames(self, rows: Tensor) -> Tensor:
        return fit(rows, self._padded).reshape(-1, self._length)

    def _joined(self, frames: Tensor) -> Tensor:
        return frames.view(-1, self._padded)[:, : self._width]

    @property
    def _padded(self) -> int:
        return math.ceil(self._width / self._length) * self._length
