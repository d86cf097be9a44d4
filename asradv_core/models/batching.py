"""Which clips go through a model together."""

from collections.abc import Sequence

import torch

from asradv_core.models.contracts import Tuning

_ACCELERATOR_SECONDS = 320.0
_LEAST_FILL = 0.7


def plan_batches(
    seconds: Sequence[float],
    device: torch.device | str,
    batch_size: int | None = None,
    cpu_seconds: float = Tuning.cpu_seconds,
) -> list[list[int]]:
    """Indices in batches of similar length, longest first so that memory runs out early."""
    on_cpu = torch.device(device).type == "cpu"
    capacity = cpu_seconds if on_cpu else _ACCELERATOR_SECONDS
    batches: list[list[int]] = []
    for index in sorted(range(len(seconds)), key=lambda i: -seconds[i]):
        batch = batches[-1] if batches else []
        longest = seconds[batch[0]] if batch else 0.0
        if batch_size:
            fits = len(batch) < batch_size
        else:
            similar = not on_cpu or seconds[index] >= _LEAST_FILL * longest
            fits = similar and (len(batch) + 1) * longest <= capacity
        if batch and fits:
            batch.append(index)
        else:
            batches.append([index])
    return batches


def is_out_of_memory(error: BaseException) -> bool:
    # torch's CPU and MPS allocators raise a plain RuntimeError.
    phrases = ("can't allocate memory", "out of memory")
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(phrase in str(error) for phrase in phrases)
    )
