"""A model behind a channel is again a model."""

import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from asradv_core.channels.base import Channel, Draw, Side, as_channel
from asradv_core.channels.smoothing import Smoothing, vote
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


def smoothed(model: Any, snr_db: float = 15.0, votes: int = 8) -> Any:
    """A model that hears several noisy copies of a clip, whose transcripts vote on each word.

    This is the defence of Olivier and Raj (2021). An attack on it meets fresh noise in each pass.

    Args:
        model: any model.
        snr_db: of the clip over the noise.
        votes: how many copies.
    """
    return defended(model, Smoothing(snr_db, votes))


class Defended:
    def __init__(self, model: Any, channel: Channel, label: str) -> None:
        self.bare, self.channel = model, channel
        self.name = f"{model.name} behind {label}"
        self.sample_rate, self.module = model.sample_rate, getattr(model, "module", None)
        self.decoding, self.tuning = decoding_of(model), tuning_of(model)
        parts = getattr(channel, "channels", [channel])
        self._votes = max(part.votes if isinstance(part, Smoothing) else 1 for part in parts)
        self.decoding += f", with a vote on each word of {self._votes} draws" * (self._votes > 1)
        self.details = {**getattr(model, "details", {}), "defence": describe(channel)}
        self.is_random = channel.is_random or getattr(model, "is_random", False)
        self.verdict_is_a_draw = channel.outcomes(self.sample_rate) > 1

    @property
    def device(self) -> torch.device:
        return device_of(self.bare)

    def transcribe(self, waveforms: Tensor, lengths: Tensor) -> list[str]:
        heard = [
            self.bare.transcribe(self._passed(waveforms, lengths, "judge", number), lengths)
            for number in range(self._votes)
        ]
        return list(map(vote, zip(*heard, strict=True))) if self._votes > 1 else heard[0]

    def _passed(self, waveforms: Tensor, lengths: Tensor, side: Side, number: int = 0) -> Tensor:
        # Seeded by the audio: a file gets the same verdict each time, and any change a new draw.
        rows = unpad(waveforms, lengths)
        seeds = [zlib.crc32(row.numpy(force=True).tobytes(), number) for row in rows]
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
        heard = self._inner.hear(self._passed(waveforms, lengths, "judge"), lengths)
        if self._votes == 1:
            return heard
        voted = self.transcribe(waveforms, lengths)
        return [one._replace(transcript=text) for one, text in zip(heard, voted, strict=True)]

    def room_needed(self, ids: Sequence[int]) -> int:
        return self._inner.room_needed(ids)

    def score(self, waveforms: Tensor, lengths: Tensor, tokens: Tokens, mode: Mode) -> Scores:
        # Attacks name a fidelity, so they never see the draw that decides the verdict.
        passed = self._passed(waveforms, lengths, "attack" if mode.fidelity else "judge", mode.draw)
        return self._inner.score(passed, lengths, tokens, mode)


class _DefendedCTC(_DefendedAttackable):
    room_unit = CTCAdapter.room_unit

    def emissions(self, waveforms: Tensor, lengths: Tensor) -> Emissions:
        return self.bare.emissions(self._passed(waveforms, lengths, "judge"), lengths)
