"""Reverberation. Plugins supply impulse responses, and the convolution is done here."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor

from asradv_core.audio.clip import Samples
from asradv_core.channels.base import Channel, Draw, Side
from asradv_core.errors import InputError, SettingError
from asradv_core.plugins.specs import build
from asradv_core.settings import COUNT, setting, whole
from asradv_core.tensors import length_mask, pad


@runtime_checkable
class RoomSimulator(Protocol):
    """A source of impulse responses, for `rooms=` and `Reverb`.

    An impulse response is what a microphone records of one click in a room.
    """

    def responses(self, count: int, sample_rate: int, seed: int, side: Side) -> Sequence[Samples]:
        """At most `count` responses, each a 1-D float array at `sample_rate`.

        The same `seed` gives the same rooms. `side` is "attack" or "judge", and no room may be on
        both.
        """


class LazyResponses(Sequence[Samples]):
    """Responses that are made when first used, so that an attack starts without waiting.

    Args:
        count: how many there are.
        make: `make(index)` gives one, and runs at most once for each index.
    """

    def __init__(self, count: int, make: Callable[[int], Samples]) -> None:
        self._indices, self._make = range(count), functools.cache(make)

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(map(self._make, self._indices[index]))
        return self._make(self._indices[index])


def convolve(signals: Tensor, responses: Tensor) -> Tensor:
    """Along the last axis, cut to the signals' length."""
    length = signals.shape[-1]
    responses = responses[..., :length]
    size = 1 << (length + responses.shape[-1] - 2).bit_length()
    product = torch.fft.rfft(signals, size) * torch.fft.rfft(responses, size)
    return torch.fft.irfft(product, size)[..., :length]


@dataclass(frozen=True)
class Reverb(Channel):
    """A random room: the clip is convolved with its impulse response.

    The output is cut to the input's length and scaled to the input's peak.
    """

    rooms: Any = setting("shoebox", "a RoomSimulator, or its spec")
    count: int = setting(1000, "most rooms on each side", COUNT)
    seed: int = setting(0, "which rooms", whole(0))
    is_random = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "rooms", as_rooms(self.rooms))

    def apply(
        self, batch: Tensor, lengths: Tensor, sample_rate: int, draws: Sequence[Draw]
    ) -> Tensor:
        responses, _ = pad([self._response(sample_rate, draw) for draw in draws])
        wet = convolve(batch, responses.to(batch)) * length_mask(lengths, batch.shape[1])
        dry_peak, wet_peak = (signal.abs().amax(dim=1, keepdim=True) for signal in (batch, wet))
        return wet * (dry_peak / wet_peak.clamp(min=1e-12))

    def outcomes(self, sample_rate: int) -> float:
        return len(self._pool(sample_rate, "judge"))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_pools"}

    @functools.cached_property
    def _pools(self) -> dict[tuple[int, Side], Sequence[Samples]]:
        return {}

    def _pool(self, sample_rate: int, side: Side) -> Sequence[Samples]:
        if (sample_rate, side) not in self._pools:
            pool = self.rooms.responses(self.count, sample_rate, self.seed, side)
            if not len(pool):
                raise InputError(
                    f"{self.rooms!r:.80} has no room to {side} with; give it more rooms"
                )
            self._pools[sample_rate, side] = pool
        return self._pools[sample_rate, side]

    def _response(self, sample_rate: int, draw: Draw) -> Tensor:
        pool = self._pool(sample_rate, draw.side)
        index = draw.number if draw.side == "judge" else int(draw.generator().integers(len(pool)))
        response = np.asarray(pool[index % len(pool)], np.float32)
        if response.ndim != 1 or not (response.any() and np.isfinite(response).all()):
            raise InputError(
                f"{self.rooms!r:.80} gave a response that is silent, not finite or not one row; "
                "leave that room out"
            )
        return torch.from_numpy(response / np.abs(response).max())


def as_rooms(given: Any) -> RoomSimulator:
    rooms = build("room_simulators", given) if isinstance(given, str) else given
    if not isinstance(rooms, RoomSimulator):
        raise SettingError(
            f"rooms must be a RoomSimulator or a spec like 'shoebox', not {given!r:.60}"
        )
    return rooms
