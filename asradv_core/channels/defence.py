"""A model behind a channel is again a model."""

import zlib
from typing import Any

import torch
from torch import Tensor

from asradv_core.channels.base import Channel, Draw, Side, as_channel
from asradv_core.errors import SettingError
from asradv_core.models.contracts import FastForward
from asradv_core.models.ctc import Emissions
from asradv_core.settings import describe
from asradv_core.tensors import unpad
from asradv_core.toolkit.kernels import Fidelity


def defended(model: Any, defence: Any) -> Any:
    """The model with a channel in front of it. An attack on the result knows the defence."""
    channel = as_channel(defence)
    if channel is None:
        raise SettingError("the defence is empty; give a channel such as 'mp3:64'")
    kind = _DefendedBackend if hasattr(model, "emissions") else _DefendedTranscriber
    return kind(model, channel)


class _DefendedTranscriber:
    def __init__(self, model: Any, channel: Channel) -> None:
        self._model, self._channel = model, channel
        self.name = f"{model.name} behind {channel.label}"
        self.sample_rate = model.sample_rate
        self.details = {**getattr(model, "details", {}), "defence": describe(channel)}
        self.is_random = channel.is_random or getattr(model, "is_random", False)
        self.verdict_is_a_draw = channel.outcomes(self.sample_rate) > 1

    @property
    def device(self) -> torch.device:
        return getattr(self._model, "device", torch.device("cpu"))

    def transcribe(self, waveforms: Tensor, lengths: Tensor) -> list[str]:
        return self._model.transcribe(self._passed(waveforms, lengths, "judge"), lengths)

    def _passed(self, waveforms: Tensor, lengths: Tensor, side: Side) -> Tensor:
        # Seeded by the audio: a file gets the same verdict each time, and any change a new draw.
        seeds = [zlib.crc32(row.numpy(force=True).tobytes()) for row in unpad(waveforms, lengths)]
        draws = [Draw(side, seed, seed) for seed in seeds]
        return self._channel.apply(waveforms, lengths, self.sample_rate, draws)


class _DefendedBackend(_DefendedTranscriber):
    def __init__(self, model: Any, channel: Channel) -> None:
        super().__init__(model, channel)
        self.vocabulary, self.module = model.vocabulary, getattr(model, "module", None)

    def emissions(self, waveforms: Tensor, lengths: Tensor) -> Emissions:
        return self._model.emissions(self._passed(waveforms, lengths, "judge"), lengths)

    def fast_path(self, fidelity: Fidelity) -> FastForward:
        """Attacks come this way, so they never see the draw that decides the verdict."""
        inner = self._model.fast_path(fidelity) if hasattr(self._model, "fast_path") else None

        def forward(waveforms: Tensor, lengths: Tensor, shaping: float) -> Emissions:
            passed = self._passed(waveforms, lengths, "attack")
            return (
                inner(passed, lengths, shaping) if inner else self._model.emissions(passed, lengths)
            )

        return forward
