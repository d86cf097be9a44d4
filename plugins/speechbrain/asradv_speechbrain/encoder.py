"""What SpeechBrain's models share: an encoder, run one row at a time, with frozen lobes let go."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from asradv_core import (
    Audio,
    BackendError,
    CharacterVocabulary,
    Encoded,
    SubwordVocabulary,
    Vocabulary,
    evaluating,
)
from asradv_core.toolkit import FiniteRoots, Shaping, pad, unpad

# For a wav2vec2 lobe, as tuned in the wav2vec2 plugin, which need not be installed.
_SHAPING = Shaping(
    branches={
        "layers.*.attention": (0.94, 0.71),
        "layers.*.feed_forward": (0.69, 0.32),
        "attention.q_proj": 0.59,
        "attention.k_proj": 0.59,
        # SpeechBrain's own Transformer and Conformer, by analogy with Parakeet's.
        **{
            f"encoder.layers.*.{name}": 0.85
            for name in ("self_att", "pos_ffn", "ffn_module*", "mha_layer", "convolution_module")
        },
    },
    activations={"conv_layers.0.activation": 0.63, "conv_layers.*.activation": 0.87},
)


class _Encoded(Exception):
    """Ends SpeechBrain's inference where its decoder would begin."""


class SpeechBrainEncoder:
    module: Any

    def _take(self, model: Any, name: str | None) -> None:
        self._model, self.name = model, name or f"speechbrain:{type(model).__name__}"
        self.module, self.sample_rate = model.mods, int(model.audio_normalizer.sample_rate)
        self.details: Mapping[str, Any] = {"architecture": type(model).__name__}
        self.shaping: Shaping | None = _SHAPING.within(model.mods)

    def _own_transcripts(self, waveforms: Tensor, lengths: Tensor) -> list[str]:
        with evaluating(self.module):
            rows = unpad(waveforms.detach(), lengths)
            found = [self._model.transcribe_batch(row[None], torch.ones(1))[0] for row in rows]
        return [str(text).strip() for (text,) in found]

    def _before_decoding(self, audio: Audio) -> Tensor:
        """What SpeechBrain's own `transcribe_file` hands to its decoder."""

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
                return stop.args[0]
        raise BackendError(f"{self.name} transcribes without its decoder, so it cannot be checked")

    def _encode(self, waveforms: Tensor, lengths: Tensor) -> Encoded:
        # The wav2vec2 lobe normalises over the padding, and most other layers do not mask it.
        with evaluating(self.module), self._thawed(), FiniteRoots():
            # Lengths are relative here.
            rows = [
                self._model.encode_batch(row[None], torch.ones(1))[0]
                for row in unpad(waveforms, lengths)
            ]
        return Encoded(*pad(rows))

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

    def _vocabulary(self, width: int, blank: int) -> Vocabulary:
        tokenizer = self._model.tokenizer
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
