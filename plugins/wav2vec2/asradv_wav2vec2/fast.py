"""wav2vec2 and HuBERT rearranged for attacks: batched, exact under padding, and channels-last."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from asradv_core import Emissions, InputError
from asradv_core.toolkit import (
    Chain,
    Conv,
    Fidelity,
    Gelu,
    Layer,
    Linear,
    Precision,
    at_depth,
    choose_precision,
    is_stock,
    length_mask,
    listed,
    scale_gradient,
    sent,
)
from asradv_wav2vec2.features import standardize
from asradv_wav2vec2.shaping import (
    ATTENTION_GAINS,
    FEED_FORWARD_GAINS,
    FIRST_SOFTNESS,
    LATER_SOFTNESS,
    QUERY_KEY_GAIN,
)

_STOCK_CLASSES = ("Wav2Vec2ForCTC", "HubertForCTC")


def is_covered(model: Any) -> bool:
    """Whether the model is one of the two architectures, with nothing swapped or hooked in."""
    config = model.config
    return (
        type(model).__name__ in _STOCK_CLASSES
        and model.dtype == torch.float32
        and config.hidden_act == config.feat_extract_activation == "gelu"
        and not getattr(config, "add_adapter", False)
        and not getattr(config, "conv_pos_batch_norm", False)
        and is_stock(model, "transformers.")
    )


class FastWav2Vec2:
    """A stand-in for the stock forward pass of a model that `is_covered`."""

    def __init__(self, model: Any, normalizes: bool, fidelity: Fidelity) -> None:
        self._precision = precision = choose_precision(model.device, fidelity)
        self._normalizes, self._pre_norm = normalizes, model.config.do_stable_layer_norm
        base = model.base_model
        self._front = _FrontEnd(base.feature_extractor.conv_layers, precision)
        self._feature_norm = getattr(base.feature_projection, "layer_norm", None)
        self._project = Chain([Linear.of(base.feature_projection.projection, precision)], precision)
        position = _conv(base.encoder.pos_conv_embed.conv, precision)
        self._position = Chain([position, Gelu(precision)], precision)
        self._norm = base.encoder.layer_norm
        self._blocks = [
            _Block(layer, precision, self._pre_norm, i / len(base.encoder.layers))
            for i, layer in enumerate(base.encoder.layers)
        ]
        self._head = model.lm_head

    def __call__(self, waveforms: Tensor, lengths: Tensor, shaping: float) -> Emissions:
        with torch.autocast(waveforms.device.type, enabled=False):
            if self._normalizes:
                waveforms = standardize(waveforms, length_mask(lengths, waveforms.shape[1]))
            x, frames = self._front(waveforms, lengths, shaping)
            real = length_mask(frames, x.shape[1])
            x = self._project(self._feature_norm(x) if self._feature_norm else x) * real[..., None]
            x = x + self._position(x)[:, : x.shape[1]]
            x = x if self._pre_norm else self._norm(x)
            visible = None if listed(frames) == [x.shape[1]] else real[:, None, None]
            for block in self._blocks:
                x = block(x, visible, shaping)
            logits = self._head(self._norm(x) if self._pre_norm else x)
        return Emissions(logits, frames, self._precision.tolerance)


class _FrontEnd:
    """The convolutions. None pads, so only the normalisation could see a row's padding."""

    def __init__(self, layers: Any, precision: Precision) -> None:
        self._first = layers[0]
        self._shapes = [(layer.conv.kernel_size[0], layer.conv.stride[0]) for layer in layers]
        self._steps: list[Any] = []
        run: list[Layer] = []
        for index, layer in enumerate(layers):
            if index:
                run.append(_conv(layer.conv, precision))
            if isinstance(getattr(layer, "layer_norm", None), nn.LayerNorm):
                self._steps += [Chain(run, precision)] if run else []
                self._steps.append(layer.layer_norm)
                run = []
            run.append(Gelu(precision, LATER_SOFTNESS if index else FIRST_SOFTNESS))
        self._steps.append(Chain(run, precision))

    def __call__(self, waveforms: Tensor, lengths: Tensor, shaping: float) -> tuple[Tensor, Tensor]:
        counts = [listed(lengths)]
        for kernel, stride in self._shapes:
            counts.append([(count - kernel) // stride + 1 for count in counts[-1]])
        if min(counts[-1]) < 1:
            raise InputError(
                "the clip is too short for the model to give a frame; use a longer one"
            )
        x = self._first_layer(
            waveforms.unfold(1, *self._shapes[0]), sent(counts[1], lengths.device)
        )
        for step in self._steps:
            x = step(x, shaping) if isinstance(step, Chain) else step(x)
        return x, sent(counts[-1], lengths.device)

    def _first_layer(self, patches: Tensor, counts: Tensor) -> Tensor:
        conv, norm = self._first.conv, self._first.layer_norm
        weight = conv.weight.detach()[:, 0].T
        if isinstance(norm, nn.LayerNorm):
            return functional.linear(patches, weight.T, conv.bias)
        # Each channel's variance follows from the patches' small covariance matrix, so group norm
        # folds into the weights and never touches the model's largest activation.
        real, count = length_mask(counts, patches.shape[1])[..., None], counts[:, None, None]
        centred = (patches - (patches * real).sum(dim=1, keepdim=True) / count) * real
        # In double precision: a filter that rejects most of the signal cancels most digits.
        wide = torch.float32 if patches.is_mps else torch.float64
        covariance = centred.mT.to(wide) @ centred.to(wide) / count
        variance = ((covariance @ weight.to(wide)) * weight).sum(dim=1, keepdim=True).float()
        scaled = weight * (variance + norm.eps).rsqrt() * norm.weight.detach()
        return torch.baddbmm(norm.bias.detach(), centred, scaled)


class _Block:
    def __init__(self, layer: Any, precision: Precision, pre_norm: bool, depth: float) -> None:
        attention, feed = layer.attention, layer.feed_forward
        self._layer, self._pre_norm = layer, pre_norm
        parts = attention.q_proj, attention.k_proj, attention.v_proj
        self._split = Chain([Linear.of(parts, precision)], precision)
        self._join = Chain(
            [Linear.of(attention.out_proj, precision)], precision, at_depth(ATTENTION_GAINS, depth)
        )
        widen, narrow = (
            Linear.of(m, precision) for m in (feed.intermediate_dense, feed.output_dense)
        )
        self._feed = Chain(
            [widen, Gelu(precision), narrow], precision, at_depth(FEED_FORWARD_GAINS, depth)
        )

    def __call__(self, x: Tensor, visible: Tensor | None, shaping: float) -> Tensor:
        layer = self._layer
        if not self._pre_norm:
            x = layer.layer_norm(x + self._attend(x, visible, shaping))
            return layer.final_layer_norm(x + self._feed(x, shaping))
        x = x + self._attend(layer.layer_norm(x), visible, shaping)
        x = x + self._feed(layer.final_layer_norm(x), shaping)
        adapter = getattr(layer, "adapter_layer", None)
        return x + adapter(x) if adapter else x

    def _attend(self, x: Tensor, visible: Tensor | None, shaping: float) -> Tensor:
        heads = self._split(x).unflatten(2, (3, self._layer.attention.num_heads, -1))
        query, key, value = (part.transpose(1, 2) for part in heads.unbind(2))
        query, key = (scale_gradient(part, QUERY_KEY_GAIN**shaping) for part in (query, key))
        mixed = functional.scaled_dot_product_attention(query, key, value, visible)
        return self._join(mixed.transpose(1, 2).flatten(2), shaping)


def _conv(module: Any, precision: Precision) -> Conv:
    geometry = {"stride": module.stride[0], "padding": module.padding[0], "groups": module.groups}
    # Reading the weight once also folds its weight norm.
    return Conv(module.weight, module.bias, precision, **geometry)
