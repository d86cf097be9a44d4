"""What NeMo's models share up to the encoder's output, with the features inside autograd."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from asradv_core import (
    BackendError,
    CharacterVocabulary,
    Encoded,
    SubwordVocabulary,
    Vocabulary,
    evaluating,
)
from asradv_core.toolkit import Fidelity, FiniteRoots, Shaping, pad, quiet_libraries, unpad
from asradv_nemo import conformer


class NemoEncoder:
    module: Any

    def _take(self, model: nn.Module, name: str | None, labels: Sequence[str], blank: int) -> None:
        self.module, self.name = model, name or f"nemo:{type(model).__name__}"
        preprocessor = self.module.preprocessor
        if type(getattr(preprocessor, "featurizer", None)).__name__ != "FilterbankFeatures":
            raise BackendError(
                f"{self.name} has a {type(preprocessor).__name__}, and only the mel spectrogram "
                "front end is supported; wrap the model with ModuleBackend"
            )
        self.sample_rate: int = preprocessor.featurizer.sample_rate
        self.vocabulary: Vocabulary = self._vocabulary(list(labels), blank)
        self.details: Mapping[str, Any] = {"architecture": type(model).__name__}
        self.shaping: Shaping | None = conformer.SHAPING.within(model)

    def _stock(self, waveforms: Tensor, lengths: Tensor) -> Encoded:
        # Whether an encoder masks its padding depends on its configuration.
        with evaluating(self.module):
            return Encoded(*pad([self._one_row(row[None]) for row in unpad(waveforms, lengths)]))

    def _one_row(self, row: Tensor) -> Tensor:
        features, count = self._features(row, torch.tensor([row.shape[1]], device=row.device))
        features = features.to(next(self.module.encoder.parameters()).dtype)
        encoded, count = self.module.encoder(audio_signal=features, length=count)
        return encoded[0].T[: int(count)]

    def _fast(self, fidelity: Fidelity) -> Callable[[Tensor, Tensor, float], Encoded] | None:
        if not conformer.is_covered(self.module.encoder):
            return None
        encoder = conformer.FastEncoder(self.module.encoder, fidelity)
        return lambda waveforms, lengths, shaping: encoder(
            *self._features(waveforms, lengths), shaping
        )

    @contextmanager
    def _left_as_it_is(self) -> Iterator[None]:
        """NeMo's inference changes modes and gradient flags, and does not put all of them back."""
        model = self.module
        flags = [(module, "training") for module in model.modules()]
        flags += [(parameter, "requires_grad") for parameter in model.parameters()]
        with quiet_libraries(), torch.random.fork_rng(devices=[]), ExitStack() as undo:
            for owner, flag in flags + [(model, "cur_decoder")] * hasattr(model, "cur_decoder"):
                undo.callback(setattr, owner, flag, getattr(owner, flag))
            yield

    def _features(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        # As transcribe() sets it up: no dither and no padding to a multiple.
        featurizer = copy.copy(self.module.preprocessor.featurizer)
        featurizer.training, featurizer.pad_to = False, 0
        # The instance's own forward runs under no_grad, and use_grads would change the features.
        with FiniteRoots():
            return type(featurizer).forward(featurizer, waveforms.float(), lengths)

    def _vocabulary(self, labels: list[str], blank: int) -> Vocabulary:
        tokenizer = getattr(self.module, "tokenizer", None)
        if tokenizer is None:
            return CharacterVocabulary(labels, blank)
        if hasattr(tokenizer, "tokenizers_dict"):
            raise BackendError(
                f"{self.name} has one tokenizer for each language, which is not supported; "
                "use a checkpoint with a single tokenizer"
            )
        return SubwordVocabulary(labels, blank, tokenizer.text_to_ids, tokenizer.ids_to_text)
