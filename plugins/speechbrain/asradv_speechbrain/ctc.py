"""An EncoderASR, or the CTC head of an encoder-decoder model."""

from typing import Any

import torch
from torch import Tensor, nn

from asradv_core import (
    Audio,
    BackendError,
    CTCBackend,
    Emissions,
    evaluating,
)
from asradv_speechbrain.encoder import SpeechBrainEncoder

HEAD_NAMES = ("ctc_lin", "proj_ctc")


class SpeechBrainCTC(SpeechBrainEncoder, CTCBackend):
    def __init__(self, model: Any, name: str | None) -> None:
        self._take(model, name)
        self._head: nn.Module = nn.Identity()
        if not hasattr(model, "decoding_function"):
            self._head = self._ctc_head()
            self.details = {
                **self.details,
                "head": "the CTC head of an encoder-decoder model, not its decoder",
            }
        decoder = getattr(model, "decoding_function", None)
        is_greedy = getattr(getattr(decoder, "func", None), "__name__", "") == "ctc_greedy_decode"
        self._searcher = None if is_greedy else decoder
        self.module = nn.ModuleList([model.mods, self._head])
        second = torch.ones(1, self.sample_rate).cumsum(1).sin()
        with torch.no_grad():
            width = self.emissions(second, torch.tensor([self.sample_rate])).logits.shape[2]
        self.vocabulary = self._vocabulary(width, self._blank())

    def emissions(self, waveforms: Tensor, lengths: Tensor) -> Emissions:
        states, frames, _ = self._encode(waveforms, lengths)
        with evaluating(self._head):
            return Emissions(self._head(states), frames)

    @property
    def decoding(self) -> str:  # type: ignore[override]
        return (
            f"SpeechBrain's {type(self._searcher).__name__}"
            if self._searcher
            else "greedy decoding"
        )

    def transcribe(self, waveforms: Tensor, lengths: Tensor) -> list[str]:
        return (self._own_transcripts if self._searcher else super().transcribe)(waveforms, lengths)

    def framework_logits(self, audio: Audio) -> Tensor:
        with torch.no_grad():
            return self._head(self._before_decoding(audio))[0]

    def _ctc_head(self) -> nn.Module:
        hparams, mods = self._model.hparams, self._model.mods
        found = (getattr(owner, name, None) for name in HEAD_NAMES for owner in (mods, hparams))
        head = next((module for module in found if isinstance(module, nn.Module)), None)
        if head is None:
            raise BackendError(
                f"{self.name} has no CTC head (ctc_lin); use a model that was trained with CTC"
            )
        if hasattr(hparams, "pretrainer") and not any(
            isinstance(loaded, nn.Module) and head in loaded.modules()
            for loaded in hparams.pretrainer.loadables.values()
        ):
            raise BackendError(
                f"the pretrainer of {self.name} does not load its CTC head, which would be random; "
                "add it to the loadables"
            )
        return head

    def _blank(self) -> int:
        decoder = getattr(self._model, "decoding_function", None)
        if hasattr(decoder, "keywords"):
            return int(decoder.keywords.get("blank_id", -1))  # type: ignore[union-attr]
        for owner in (decoder, self._model.hparams):
            if hasattr(owner, "blank_index"):
                return int(owner.blank_index)  # type: ignore[union-attr]
        raise BackendError(f"{self.name} does not say which token is blank; set blank_index")
