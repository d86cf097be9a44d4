"""From samples to the encoder's output, by the stock modules or by the fast path."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from asradv_core import Encoded, InputError, evaluating
from asradv_core.toolkit import (
    ConformerLayer,
    FastConformer,
    Fidelity,
    FiniteRoots,
    Shaping,
    choose_precision,
    is_stock,
    length_mask,
    listed,
    sent,
)

_LOG_FLOOR, _SPREAD_FLOOR = 2**-24, 1e-5

GAINS = (0.8, 0.45)
"""On every residual branch, in the lower and the upper half of the layers; tuned on Parakeet."""

SHAPING = Shaping({f"layers.*.{name}": GAINS for name in ("feed_forward*", "self_attn", "conv")})


def features(extractor: Any, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """The processor's normalised log-mel frames and their mask, differentiably."""
    counts = lengths // extractor.hop_length
    if min(listed(lengths)) < 2 * extractor.hop_length:
        raise InputError("the clip is too short for Parakeet to give a frame; use a longer one")
    samples = waveforms.float()
    if extractor.preemphasis is not None:
        samples = samples - extractor.preemphasis * functional.pad(samples, (1, -1))
    cells = torch.stft(
        samples * length_mask(lengths, samples.shape[1]),
        extractor.n_fft,
        extractor.hop_length,
        extractor.win_length,
        torch.hann_window(extractor.win_length, periodic=False, device=samples.device),
        pad_mode="constant",
        return_complex=True,
    )
    power = cells.real.square() + cells.imag.square()
    bands = (sent(extractor.mel_filters, power.device, power.dtype) @ power + _LOG_FLOOR).log().mT
    real, count = length_mask(counts, bands.shape[1])[..., None], counts[:, None, None]
    centred = (bands - (bands * real).sum(dim=1, keepdim=True) / count) * real
    with FiniteRoots():
        spread = (centred.square().sum(dim=1, keepdim=True) / (count - 1)).sqrt()
    return centred / (spread + _SPREAD_FLOOR), real[..., 0]


def stock_encoding(encoder: Any, extractor: Any, waveforms: Tensor, lengths: Tensor) -> Encoded:
    with torch.autocast(waveforms.device.type, enabled=False):
        bands, real = features(extractor, waveforms, lengths)
    with evaluating(encoder):
        output = encoder(bands.to(encoder.dtype), attention_mask=real)
    return Encoded(output.last_hidden_state, output.attention_mask.sum(dim=1))


def is_covered(encoder: Any) -> bool:
    """Whether the encoder is the usual one, with nothing swapped or hooked in."""
    config = encoder.config
    return (
        type(encoder).__name__ == "ParakeetEncoder"
        and encoder.dtype == torch.float32
        and config.hidden_act == "silu"
        and config.num_key_value_heads == config.num_attention_heads
        and is_stock(encoder, "transformers.")
    )


class FastEncoder:
    """A stand-in for `stock_encoding`, for an encoder that `is_covered`."""

    def __init__(self, encoder: Any, extractor: Any, fidelity: Fidelity) -> None:
        self._encoder, self._extractor = encoder, extractor
        self._precision = choose_precision(encoder.device, fidelity)
        self._blocks = FastConformer(list(map(_parts, encoder.layers)), self._precision, GAINS)

    def __call__(self, waveforms: Tensor, lengths: Tensor, shaping: float) -> Encoded:
        with torch.autocast(waveforms.device.type, enabled=False):
            bands, real = features(self._extractor, waveforms, lengths)
            x = self._encoder.subsampling(bands, real) * self._encoder.input_scale
            counts = self._encoder._get_subsampling_output_length(real.sum(dim=1)).long()
            return Encoded(self._blocks(x, counts, shaping), counts, self._precision.tolerance)


def _parts(layer: Any) -> ConformerLayer:
    attention, conv = layer.self_attn, layer.conv
    names = "feed_forward1", "self_att", "conv", "feed_forward2", "out"
    return ConformerLayer(
        norms=[getattr(layer, f"norm_{name}") for name in names],
        feed_forwards=[(f.linear1, f.linear2) for f in (layer.feed_forward1, layer.feed_forward2)],
        attention=[
            getattr(attention, f"{name}_proj") for name in ("q", "k", "v", "relative_k", "o")
        ],
        biases=(attention.bias_u, attention.bias_v),
        convolution=(conv.pointwise_conv1, conv.depthwise_conv, conv.norm, conv.pointwise_conv2),
    )
