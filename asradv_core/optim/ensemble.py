"""The attacked models, each at its own sample rate and on its own device."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from asradv_core.audio.batch import resample_batch
from asradv_core.host import listed
from asradv_core.models.contracts import Attackable, Hearing, Mode, device_of, tuning_of
from asradv_core.models.scores import Scores, Tokens
from asradv_core.models.use import as_attackable, as_models, naming_short_clips
from asradv_core.tensors import without_tf32


class Ensemble:
    """One model or several, with their fast paths prepared once for all batches of a call."""

    def __init__(self, models: Any, *, rough: bool = False) -> None:
        """With `rough`, every fast path may run in a low precision."""
        self.models = as_models(models)
        self.sample_rate, self.device = self.models[0].sample_rate, device_of(self.models[0])
        self.tunings, self._rough = list(map(tuning_of, self.models)), rough
        self._prepared: list[dict[Any, Any]] = [{} for _ in self.models]

    def __len__(self) -> int:
        return len(self.models)

    @cached_property
    def attackable(self) -> list[Attackable]:
        """Raises for a model that only transcribes."""
        return [as_attackable(model) for model in self.models]

    @property
    def is_random(self) -> bool:
        return any(getattr(model, "is_random", False) for model in self.models)

    @property
    def is_spectral(self) -> bool:
        return any(tuning.spectral for tuning in self.tunings)

    @property
    def cpu_seconds(self) -> float:
        return min(tuning.cpu_seconds for tuning in self.tunings)

    def score(
        self, index: int, waveforms: Tensor, lengths: Tensor, tokens: Tokens, mode: Mode
    ) -> Scores:
        prefers_rough = mode.fidelity == "logits" and self.tunings[index].rough
        fidelity = "rough" if prefers_rough or (self._rough and mode.fidelity) else mode.fidelity
        mode = replace(mode, fidelity=fidelity, prepared=self._prepared[index])
        exactly = nullcontext() if fidelity else without_tf32()
        with exactly, self._heard_by(index, waveforms, lengths) as (waveforms, lengths):
            tokens = Tokens(*(tensor.to(waveforms.device) for tensor in tokens))
            return self.attackable[index].score(waveforms, lengths, tokens, mode)

    @torch.no_grad()
    @without_tf32()
    def hear(self, index: int, waveforms: Tensor, lengths: Tensor) -> list[Hearing]:
        with self._heard_by(index, waveforms, lengths) as batch:
            return self.attackable[index].hear(*batch)

    @torch.no_grad()
    @without_tf32()
    def transcribe(self, index: int, waveforms: Tensor, lengths: Tensor) -> list[str]:
        with self._heard_by(index, waveforms, lengths) as batch:
            return self.models[index].transcribe(*batch)

    @contextmanager
    def _heard_by(
        self, index: int, waveforms: Tensor, lengths: Tensor
    ) -> Iterator[tuple[Tensor, Tensor]]:
        model = self.models[index]
        samples, counts = resample_batch(waveforms, lengths, self.sample_rate, model.sample_rate)
        with naming_short_clips(model, min(listed(lengths)) / self.sample_rate):
            yield samples.to(device_of(model)), counts.to(device_of(model))
