"""Padded batches, and gradients that differ from the true one."""

import contextlib
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from asradv_core.errors import SettingError, first_line
from asradv_core.host import listed, sent


def choose_device(device: str | torch.device | None = None) -> torch.device:
    """The named device, or for None or "auto" the machine's accelerator, else the CPU."""
    if device in (None, "auto"):
        device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise SettingError(
            f"device {str(device)!r} cannot be used ({first_line(error):.120}); try 'cpu'"
        ) from None


def pad(rows: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Rows of unequal length as a zero-padded batch and their lengths."""
    lengths = sent([len(row) for row in rows], rows[0].device)
    return nn.utils.rnn.pad_sequence(list(rows), batch_first=True), lengths


def unpad(batch: Tensor, lengths: Tensor) -> list[Tensor]:
    return [row[:length] for row, length in zip(batch, listed(lengths), strict=True)]


def length_mask(lengths: Tensor, width: int) -> Tensor:
    """(rows, width), true where a row is not padding."""
    return torch.arange(width, device=lengths.device) < lengths[:, None]


def straight_through(value: Tensor, source: Tensor) -> Tensor:
    """Exactly `value`, with the gradient passing to `source` unchanged."""
    return value.detach() + (source - source.detach())


class _ScaledGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, factor: float) -> Tensor:
        ctx.factor = factor
        return tensor.view_as(tensor)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * ctx.factor, None


def scale_gradient(tensor: Tensor, factor: float) -> Tensor:
    """The same values, with the gradient through them multiplied by `factor`."""
    return tensor if factor == 1 else _ScaledGradient.apply(tensor, factor)


class FiniteRoots(torch.overrides.TorchFunctionMode):
    """Within this block a square root keeps its value, and at zero has no gradient in place of NaN.

    That lets a framework's own front end run on digital silence.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.sqrt, Tensor.sqrt) and args and args[0].requires_grad:
            zero = args[0] == 0
            return args[0].masked_fill(zero, 1).sqrt().masked_fill(zero, 0)
        return func(*args, **(kwargs or {}))


def unwrapped(module: Any) -> Any:
    """The model itself, if it is inside `DataParallel` or `DistributedDataParallel`."""
    is_wrapped = isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel)
    return unwrapped(module.module) if is_wrapped else module


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Evaluation mode for a `with` block; each submodule then gets its own mode back.

    Use it in a backend in place of `module.eval()`, so that a model can be attacked while it
    trains.
    """
    modules = list(module.modules())
    training = [m for m in modules if m.training]
    cudnn = torch.backends.cudnn.enabled
    try:
        for m in training:
            m.training = False
        # cuDNN has no backward pass for a recurrent layer in evaluation mode.
        if torch.is_grad_enabled() and any(isinstance(m, nn.RNNBase) for m in modules):
            torch.backends.cudnn.enabled = False
        yield
    finally:
        torch.backends.cudnn.enabled = cudnn
        for m in training:
            m.training = True


def checksum(tensor: Tensor) -> int:
    plain = tensor.detach().cpu()
    plain = plain.dequantize() if plain.is_quantized else plain.to_dense()
    return zlib.crc32(plain.contiguous().flatten().view(torch.uint8).numpy().data)


def checksums(module: nn.Module) -> dict[str, int]:
    """Of each weight and stored buffer."""
    return {name: checksum(x) for name, x in module.state_dict().items() if isinstance(x, Tensor)}


@contextmanager
def without_tf32() -> Iterator[None]:
    """On CUDA, float32 in full. By default its convolutions keep only 10 bits of each number."""
    backends = torch.backends
    parts: list[Any] = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]  # type: ignore[attr-defined]
    with ExitStack() as undo:
        for part in parts:
            undo.callback(setattr, part, "fp32_precision", part.fp32_precision)
        # torch keeps an older switch too, and refuses to read it once the two disagree.
        switches: list[Any] = [backends.cuda.matmul, backends.cudnn]
        for older in switches:
            with contextlib.suppress(RuntimeError):
                if older.allow_tf32:
                    undo.callback(setattr, older, "allow_tf32", True)
                    older.allow_tf32 = False
        for part in parts:
            part.fp32_precision = "ieee"
        yield


def fit(signal: Tensor, length: int) -> Tensor:
    """Cut the last axis to `length`, or fill it with zeros."""
    return torch.nn.functional.pad(signal, (0, length - signal.shape[-1]))


def overlap_add(frames: Tensor, hop: int) -> Tensor:
    """(rows, frames, samples) summed to (rows, samples), each frame `hop` after the last."""
    # Not torch.istft, which cannot leave out the frames of one row's padding.
    parts = frames.unflatten(2, (-1, hop)).unbind(2)
    shifted = (nn.functional.pad(p, (0, 0, i, len(parts) - 1 - i)) for i, p in enumerate(parts))
    return torch.stack(list(shifted)).sum(dim=0).flatten(1)
