"""QuartzNet rearranged for attacks: batched, channels-last, with batch norm folded away."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from asradv_core import Emissions
from asradv_core.toolkit import (
    Chain,
    Conv,
    Fidelity,
    Layer,
    Linear,
    Precision,
    Relu,
    choose_precision,
    is_stock,
    length_mask,
)


def is_covered(encoder: Any, head: Any) -> bool:
    """Whether these are plain Jasper blocks: masked convolutions, batch norm, ReLU, one skip."""
    return (
        (type(encoder).__name__, type(head).__name__) == ("ConvASREncoder", "ConvASRDecoder")
        and head.decoder_layers[0].weight.dtype == torch.float32
        and all(is_stock(part, "nemo.") and not _has_adapters(part) for part in (encoder, head))
        and all(map(_is_plain_block, encoder.encoder))
    )


def _has_adapters(part: nn.Module) -> bool:
    return any(hasattr(module, "adapter_layer") for module in part.modules())


def _is_plain_block(block: Any) -> bool:
    if type(block).__name__ != "JasperBlock" or block.dense_residual:
        return False
    skips = list(block.res or [])
    layers = [*block.mconv, *block.mout, *(layer for skip in skips for layer in skip)]
    return len(skips) <= 1 and block.residual_mode == "add" and all(map(_is_plain_layer, layers))


def _is_plain_layer(layer: Any) -> bool:
    if type(layer).__name__ == "MaskedConv1d":
        return layer.use_mask and layer.heads == -1 and layer.pad_layer is None
    return isinstance(layer, nn.BatchNorm1d | nn.ReLU | nn.Dropout)


class FastQuartzNet:
    """A stand-in for an encoder and a head that are `is_covered`."""

    def __init__(self, encoder: Any, head: Any, fidelity: Fidelity) -> None:
        weight, bias = head.decoder_layers[0].weight, head.decoder_layers[0].bias
        self._head = weight.detach()[..., 0] / head.temperature, bias.detach() / head.temperature
        self._precision = precision = choose_precision(weight.device, fidelity)
        self._blocks = [
            (
                _Branch(block.mconv, precision),
                _Branch(block.res[0], precision) if block.res else None,
            )
            for block in encoder.encoder
        ]

    def __call__(self, features: Tensor, counts: Tensor) -> Emissions:
        with torch.autocast(features.device.type, enabled=False):
            x = features.mT[:, : max(int(counts.max()), 1)]
            x = x * length_mask(counts, x.shape[1])[..., None]
            real = None if len(x) == 1 else length_mask(counts, x.shape[1])[..., None]
            for main, skip in self._blocks:
                y, after, real_after = main(x, counts, real)
                x = (y + skip(x, counts, real)[0] if skip else y).relu()
                counts, real = after, real_after
                x = x if real is None else x * real
            return Emissions(functional.linear(x, *self._head), counts, self._precision.tolerance)


class _Branch:
    """A run of NeMo's layers. Each convolution takes in the batch norm that follows it."""

    def __init__(self, modules: Any, precision: Precision) -> None:
        self._precision = precision
        self._steps: list[tuple[Layer | None, Any]] = []
        for module, following in zip(modules, [*modules[1:], None], strict=True):
            if isinstance(module, nn.ReLU):
                self._steps.append((None, module))
            elif hasattr(module, "conv"):
                norm = following if isinstance(following, nn.BatchNorm1d) else None
                self._steps.append((_folded(module.conv, norm, precision), module))

    def __call__(
        self, x: Tensor, counts: Tensor, real: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        layers: list[Layer] = []
        width = x.shape[1]
        for layer, module in self._steps:
            layers.append(layer or Relu(self._precision, real))
            if layer and not module.same_padding:
                counts, width = (
                    module.get_seq_len(counts),
                    int(module.get_seq_len(torch.tensor(width))),
                )
                real = None if real is None else length_mask(counts, width)[..., None]
        return Chain(layers, self._precision)(x), counts, real


def _folded(conv: Any, norm: Any, precision: Precision) -> Layer:
    weight, bias = conv.weight, conv.bias
    if norm is not None:
        statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        weight, bias = nn.utils.fuse_conv_bn_weights(weight, bias, *statistics)
    if conv.kernel_size == conv.stride == (1,) and conv.groups == 1:
        return Linear(weight[..., 0], bias, precision)
    geometry = {name: getattr(conv, name)[0] for name in ("stride", "padding", "dilation")}
    return Conv(weight, bias, precision, groups=conv.groups, **geometry)
