"""NeMo's Conformer encoder on the toolkit's fast blocks."""

from typing import Any

import torch
from torch import Tensor

from asradv_core import Encoded
from asradv_core.toolkit import (
    ConformerLayer,
    FastConformer,
    Fidelity,
    Shaping,
    choose_precision,
    is_stock,
)

GAINS = (0.8, 0.45)
"""On every residual branch, in the lower and the upper half of the layers; tuned on Parakeet."""

SHAPING = Shaping(
    {f"encoder.layers.*.{name}": GAINS for name in ("feed_forward*", "self_attn", "conv")}
)


def is_covered(encoder: Any) -> bool:
    """Whether it is a plain offline Conformer: full attention, batch norm, nothing hooked in."""
    return (
        type(encoder).__name__ == "ConformerEncoder"
        and encoder.self_attention_model == "rel_pos"
        and list(encoder.att_context_size) == [-1, -1]
        and encoder.reduction_position is None
        and getattr(encoder.pre_encode, "conv2d_subsampling", False)
        and next(encoder.parameters()).dtype == torch.float32
        and is_stock(encoder, "nemo.")
        and not any(hasattr(module, "adapter_layer") for module in encoder.modules())
        and all(_is_plain(layer.conv) for layer in encoder.layers)
    )


def _is_plain(conv: Any) -> bool:
    is_centred = conv.depthwise_conv._left_padding == conv.depthwise_conv._right_padding
    return is_centred and conv.norm_type == "batch_norm" and conv.pointwise_activation == "glu_"


class FastEncoder:
    """From (rows, bands, frames) features to (rows, frames, channels), if it `is_covered`."""

    def __init__(self, encoder: Any, fidelity: Fidelity) -> None:
        self._encoder = encoder
        self._precision = choose_precision(next(encoder.parameters()).device, fidelity)
        self._blocks = FastConformer(list(map(_parts, encoder.layers)), self._precision, GAINS)

    def __call__(self, features: Tensor, counts: Tensor, shaping: float) -> Encoded:
        encoder = self._encoder
        with torch.autocast(features.device.type, enabled=False):
            x, counts = encoder.pre_encode(x=features.mT, lengths=counts)
            x = self._blocks(x * (encoder.pos_enc.xscale or 1), counts, shaping)
            x = encoder.out_proj(x) if encoder.out_proj else x
        return Encoded(x, counts.long(), self._precision.tolerance)


def _parts(layer: Any) -> ConformerLayer:
    attention, conv = layer.self_attn, layer.conv
    names = "feed_forward1", "self_att", "conv", "feed_forward2", "out"
    return ConformerLayer(
        norms=[getattr(layer, f"norm_{name}") for name in names],
        feed_forwards=[(f.linear1, f.linear2) for f in (layer.feed_forward1, layer.feed_forward2)],
        attention=[getattr(attention, f"linear_{name}") for name in ("q", "k", "v", "pos", "out")],
        biases=(attention.pos_bias_u, attention.pos_bias_v),
        convolution=(
            conv.pointwise_conv1,
            conv.depthwise_conv,
            conv.batch_norm,
            conv.pointwise_conv2,
        ),
    )
