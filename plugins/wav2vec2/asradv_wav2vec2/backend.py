"""The backend: the stock transformers model, with its preprocessing inside autograd."""

from typing import Any

import torch
from torch import Tensor, nn

from asradv_core import (
    Audio,
    BackendError,
    CharacterVocabulary,
    CTCBackend,
    Emissions,
    FastForward,
    SubwordVocabulary,
    Vocabulary,
    evaluating,
    row_by_row,
)
from asradv_core.toolkit import Fidelity, unwrapped
from asradv_wav2vec2.fast import FastWav2Vec2, is_covered
from asradv_wav2vec2.features import front_end_for
from asradv_wav2vec2.shaping import SHAPING


class Wav2Vec2Backend(CTCBackend):
    """A live `AutoModelForCTC` and its processor. The model is used where it is, unchanged."""

    module: Any

    def __init__(self, model: nn.Module, processor: Any, *, name: str | None = None) -> None:
        self.module = model = unwrapped(model)
        config = self.module.config
        self.name = name or f"wav2vec2:{config.name_or_path or type(model).__name__}"
        self._extractor = processor.feature_extractor
        self._front_end = front_end_for(self._extractor, self.name)
        if not hasattr(model, "lm_head"):
            raise BackendError(f"{self.name} has no CTC head; use a model for CTC")
        self.sample_rate = self._extractor.sampling_rate
        tokenizer, width = processor.tokenizer, self.module.lm_head.out_features
        self.vocabulary = _vocabulary(tokenizer, width, self._blank(tokenizer, width))
        self.shaping = SHAPING.within(model)
        self.details = {"architecture": type(model).__name__}

    def emissions(self, waveforms: Tensor, lengths: Tensor) -> Emissions:
        # Some releases of transformers draw for LayerDrop in evaluation mode too.
        with evaluating(self.module), torch.random.fork_rng(devices=[]):
            # Group norm spans the padding, and an attention mask does not mend that.
            return row_by_row(self._logits, waveforms, lengths)

    def fast_path(self, fidelity: Fidelity) -> FastForward:
        if is_covered(self.module):
            return FastWav2Vec2(self.module, self._extractor.do_normalize, fidelity)
        return super().fast_path(fidelity)

    def framework_logits(self, audio: Audio) -> Tensor:
        inputs = self._extractor(audio.samples, sampling_rate=self.sample_rate, return_tensors="pt")
        with torch.no_grad(), evaluating(self.module):
            return self.module(**inputs.to(self.device, self.module.dtype)).logits[0]

    def _blank(self, tokenizer: Any, width: int) -> int:
        """The pad token, except that a model trained in fairseq keeps <s> as its blank."""
        pad = tokenizer.pad_token_id
        if pad is None or pad >= width:
            raise BackendError(
                f"the tokenizer's blank (its pad token, {pad}) is not among the model's {width} "
                "logits; use the tokenizer that the model was trained with"
            )
        start = tokenizer.get_vocab().get("<s>", width)
        if start >= width:
            return int(pad)
        # No file says which it is. Faint noise is heard as little but blanks.
        noise = 1e-3 * torch.randn(
            1, self.sample_rate // 2, generator=torch.Generator().manual_seed(0)
        )
        with torch.no_grad():
            logits = self.emissions(noise.to(self.device), torch.tensor([noise.shape[1]])).logits
        return int(start if (logits.argmax(dim=-1) == start).float().mean() > 0.5 else pad)

    def _logits(self, row: Tensor) -> Tensor:
        inputs, dtype = self._front_end(self._extractor, row), self.module.dtype
        cast = {name: x.to(dtype) if x.is_floating_point() else x for name, x in inputs.items()}
        return self.module(**cast).logits


def _vocabulary(tokenizer: Any, width: int, blank: int) -> Vocabulary:
    # The tokenizer may know more tokens than the head has logits.
    tokens = [token or "<unk>" for token in tokenizer.convert_ids_to_tokens(list(range(width)))]
    if any(token.startswith("\u2581") for token in tokens):
        return SubwordVocabulary(
            tokens,
            blank,
            lambda text: tokenizer.encode(text, add_special_tokens=False),
            lambda ids: "".join(tokens[i] for i in ids).replace("\u2581", " "),
        )
    separator = getattr(tokenizer, "word_delimiter_token", None)
    if getattr(tokenizer, "do_lower_case", False):
        tokens = [token.lower() for token in tokens]
    phonemes = hasattr(tokenizer, "phone_delimiter_token") or None
    return CharacterVocabulary(tokens, blank, separator and str(separator), phonemes=phonemes)
