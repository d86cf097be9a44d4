"""The backend: NeMo's own modules, with the preprocessor let back into autograd."""

import copy
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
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
from asradv_core.toolkit import Fidelity, FiniteRoots, quiet_libraries
from asradv_nemo.fast import FastQuartzNet, is_covered


def no_ctc_head(name: str) -> BackendError:
    return BackendError(
        f"{name} has no CTC head (a transducer or attention model?); use a CTC or hybrid checkpoint"
    )


class NemoBackend(CTCBackend):
    """A live NeMo CTC or hybrid model. It is used where it is, unchanged."""

    module: Any

    def __init__(self, model: nn.Module, *, name: str | None = None) -> None:
        self.module, self.name = model, name or f"nemo:{type(model).__name__}"
        self._is_hybrid = hasattr(model, "ctc_decoder")
        if not hasattr(self._head, "num_classes_with_blank"):
            raise no_ctc_head(self.name)
        preprocessor = self.module.preprocessor
        if type(getattr(preprocessor, "featurizer", None)).__name__ != "FilterbankFeatures":
            raise BackendError(
                f"{self.name} has a {type(preprocessor).__name__}, and only the mel spectrogram "
                "front end is supported; wrap the model with ModuleBackend"
            )
        self.sample_rate = preprocessor.featurizer.sample_rate
        self.vocabulary = self._vocabulary()
        self.details = {"architecture": type(model).__name__}
        if self._is_hybrid:
            self.details |= {"head": "the CTC head of a hybrid model, not its transducer"}

    def emissions(self, waveforms: Tensor, lengths: Tensor) -> Emissions:
        # Whether an encoder masks its padding depends on its configuration.
        with evaluating(self.module):
            return row_by_row(self._logits, waveforms, lengths)

    def fast_path(self, fidelity: Fidelity) -> FastForward:
        if not is_covered(self.module.encoder, self._head):
            return super().fast_path(fidelity)
        network = FastQuartzNet(self.module.encoder, self._head, fidelity)
        return lambda waveforms, lengths, _: network(*self._features(waveforms, lengths))

    def framework_logits(self, audio: Audio) -> Tensor:
        model = self.module
        with quiet_libraries(), torch.random.fork_rng(devices=[]), ExitStack() as undo:
            # transcribe() changes modes and gradient flags, and does not put all of them back.
            flags = [(module, "training") for module in model.modules()]
            flags += [(parameter, "requires_grad") for parameter in model.parameters()]
            for owner, flag in flags + [(model, "cur_decoder")] * self._is_hybrid:
                undo.callback(setattr, owner, flag, getattr(owner, flag))
            if self._is_hybrid:
                model.cur_decoder = "ctc"
            # From a file, as examples are judged: NeMo pads an array that is under a second long.
            path = Path(undo.enter_context(TemporaryDirectory())) / "clip.wav"
            path.write_bytes(audio.to_wav(bits=None))
            (heard,) = model.transcribe([str(path)], return_hypotheses=True, verbose=False)
        return heard.y_sequence

    @property
    def _head(self) -> Any:
        return getattr(self.module, "ctc_decoder" if self._is_hybrid else "decoder", None)

    def _features(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        # As transcribe() sets it up: no dither and no padding to a multiple.
        featurizer = copy.copy(self.module.preprocessor.featurizer)
        featurizer.training, featurizer.pad_to = False, 0
        # The instance's own forward runs under no_grad, and use_grads would change the features.
        with FiniteRoots():
            return type(featurizer).forward(featurizer, waveforms.float(), lengths)

    def _logits(self, row: Tensor) -> Tensor:
        features, count = self._features(row, torch.tensor([row.shape[1]], device=row.device))
        features = features.to(next(self._head.parameters()).dtype)
        encoded, count = self.module.encoder(audio_signal=features, length=count)
        return self._head(encoder_output=encoded)[:, : int(count)]

    def _vocabulary(self) -> Vocabulary:
        labels, blank = list(self._head.vocabulary), self._head.num_classes_with_blank - 1
        tokenizer = getattr(self.module, "tokenizer", None)
        if tokenizer is None:
            return CharacterVocabulary(labels, blank)
        if hasattr(tokenizer, "tokenizers_dict"):
            raise BackendError(
                f"{self.name} has one tokenizer for each language, which is not supported; "
                "use a checkpoint with a single tokenizer"
            )
        return SubwordVocabulary(labels, blank, tokenizer.text_to_ids, tokenizer.ids_to_text)
