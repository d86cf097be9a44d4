"""A model behind a channel is again a model."""

import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from asradv_core.channels.base import Channel, Draw, Side, as_channel
from asradv_core.errors import SettingError
from asradv_core.models.contracts import (
    Attackable,
    Hearing,
    Mode,
    decoding_of,
    device_of,
    tuning_of,
)
from asradv_core.models.ctc import CTCAdapter, Emissions
from asradv_core.models.scores import Scores, Tokens
from asradv_core.models.use import as_attackable, is_attackable
from asradv_core.settings import describe
from asradv_core.tensors import unpad


def defended(model: Any, defence: Any, *, name: str | None = None) -> Any:
    """A model with a channel in front of it. An attack on the result knows the defence.

    Args:
        model: any model, even one that only transcribes.
        defence: a `Channel`, a spec such as "mp3:64", or a list of those. A random one gives each
            file one fixed draw, which no attack sees.
        name: what tables call the defence; by default its class and settings.

    Returns:
        A model of the same kind, named "MODEL behind DEFENCE".
    """
    channel = as_channel(defence)
    if channel is None:
        raise SettingError("the defence is empty; give a channel such as 'mp3:64'")
    kind = _DefendedAttackable if is_attackable(model) else Defended
    kind = _DefendedCTC if hasattr(model, "emissions") else kind
    return kind(model, channel, name or channel.label)


class Defended:
    def __init__(self, model: Any, channel: Channel, label: str) -> None:
        self.bare, self.channel = model, channel
        self.name = f"{model.name} behind {label}"
        self.sample_rate, self.module = model.sample_rate, getattr(model, "module", None)
        self.decoding, self.tuning = decoding_of(model), tuning_of(model)
        self.details = {**getattr(model, "details", {}), "defence": describe(channel)}
        self.is_random = channel.is_random or getattr(model, "is_random", False)
        self.verdict_is_a_draw = channel.outcomes(self.sample_rate) > 1

    @property
    def device(self) -> torch.device:
        return device_of(self.bare)

    def transcribe(self, waveforms: Tensor, lengths: Tensor) -> list[str]:
        return self.bare.transcribe(self._passed(waveforms, lengths, "judge"), lengths)

    def _passed(self, waveforms: Tensor, lengths: Tensor, side: Side) -> Tensor:
        # Seeded by the audio: a file gets the same verdict each time, and any change a new draw.
        seeds = [zlib.crc32(row.numpy(force=True).tobytes()) for row in unpad(waveforms, lengths)]
        draws = [Draw(side, seed, seed) for seed in seeds]
        return self.channel.apply(waveforms, lengths, self.sample_rate, draws)


class _DefendedAttackable(Defended):
    def __init__(self, model: Any, channel: Channel, label: str) -> None:
        super().__init__(model, channel, label)
        self.vocabulary = model.vocabulary

    @cached_property
    def _inner(self) -> Attackable:
        return as_attackable(self.bare)

    def hear(self, waveforms: Tensor, lengths: Tensor) -> list[Hearing]:
        return self._inner.hear(self._passed(waveforms, lengths, "judge"), lengths)

    def room_needed(self, ids: Sequence[int]) -> int:
        return self._inner.room_needed(ids)

    def score(self, waveforms: Tensor, lengths: Tensor, tokens: Tokens, mode: Mode) -> Scores:
        # Attacks name a fidelity, so they never see the draw that decides the verdict.
        passed = self._passed(waveforms, lengths, "attack" if mode.fidelity else "judge")
        return self._inner.score(passed, lengths, tokens, mode)


class _DefendedCTC(_DefendedAttackable):
    room_unit = CTCAdapter.room_unit

    def emissions(self, waveforms: Tensor, lengths: Tensor) -> Emissions:
        return self.bare.emissions(self._passed(waveforms, lengths, "judge"), lengths)
