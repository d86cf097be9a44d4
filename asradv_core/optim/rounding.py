"""Rounding a perturbation to 16 bits without giving up its size."""

import functools

import torch
from torch import Tensor

from asradv_core.settings import UNIT

_BINS = 1024
# The share of a sample's priority that is fixed by its place, to part equal remainders.
_TIE_BREAK = 0.25
_GOLDEN = 0.6180339887498949
# Of the slack, so that float error cannot take the result over a budget.
_USED = 1 - 1e-4


def to_grid(delta: Tensor, norm: float | None) -> Tensor:
    """Each row in whole 16-bit steps, at most as large as before in the L1 or L2 `norm`.

    Rounding toward zero alone would waste several dB of a quiet clip's budget. So the samples with
    the largest remainders are rounded away from zero, for as long as the norm allows. In any other
    norm none is.
    """
    size = delta.abs() / UNIT
    low = size.floor()
    if norm not in (1, 2):
        return delta.sign() * low * UNIT
    left = size - low
    slack = (left * (size + low) if norm == 2 else left).sum(dim=1, keepdim=True) * _USED
    cost = ((2 * low + 1).long() if norm == 2 else torch.ones_like(low).long()) * (left > 0)
    places = _places(delta.shape[1], delta.device)
    rank = ((1 - left).lerp(places, _TIE_BREAK) * _BINS).long().clamp(max=_BINS - 1)
    spent = cost.new_zeros(len(cost), _BINS).scatter_add(1, rank, cost).cumsum(dim=1)
    raised = (rank < (spent <= slack).sum(dim=1, keepdim=True)) & (left > 0)
    return delta.sign() * (low + raised) * UNIT


@functools.lru_cache(2)
def _places(count: int, device: torch.device) -> Tensor:
    return (torch.arange(count, dtype=torch.float64) * _GOLDEN).frac().float().to(device)
