"""The backend: the stock transformers model, with its preprocessing inside autograd."""

from typing import Any

import torch
from torch import Tensor, nn

from asradv_core import (
    BackendError,
    CharacterVocabulary,
    CTCBackend,
    Emissions,
    SubwordVocabulary,
    Vocabulary,
    evaluating,
    row_by_row,
)
from asradv_core.backend import FastForward, Fidelity
from asradv_core.tensors import damped
from asradv_wav2vec2.fast import FastWav2Vec2, branch_gains, is_covered, standardize


class Wav2Vec2Backend(CTCBackend):
    """A live `AutoModelForCTC` and its processor. The model is used where it is, unchanged."""

    module: Any

    def __init__(self, model: nn.Module, processor: Any, *, name: str | None = None) -> None:
        self.module = model
        config = self.module.config
        self.name = name or f"wav2vec2:{config.name_or_path or type(model).__name__}"
        if self.module.main_input_name != "input_values" or not hasattr(model, "lm_head"):
            raise BackendError(
                f"{self.name} is not a CTC model that reads a raw waveform; "
                "wrap it and its front end with ModuleBackend"
            )
        self.sample_rate = processor.feature_extractor.sampling_rate
        self._normalizes = processor.feature_extractor.do_normalize
        self.vocabulary = _vocabulary(processor.tokenizer, self.module.lm_head.out_features)
        self.details = {"architecture": type(model).__name__}

    def emissions(self, waveforms: Tensor, lengths: Tensor) -> Emissions:
        # Group norm spans the padding, and an attention mask does not mend that.
        with evaluating(self.module):
            return row_by_row(self._logits, waveforms, lengths)

    def fast_path(self, fidelity: Fidelity) -> FastForward:
        if is_covered(self.module):
            return FastWav2Vec2(self.module, self._normalizes, fidelity)
        return self._damped_emissions

    def _logits(self, row: Tensor) -> Tensor:
        if self._normalizes:
            row = standardize(row, torch.ones_like(row))
        return self.module(row.to(self.module.dtype)).logits

    def _damped_emissions(self, waveforms: Tensor, lengths: Tensor, shaping: float) -> Emissions:
        layers = getattr(getattr(self.module.base_model, "encoder", None), "layers", [])
        gains = {
            getattr(layer, name): gain**shaping
            for i, layer in enumerate(layers)
            for name, gain in branch_gains(i / len(layers)).items()
            if hasattr(layer, name)
        }
        with damped(gains):
            return self.emissions(waveforms, lengths)


def _vocabulary(tokenizer: Any, width: int) -> Vocabulary:
    # The tokenizer may know more tokens than the head has logits.
    tokens = [token or "<unk>" for token in tokenizer.convert_ids_to_tokens(list(range(width)))]
    blank = tokenizer.pad_token_id
    if blank is None or blank >= width:
        raise BackendError(
            f"the tokenizer's blank (its pad token, {blank}) is not among the model's {width} "
            "logits; use the tokenizer that the model was trained with"
        )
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
    return CharacterVocabulary(tokens, blank, separator and str(separator))
