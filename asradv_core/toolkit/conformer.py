"""Conformer blocks with relative positions, rearranged for attacks, from any framework."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from asradv_core.tensors import fit, length_mask
from asradv_core.toolkit.kernels import Chain, Conv, Linear, Precision, Silu
from asradv_core.toolkit.shaping import Gain, at_depth


class ConformerLayer(NamedTuple):
    """One block's modules (Gulati et al., 2020), with Swish activations and batch norm.

    Attributes:
        norms: the layer norms before its four branches, in order, and the one after them.
        feed_forwards: the two linear layers of the first branch, and those of the last.
        attention: the projections of queries, keys, values, relative positions and the output.
        biases: those added to the queries for content and for position, (heads, channels).
        convolution: the first pointwise one, the depthwise one, its batch norm, and the last.
    """

    norms: Sequence[nn.Module]
    feed_forwards: Sequence[Sequence[nn.Module]]
    attention: Sequence[Any]
    biases: Sequence[Tensor]
    convolution: Sequence[Any]


class FastConformer:
    """The blocks as one function: `(states, frame_counts, shaping)` to new states.

    It runs batches exactly, and projects the relative positions only once for each length.

    Args:
        layers: each block's modules.
        precision: of its linear layers and convolutions.
        gain: under shaping, on the gradient through each branch; see `Shaping`.
    """

    def __init__(self, layers: Sequence[ConformerLayer], precision: Precision, gain: Gain) -> None:
        self._blocks = [
            _Block(layer, precision, at_depth(gain, index / len(layers)))
            for index, layer in enumerate(layers)
        ]
        self._frames = 0

    def __call__(self, x: Tensor, counts: Tensor, shaping: float) -> Tensor:
        x = x[:, : int(counts.max())]
        frames = x.shape[1]
        if frames != self._frames:
            self._frames, waves = frames, _relative_positions(frames, x.shape[2], x.device)
            for block in self._blocks:
                block.place(waves)
        real = None if len(x) == 1 else length_mask(counts, frames)
        for block in self._blocks:
            x = block(x, real, shaping)
        return x


def _relative_positions(frames: int, width: int, device: torch.device) -> Tensor:
    """Sines and cosines of each distance from frames - 1 down to 1 - frames."""
    rates = 10_000 ** (-torch.arange(0, width, 2, device=device) / width)
    angles = torch.arange(frames - 1, -frames, -1, device=device)[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)


class _Block:
    def __init__(self, layer: ConformerLayer, precision: Precision, gain: float) -> None:
        self._norms, swish = layer.norms, Silu(precision)
        self._feeds = [
            Chain(
                [Linear.of(widen, precision), swish, Linear.of(narrow, precision, 0.5)],
                precision,
                gain,
            )
            for widen, narrow in layer.feed_forwards
        ]
        *projections, self._position, output = layer.attention
        self._split = Chain([Linear.of(projections, precision)], precision)
        self._join = Chain([Linear.of(output, precision)], precision, gain)
        self._biases = [bias.detach()[:, None] for bias in layer.biases]

        widen, depthwise, norm, narrow = layer.convolution
        statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        weight, bias = nn.utils.fuse_conv_bn_weights(depthwise.weight, depthwise.bias, *statistics)
        mix = Conv(weight, bias, precision, padding=weight.shape[2] // 2, groups=len(weight))
        self._gate = Chain([Linear.of(widen, precision)], precision)
        self._mix = Chain([mix, swish, Linear.of(narrow, precision)], precision, gain)

    @torch.no_grad()
    def place(self, waves: Tensor) -> None:
        heads, _, width = self._biases[0].shape
        self._places = self._position(waves).view(-1, heads, width).permute(1, 2, 0) * width**-0.5

    def __call__(self, x: Tensor, real: Tensor | None, shaping: float) -> Tensor:
        first, attention, convolution, second, last = self._norms
        x = x + self._feeds[0](first(x), shaping)
        x = x + self._attend(attention(x), real, shaping)
        gated = functional.glu(self._gate(convolution(x)))
        x = x + self._mix(gated if real is None else gated * real[..., None], shaping)
        return last(x + self._feeds[1](second(x), shaping))

    def _attend(self, x: Tensor, real: Tensor | None, shaping: float) -> Tensor:
        (heads, _, width), frames = self._biases[0].shape, x.shape[1]
        query, key, value = self._split(x).unflatten(2, (3, heads, width)).permute(2, 0, 3, 1, 4)
        by_distance = (query + self._biases[1]) @ self._places
        # Row i needs the distances from i down to i - frames + 1, a window that slides left.
        window = by_distance.flatten(2)[..., frames - 1 :]
        step = max(2 * frames - 2, 1)
        by_place = fit(window, frames * step).unflatten(2, (frames, step))[..., :frames]
        leads = by_place + ((query + self._biases[0]) * width**-0.5) @ key.mT
        if real is not None:
            leads = leads.masked_fill(~real[:, None, None], -torch.inf)
        return self._join((leads.softmax(dim=-1) @ value).transpose(1, 2).flatten(2), shaping)
