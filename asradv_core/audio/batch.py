"""Clips as a padded batch of tensors."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from asradv_core.audio.clip import Audio, resample
from asradv_core.tensors import pad, unpad


def to_batch(clips: Sequence[Audio], device: torch.device) -> tuple[Tensor, Tensor]:
    waveforms, lengths = pad([torch.from_numpy(clip.samples) for clip in clips])
    return waveforms.to(device), lengths.to(device)


class _Resampled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, row: Tensor, from_rate: int, to_rate: int) -> Tensor:
        ctx.facts = len(row), from_rate, to_rate
        return torch.from_numpy(resample(row.detach().cpu().numpy(), from_rate, to_rate)).to(row)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        length, from_rate, to_rate = ctx.facts
        # The filter is symmetric, so its transpose is the way back, up to the ratio of the rates.
        back = torch.from_numpy(resample(gradient.cpu().contiguous().numpy(), to_rate, from_rate))
        back = nn.functional.pad(back, (0, length - len(back)))
        return back.to(gradient) * (to_rate / from_rate), None, None


def resample_batch(
    waveforms: Tensor, lengths: Tensor, from_rate: int, to_rate: int
) -> tuple[Tensor, Tensor]:
    """Differentiable resampling whose values are those that `load_audio` gives."""
    if from_rate == to_rate:
        return waveforms, lengths
    rows = unpad(waveforms, lengths)
    return pad([_Resampled.apply(row, from_rate, to_rate) for row in rows])
