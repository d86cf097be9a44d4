"""Moving small things between Python and a device, without making either wait for the other.

An accelerator works through a queue. Reading a tensor, or making one from a list in the usual way,
waits until that queue is empty, and the device then idles while Python fills it again.
"""

from typing import Any

import torch
from torch import Tensor


def sent(values: Any, device: torch.device | str, dtype: torch.dtype | None = None) -> Tensor:
    """A list, an array or a CPU tensor, on the device. `listed` gives a list back for free."""
    is_queued = torch.device(device).type == "cuda"
    tensor = torch.as_tensor(values, dtype=dtype).to(device, non_blocking=is_queued)
    if isinstance(values, list) and not tensor.is_inference():
        vars(tensor)["_sent"] = tensor._version, values
    return tensor


def listed(tensor: Tensor) -> list[Any]:
    """`tensor.tolist()`, which need not ask the device if the tensor is as it was `sent`."""
    version, values = vars(tensor).get("_sent", (None, None))
    return list(values) if values is not None and version == tensor._version else tensor.tolist()
