"""SpeechBrain only logs the weights that it did not load, and leaves them random."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from torch import nn

from asradv_core import BackendError


@contextmanager
def noting_loads() -> Iterator[set[int]]:
    """The ids of the parameters that any checkpoint fills within the block."""
    filled: set[int] = set()
    load = nn.Module.load_state_dict

    def noted(module: nn.Module, *arguments: Any, **named: Any) -> Any:
        report = load(module, *arguments, **named)
        missing, weights = set(report.missing_keys), module.named_parameters(remove_duplicate=False)
        filled.update(id(weight) for name, weight in weights if name not in missing)
        return report

    with patch.object(nn.Module, "load_state_dict", noted):
        yield filled


def require_loaded(source: str, network: nn.Module, filled: set[int]) -> None:
    # A lobe from transformers comes with weights of its own.
    lobes = (part for part in network.modules() if hasattr(part, "from_pretrained"))
    filled = filled | {id(weight) for lobe in lobes for weight in lobe.parameters()}
    for name, weight in network.named_parameters():
        # Only matrices and kernels start at random.
        if weight.ndim > 1 and id(weight) not in filled:
            raise BackendError(
                f"{source} has no weights for {name}, which would be random; check that its "
                "pretrainer loads that module, from a checkpoint of the same model"
            )
