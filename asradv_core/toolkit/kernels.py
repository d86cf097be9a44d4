"""Layers with fixed weights, for fast paths.

An attack needs only the gradient of the input. Written out by hand, that backward pass saves
almost nothing from the forward one, and can run in a lower precision than it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

Fidelity = Literal["exact", "logits", "rough"]

# Rearranging a weight for oneDNN changes no result, and repays its cost within this many calls.
_PACK_AT = 8


class Precision(NamedTuple):
    forward: torch.dtype
    backward: torch.dtype
    half_weights: bool = False
    """Linear layers hold their weights in float16, and still compute in float32."""

    @property
    def tolerance(self) -> float:
        """For `Emissions`. bfloat16 logits promise nothing, so only float16 needs one."""
        return 0.3 if self.forward == torch.float16 else 0.0


def is_stock(model: nn.Module, package: str) -> bool:
    """Whether all of the model is torch's or that package's, with nothing swapped or hooked in."""
    homes = ("torch.nn.modules.", "torch.nn.utils.", package)
    return all(
        getattr(part, "__module__", "").startswith(homes)
        for m in model.modules()
        for part in (type(m), m.forward, *m._forward_hooks.values(), *m._forward_pre_hooks.values())
    )


def choose_precision(device: torch.device, fidelity: Fidelity) -> Precision:
    """The cheapest number formats that the hardware runs natively and the fidelity allows."""
    if fidelity != "exact" and device.type == "cuda":
        if torch.cuda.is_bf16_supported(including_emulation=False):
            # float16 has the finer logits, and bfloat16 the range that gradients need.
            return Precision(torch.float16, torch.bfloat16)
    elif fidelity != "exact" and device.type == "cpu":
        features = torch.cpu.get_capabilities()
        if features.get("avx512_bf16") or features.get("amx_bf16"):
            return Precision(
                torch.bfloat16 if fidelity == "rough" else torch.float32, torch.bfloat16
            )
        if fidelity == "rough" and torch.backends.quantized.engine in ("x86", "fbgemm"):
            return Precision(torch.float32, torch.float32, half_weights=True)
    return Precision(torch.float32, torch.float32)


class Layer(Protocol):
    """Works on (rows, frames, channels)."""

    def forward(self, x: Tensor) -> tuple[Tensor, Any]:
        """The output, and what `backward` will need."""

    def backward(self, gradient: Tensor, saved: Any, shaping: float) -> Tensor: ...


class Linear:
    """A fully connected layer."""

    @classmethod
    def of(cls, modules: Any, precision: Precision, scale: float = 1.0) -> "Linear":
        """From an `nn.Linear` or a pointwise convolution; or from several, side by side."""
        parts = modules if isinstance(modules, list | tuple) else [modules]
        weights = [m.weight.detach().flatten(1) for m in parts]
        biases = [
            w.new_zeros(len(w)) if m.bias is None else m.bias
            for m, w in zip(parts, weights, strict=True)
        ]
        weight = torch.cat(weights) if len(parts) > 1 else weights[0]
        return cls(_times(weight, scale), _times(torch.cat(biases), scale), precision)

    def __init__(self, weight: Tensor, bias: Tensor | None, precision: Precision) -> None:
        forward = weight.detach().to(precision.forward)
        same = precision.forward == precision.backward
        product = _HalfProduct if precision.half_weights else _Product
        self._forward = product(forward, None if bias is None else bias.detach().to(forward))
        self._backward = product(
            (forward if same else weight.detach().to(precision.backward)).T, None
        )

    def forward(self, x: Tensor) -> tuple[Tensor, None]:
        return self._forward(x), None

    def backward(self, gradient: Tensor, saved: None, shaping: float) -> Tensor:
        return self._backward(gradient)


class _Product:
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self._weight, self._bias, self._calls = weight, bias, 0
        # torch's default, MKL, leaves AVX-512 unused on AMD processors. oneDNN uses it on all.
        self._uses_onednn = weight.is_cpu and torch.backends.cpu.get_cpu_capability() == "AVX512"

    def __call__(self, x: Tensor) -> Tensor:
        if not self._uses_onednn:
            return functional.linear(x, self._weight, self._bias)
        self._calls += 1
        if self._calls == _PACK_AT:
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight.contiguous(), 128)
        return torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, "none", [], "")


class _HalfProduct:
    """For the few frames of a short clip, reading the weights costs as much as the arithmetic."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self._packed = torch.ops.quantized.linear_prepack_fp16(weight.contiguous(), bias)

    def __call__(self, x: Tensor) -> Tensor:
        return torch.ops.quantized.linear_dynamic_fp16(x, self._packed)


class Conv:
    """A 1-D convolution, run as a channels-last 2-D one, the layout that kernels are tuned for."""

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None,
        precision: Precision,
        *,
        stride: int = 1,
        padding: int = 0,
        dilation: int = 1,
        groups: int = 1,
    ) -> None:
        weight = weight.detach()[:, :, None].contiguous(memory_format=torch.channels_last)
        self._weights = [weight.to(dtype) for dtype in precision[:2]]
        self._bias = None if bias is None else bias.detach().to(precision.forward)
        self._geometry = [1, stride], [0, padding], [1, dilation]
        self._groups = groups

    def forward(self, x: Tensor) -> tuple[Tensor, torch.Size]:
        y = functional.conv2d(
            _as_image(x), self._weights[0], self._bias, *self._geometry, self._groups
        )
        return y.squeeze(2).mT, x.shape

    def backward(self, gradient: Tensor, shape: torch.Size, shaping: float) -> Tensor:
        like_input = _as_image(gradient.new_empty(shape))
        arguments = _as_image(gradient), like_input, self._weights[1], None, *self._geometry
        only_input = [True, False, False]
        found = torch.ops.aten.convolution_backward(
            *arguments, False, [0, 0], self._groups, only_input
        )
        return found[0].squeeze(2).mT


def _as_image(x: Tensor) -> Tensor:
    return x.contiguous()[:, None].permute(0, 3, 1, 2)


@dataclass(frozen=True)
class Gelu:
    """Under shaping its slope is read at `softness` times the input, which widens the bend."""

    precision: Precision
    softness: float = 1.0

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return functional.gelu(x), x.to(self.precision.backward)

    def backward(self, gradient: Tensor, x: Tensor, shaping: float) -> Tensor:
        return torch.ops.aten.gelu_backward(gradient, _times(x, self.softness**shaping))


@dataclass(frozen=True)
class Silu:
    """x * sigmoid(x), also called Swish."""

    precision: Precision

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return functional.silu(x), x.to(self.precision.backward)

    def backward(self, gradient: Tensor, x: Tensor, shaping: float) -> Tensor:
        return torch.ops.aten.silu_backward(gradient, x)


@dataclass(frozen=True)
class Relu:
    """In place. `real` (rows, frames, 1) zeroes the padding too, ready for a convolution."""

    precision: Precision
    real: Tensor | None

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        y = x.relu_() if self.real is None else x.relu_().mul_(self.real)
        return y, y.to(self.precision.backward)

    def backward(self, gradient: Tensor, y: Tensor, shaping: float) -> Tensor:
        return torch.ops.aten.threshold_backward(gradient, y, 0)


def fine_head(module: Any, fidelity: Fidelity) -> "Chain":
    """A model's last linear layer. Its logits stay float32, which bfloat16 would round to 1/8."""
    precision = choose_precision(module.weight.device, fidelity)._replace(forward=torch.float32)
    return Chain([Linear.of(module, precision)], precision)


@dataclass(frozen=True)
class Chain:
    """Layers in a row as one differentiable function, float32 in and out.

    Under shaping the gradient through it is multiplied by `gain`.
    """

    layers: Sequence[Layer]
    precision: Precision
    gain: float = 1.0

    def __call__(self, x: Tensor, shaping: float = 0.0) -> Tensor:
        return _Chained.apply(x, self, shaping)


class _Chained(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, chain: Chain, shaping: float) -> Tensor:
        ctx.chain, ctx.shaping, ctx.kept = chain, shaping, []
        x = x.to(chain.precision.forward)
        for layer in chain.layers:
            x, saved = layer.forward(x)
            if ctx.needs_input_grad[0]:
                ctx.kept.append(saved)
        return x.float()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        chain = ctx.chain
        gradient = _times(gradient.to(chain.precision.backward), chain.gain**ctx.shaping)
        for layer in reversed(chain.layers):
            gradient = layer.backward(gradient, ctx.kept.pop(), ctx.shaping)
        return gradient.float(), None, None


def _times(tensor: Tensor, factor: float) -> Tensor:
    return tensor if factor == 1 else tensor * factor
