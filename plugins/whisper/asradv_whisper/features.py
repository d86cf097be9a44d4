"""Whisper's log-mel frames, differentiably."""

from typing import Any

import torch
from torch import Tensor

from asradv_core.toolkit import fit, sent

# In factors of ten: nothing lies further under the clip's loudest cell.
_RANGE = 8.0


def log_mel(extractor: Any, waveforms: Tensor, frames: int) -> Tensor:
    """(rows, bands, frames): the first frames of what the processor makes of the padded clips."""
    hop, size = extractor.hop_length, extractor.n_fft
    samples = fit(waveforms.float(), min(frames * hop + size, extractor.n_samples))
    window = torch.hann_window(size, device=samples.device)
    cells = torch.stft(samples, size, hop, window=window, return_complex=True)[..., :frames]
    power = cells.real.square() + cells.imag.square()
    filters = sent(extractor.mel_filters, power.device, power.dtype)
    bands = (filters.T @ power).clamp(min=1e-10).log10()
    return (bands.maximum(bands.amax(dim=(1, 2), keepdim=True) - _RANGE) + 4) / 4
