"""A smoother gradient for our own attacks, on a model that names its residual branches."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from torch import Tensor, nn

from asradv_core.errors import SettingError
from asradv_core.settings import number
from asradv_core.tensors import scale_gradient, straight_through

Gain = float | Sequence[float]
Branches = Mapping[str, Gain] | Sequence[str]
Hook = tuple[nn.Module, Callable[..., Any], float]

USUAL_GAIN = 0.8


@dataclass(frozen=True)
class Shaping:
    """Where, and by how much, the gradient of a model is smoothed. Its output does not change.

    A residual branch is a submodule whose output is added to a skip path. Damping the gradient
    through it favours the skip path, along which the loss is far smoother. The constants are for
    full shaping; an attack fades them out as `constant ** shaping`.

    A name is one of `named_modules()`, or the end of one, and `*` stands for any one part:
    "layers.*.attention". The first name that fits a submodule counts. Several values for one name
    are spread over its submodules in order, so that two are for the lower and the upper half.

    Args:
        branches: names, each damped by 0.8; or for each name a gain above 0 and at most 1.
        activations: for each name of an activation, the factor on its input at which its slope is
            read. Under 1 that widens its bend.
    """

    branches: Branches
    activations: Mapping[str, Gain] = field(default_factory=dict)

    def hooks(self, module: nn.Module | None) -> list[Hook]:
        """For `shaped`. It refuses a name that fits nothing, which would leave an attack weak."""
        left = dict(module.named_modules()) if module is not None else {}
        hooks: list[Hook] = []
        for hook, table in ((_damp, self._gains), (_soften, self.activations)):
            for name, gain in table.items():
                fitting = [left.pop(key) for key in _fitting(name, left)]
                if not fitting:
                    raise SettingError(
                        f"no submodule is named {name!r}; take the names from named_modules()"
                    )
                for index, part in enumerate(fitting):
                    factor = at_depth(gain, index / len(fitting))
                    _GAIN.enforce(f"the gain of {name}", factor)
                    hooks.append((part, hook, factor))
        return hooks

    def within(self, module: nn.Module) -> "Shaping":
        """Without the names that fit nothing, for a backend that serves several architectures."""
        keys = dict(module.named_modules())
        gains, activations = (
            {name: gain for name, gain in table.items() if _fitting(name, keys)}
            for table in (self._gains, self.activations)
        )
        return Shaping(gains, activations)

    @property
    def _gains(self) -> Mapping[str, Gain]:
        branches = [self.branches] if isinstance(self.branches, str) else self.branches
        return branches if isinstance(branches, Mapping) else dict.fromkeys(branches, USUAL_GAIN)


def _fitting(name: str, keys: Iterable[str]) -> list[str]:
    pattern = r"(.*\.)?" + re.escape(name).replace(r"\*", "[^.]*")
    return [key for key in keys if re.fullmatch(pattern, key)]


_GAIN = number("above 0 and at most 1", lambda gain: 0 < gain <= 1)


def at_depth(gain: Gain, depth: float) -> float:
    """The one of a name's values that holds at `depth`, from 0 up to 1, into its layers."""
    return gain[int(depth * len(gain))] if isinstance(gain, Sequence) else gain


@contextmanager
def shaped(hooks: Sequence[Hook], shaping: float) -> Iterator[None]:
    """Forward passes within the block get a gradient that is shaped that much."""
    with ExitStack() as handles:
        for module, hook, factor in hooks if shaping else []:
            handles.enter_context(module.register_forward_hook(partial(hook, factor**shaping)))
        yield


def _damp(gain: float, _module: nn.Module, _inputs: Any, output: Any) -> Any:
    if isinstance(output, tuple):
        return (scale_gradient(output[0], gain), *output[1:])
    return scale_gradient(output, gain)


def _soften(factor: float, module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
    return straight_through(output, module.forward(inputs[0] * factor) / factor)
