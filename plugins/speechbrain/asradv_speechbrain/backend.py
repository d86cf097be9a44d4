"""The backend: SpeechBrain's own encoder, one row at a time, with its frozen lobes let go."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from asradv_core import (
    Audio,
    BackendError,
    CharacterVocabulary,
    CTCBackend,
    Emissions,
    SubwordVocabulary,
    Vocabulary,
    evaluating,
    row_by_row,
)
from asradv_core.toolkit import FiniteRoots, Shaping

HEAD_NAMES = ("ctc_lin", "proj_ctc")
# For a wav2vec2 lobe, as tuned in the wav2vec2 plugin, which need not be installed.
_SHAPING = Shaping(
    branches={
        "layers.*.attention": (0.94, 0.71),
        "layers.*.feed_forward": (0.69, 0.32),
        "attention.q_proj": 0.59,
        "attention.k_proj": 0.59,
    },
    activations={"conv_layers.0.activation": 0.63, "conv_layers.*.activation": 0.87},
)


class _Encoded(Exception):
    """Ends SpeechBrain's inference where its decoder would begin."""


class SpeechBrainBackend(CTCBackend):
    """A live `EncoderASR` or `EncoderDecoderASR`. It is used where it is, unchanged."""

    module: nn.Module

    def __init__(self, model: Any, *, name: str | None = None) -> None:
        self._model, self.name = model, name or f"speechbrain:{type(model).__name__}"
        self.details = {"architecture": type(model).__name__}
        self._head: nn.Module = nn.Identity()
        if not hasattr(model, "decoding_function"):
            self._head = self._ctc_head()
            self.details |= {"head": "the CTC head of an encoder-decoder model, not its decoder"}
        self.module = nn.ModuleList([model.mods, self._head])
        self.shaping = _SHAPING.within(self.module)
        self.sample_rate = model.audio_normalizer.sample_rate
        second = torch.ones(1, self.sample_rate).cumsum(1).sin()
        with torch.no_grad(), evaluating(self.module):
            self.vocabulary = self._vocabulary(self._logits(second).shape[2])

    def emissions(self, waveforms: Tensor, lengths: Tensor) -> Emissions:
        # The wav2vec2 lobe normalises over the padding, and most other layers do not mask it.
        with evaluating(self.module), self._thawed(), FiniteRoots():
            return row_by_row(self._logits, waveforms, lengths)

    def framework_logits(self, audio: Audio) -> Tensor:
        """What SpeechBrain's own `transcribe_file` hands to its decoder, with our head on top."""

        def intercept(encoded: Tensor, *_: Any) -> None:
            raise _Encoded(encoded)

        model = self._model
        with torch.no_grad(), evaluating(self.module), ExitStack() as undo:
            if hasattr(model, "decoding_function"):
                undo.enter_context(patch.dict(vars(model), decoding_function=intercept))
            else:
                decoder = model.mods.decoder
                undo.enter_context(decoder.register_forward_pre_hook(lambda _, x: intercept(*x)))
            path = Path(undo.enter_context(TemporaryDirectory())) / "clip.wav"
            path.write_bytes(audio.to_wav(bits=None))
            try:
                model.transcribe_file(str(path))
            except _Encoded as stop:
                return self._head(stop.args[0])[0]
        raise BackendError(f"{self.name} transcribes without its decoder, so it cannot be checked")

    def _logits(self, row: Tensor) -> Tensor:
        # Lengths are relative here.
        return self._head(self._model.encode_batch(row, torch.ones(1)))

    @contextmanager
    def _thawed(self) -> Iterator[None]:
        """A lobe with this flag runs under no_grad. Its weights stay frozen without it."""
        # A Filterbank has the flag too, but there it changes the features.
        wrappers: list[Any] = [m for m in self.module.modules() if hasattr(m, "model")]
        lobes = [lobe for lobe in wrappers if getattr(lobe, "freeze", None) is True]
        try:
            for lobe in lobes:
                lobe.freeze = False
            yield
        finally:
            for lobe in lobes:
                lobe.freeze = True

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

    def _vocabulary(self, width: int) -> Vocabulary:
        tokenizer, blank = self._model.tokenizer, self._blank()
        blank += width if blank < 0 else 0
        if hasattr(tokenizer, "ind2lab"):
            labels = [str(tokenizer.ind2lab.get(i, "<unk>")) for i in range(width)]
            return CharacterVocabulary(labels, blank)
        if not hasattr(tokenizer, "id_to_piece"):
            raise BackendError(
                f"{self.name} has a {type(tokenizer).__name__}; "
                "only CTCTextEncoder and SentencePiece labels are supported"
            )
        pieces = [tokenizer.id_to_piece(i) for i in range(min(width, len(tokenizer)))]
        return SubwordVocabulary(
            pieces,
            blank,
            tokenizer.encode_as_ids,
            lambda ids: tokenizer.decode_ids([i for i in ids if i < len(pieces)]),
        )
