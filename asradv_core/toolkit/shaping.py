"""The smoothed gradient of our own attacks, for wav2vec2 and its kin inside any framework.

Damping the gradient into the residual branches favours the skip path, along which the loss is far
smoother. Every constant is for full shaping; `constant ** shaping` fades it out.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn

from asradv_core.tensors import scale_gradient, straight_through

QUERY_KEY_GAIN = 0.59

# Each pair is for the lower and the upper half of the layers.
_BRANCH_GAINS = {"attention": (0.94, 0.71), "feed_forward": (0.69, 0.32)}
_FIRST_SOFTNESS, _LATER_SOFTNESS = 0.63, 0.87


def branch_gains(depth: float) -> dict[str, float]:
    """By submodule name, for the layer that lies `depth` (0 to 1) into the encoder."""
    return {name: gains[depth >= 0.5] for name, gains in _BRANCH_GAINS.items()}


def softness(index: int) -> float:
    """The front end's `index`th activation has its slope read at this factor times its input."""
    return _LATER_SOFTNESS if index else _FIRST_SOFTNESS


class Smoothing:
    """Finds such layers by the names that transformers gives them, and leaves all else alone."""

    def __init__(self, model: nn.Module | None) -> None:
        modules: list[Any] = [] if model is None else list(model.modules())
        self._hooks: list[tuple[nn.Module, Callable[..., Any], float]] = []
        layers = [m for m in modules if all(hasattr(m, name) for name in _BRANCH_GAINS)]
        for index, layer in enumerate(layers):
            for name, gain in branch_gains(index / len(layers)).items():
                self._add(layer, name, _damp, gain)
            for name in ("q_proj", "k_proj"):
                self._add(layer.attention, name, _damp, QUERY_KEY_GAIN)
        for module in modules if layers else []:
            for index, layer in enumerate(getattr(module, "conv_layers", [])):
                self._add(layer, "activation", _soften, softness(index))

    @contextmanager
    def __call__(self, shaping: float) -> Iterator[None]:
        with ExitStack() as handles:
            for module, hook, factor in self._hooks if shaping else []:
                handles.enter_context(module.register_forward_hook(partial(hook, factor**shaping)))
            yield

    def _add(self, parent: Any, name: str, hook: Callable[..., Any], factor: float) -> None:
        if isinstance(module := getattr(parent, name, None), nn.Module):
            self._hooks.append((module, hook, factor))


def _damp(gain: float, _module: nn.Module, _inputs: Any, output: Any) -> Any:
    if isinstance(output, tuple):
        return (scale_gradient(output[0], gain), *output[1:])
    return scale_gradient(output, gain)


def _soften(factor: float, module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
    return straight_through(output, module.forward(inputs[0] * factor) / factor)
