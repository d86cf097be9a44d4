"""The L-inf, L2 and L1 balls: size, steepest step, exact projection and a uniform point."""

import math

import numpy as np
import torch
from torch import Tensor

_MOST_SUMMED, _BLOCK = 1 << 16, 1 << 10


def size(delta: Tensor, norm: float) -> Tensor:
    """(rows,): the norm of each row of `delta`.

    Here and in `direction` and `project`, `norm` is `math.inf`, 2 or 1.
    """
    if norm != math.inf and delta.shape[1] > _MOST_SUMMED:
        # In one float32 sum, a long clip's norm would be off by more than a budget's slack.
        blocks = torch.nn.functional.pad(delta, (0, -delta.shape[1] % _BLOCK))
        delta = torch.linalg.vector_norm(blocks.unflatten(1, (-1, _BLOCK)), norm, dim=2)
    return torch.linalg.vector_norm(delta, norm, dim=1)


def direction(gradient: Tensor, norm: float) -> Tensor:
    """The steepest way in a norm: each row's sign for L-inf, otherwise the row at unit norm.

    A row of zeros stays zero.
    """
    if norm == math.inf:
        return gradient.sign()
    # Scaling to the peak first keeps the squares of a tiny gradient from underflowing.
    scaled = gradient / _nonzero(size(gradient, math.inf))[:, None]
    return scaled / _nonzero(size(scaled, norm))[:, None]


def project(delta: Tensor, norm: float, radius: Tensor) -> Tensor:
    """The nearest point to each row of `delta` within its ball.

    `radius` has a value for each row.
    """
    if norm == math.inf:
        return delta.clamp(-radius[:, None], radius[:, None])
    if norm == 1:
        # Soft thresholding (Duchi et al., 2008). The level is the largest of the candidates.
        descending = delta.abs().sort(dim=1, descending=True).values
        counts = torch.arange(1, delta.shape[1] + 1, device=delta.device)
        level = ((descending.cumsum(dim=1) - radius[:, None]) / counts).amax(1, keepdim=True)
        delta = delta.sign() * (delta.abs() - level.relu()).relu()
    # For L1 this only removes the rounding error of the long sum.
    return delta * (radius / _nonzero(size(delta, norm))).clamp(max=1)[:, None]


def uniform_in_unit_ball(generator: np.random.Generator, length: int, norm: float) -> np.ndarray:
    if norm == math.inf:
        return generator.uniform(-1, 1, length)
    point = generator.standard_normal(length) if norm == 2 else generator.laplace(size=length)
    # Not np.linalg.norm, whose BLAS threads would compete with torch's.
    on_sphere: np.ndarray = point / (np.abs(point) ** norm).sum() ** (1 / norm)
    return on_sphere * generator.uniform() ** (1 / length)


def _nonzero(sizes: Tensor) -> Tensor:
    return sizes.where(sizes > 0, 1)
