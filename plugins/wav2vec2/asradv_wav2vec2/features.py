"""The feature extractors, which transformers runs in NumPy, redone in torch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from asradv_core import BackendError, InputError

_FRAME, _HOP, _FFT = 400, 160, 512
_PREEMPHASIS = 0.97
_FLOOR = torch.finfo(torch.float32).eps

FrontEnd = Callable[[Any, Tensor], dict[str, Tensor]]
"""From the extractor and one clip, (1, samples), to the model's arguments."""


def front_end_for(extractor: Any, name: str) -> FrontEnd:
    if hasattr(extractor, "do_normalize") and "input_values" in extractor.model_input_names:
        return _waveform
    if type(extractor).__name__ == "SeamlessM4TFeatureExtractor":
        return _filterbank
    raise BackendError(
        f"{name} has a {type(extractor).__name__}, which this plugin cannot differentiate; "
        "wrap the model and its front end with ModuleBackend"
    )


def standardize(waveforms: Tensor, mask: Tensor) -> Tensor:
    """The feature extractor's zero mean and unit variance, over each row's own samples."""
    count = mask.sum(dim=1, keepdim=True)
    centred = (waveforms - (waveforms * mask).sum(dim=1, keepdim=True) / count) * mask
    return centred * (centred.square().sum(dim=1, keepdim=True) / count + 1e-7).rsqrt()


def _waveform(extractor: Any, row: Tensor) -> dict[str, Tensor]:
    return {
        "input_values": standardize(row, torch.ones_like(row)) if extractor.do_normalize else row
    }


def _filterbank(extractor: Any, row: Tensor) -> dict[str, Tensor]:
    """w2v-BERT's: Kaldi's log-mel frames, standardised, with neighbours stacked."""
    frames = (32768 * row[0].float()).unfold(0, _FRAME, _HOP)
    if len(frames) < 2:
        raise InputError("the clip is too short for the model to give a frame; use a longer one")
    frames = frames - frames.mean(dim=1, keepdim=True)
    frames = frames - _PREEMPHASIS * torch.cat([frames[:, :1], frames[:, :-1]], dim=1)
    cells = torch.fft.rfft(frames * frames.new_tensor(extractor.window), _FFT)
    power = cells.real.square() + cells.imag.square()
    bands = (power @ power.new_tensor(extractor.mel_filters)).clamp(min=_FLOOR).log()
    bands = (bands - bands.mean(dim=0)) * (bands.var(dim=0) + 1e-7).rsqrt()
    # The extractor pads to an even number of frames, and masks a stack that the padding ends.
    count = (len(bands) + len(bands) % 2) // extractor.stride
    padded = functional.pad(
        bands, (0, 0, 0, count * extractor.stride - len(bands)), value=extractor.padding_value
    )
    real = torch.arange(count, device=row.device) * extractor.stride + 1 < len(bands)
    return {"input_features": padded.reshape(1, count, -1), "attention_mask": real[None].long()}
