"""The backends: the stock transformers models, with their features inside autograd."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from asradv_core import (
    Audio,
    BackendError,
    CTCBackend,
    Emissions,
    Encoded,
    FastForward,
    InputError,
    SubwordVocabulary,
    TransducerBackend,
    Tuning,
    Vocabulary,
    evaluating,
)
from asradv_core.toolkit import (
    Fidelity,
    Samples,
    Shaping,
    fine_head,
    is_stock,
    quiet_libraries,
    unpad,
    unwrapped,
)
from asradv_parakeet.encoder import SHAPING, FastEncoder, is_covered, stock_encoding


def ParakeetBackend(
    model: Any, processor: Any, *, name: str | None = None
) -> "ParakeetCTC | ParakeetTransducer":
    """The backend of a live Parakeet model, which is used where it is, unchanged.

    Args:
        model: a `ParakeetForCTC`, `ParakeetForRNNT` or `ParakeetForTDT`.
        processor: its `ParakeetProcessor`.
        name: for tables; by default from the checkpoint's.
    """
    model = unwrapped(model)
    if not hasattr(model, "ctc_head") and not hasattr(model, "joint"):
        raise BackendError(f"a {type(model).__name__} has no Parakeet decoder; give a whole model")
    kind = ParakeetCTC if hasattr(model, "ctc_head") else ParakeetTransducer
    return kind(model, processor, name=name)


class _Parakeet:
    """What both backends share."""

    module: Any
    shaping: Shaping | None = SHAPING

    def _take(self, model: Any, processor: Any, name: str | None, blank: int) -> None:
        self.module, self._processor, self._extractor = (
            model,
            processor,
            processor.feature_extractor,
        )
        self.name = name or f"parakeet:{model.config.name_or_path or type(model).__name__}"
        self.sample_rate: int = self._extractor.sampling_rate
        self.details: Mapping[str, Any] = {"architecture": type(model).__name__}
        tokenizer = processor.tokenizer
        pieces = tokenizer.convert_ids_to_tokens(list(range(model.config.vocab_size)))
        self.vocabulary: Vocabulary = SubwordVocabulary(
            [piece or "<unk>" for piece in pieces],
            blank,
            lambda text: tokenizer.encode(text, add_special_tokens=False),
            lambda ids: tokenizer.decode(ids, skip_special_tokens=True, group_tokens=False),
        )

    def _inputs(self, samples: Samples) -> Any:
        inputs = self._extractor(samples, sampling_rate=self.sample_rate, return_tensors="pt")
        return inputs.to(self.module.device, self.module.dtype)


class ParakeetCTC(_Parakeet, CTCBackend):
    tuning = Tuning(steps=115, rough=True, spectral=True, cpu_seconds=16)

    def __init__(self, model: Any, processor: Any, *, name: str | None = None) -> None:
        self._take(model, processor, name, model.config.pad_token_id)

    def emissions(self, waveforms: Tensor, lengths: Tensor) -> Emissions:
        return self._headed(
            stock_encoding(self.module.encoder, self._extractor, waveforms, lengths)
        )

    def fast_path(self, fidelity: Fidelity) -> FastForward:
        if not is_covered(self.module.encoder):
            return super().fast_path(fidelity)
        encoder = FastEncoder(self.module.encoder, self._extractor, fidelity)
        return lambda *given: self._headed(encoder(*given))

    def framework_logits(self, audio: Audio) -> Tensor:
        with torch.no_grad(), evaluating(self.module):
            inputs = self._inputs(audio.samples)
            frames = self.module.encoder(**inputs).attention_mask.sum()
            return self.module(**inputs).logits[0, :frames]

    def _headed(self, encoded: Encoded) -> Emissions:
        return Emissions(self.module.ctc_head(encoded.states), *encoded[1:])


class ParakeetTransducer(_Parakeet, TransducerBackend):
    """RNN-T or TDT, judged by transformers' own `generate`."""

    decoding = "greedy decoding"
    tuning = Tuning(steps=250, rough=True, spectral=True, cpu_seconds=16)

    def __init__(self, model: Any, processor: Any, *, name: str | None = None) -> None:
        self._take(model, processor, name, model.config.blank_token_id)
        self.durations = tuple(getattr(model.config, "durations", ()))
        self.most_symbols = model.config.max_symbols_per_step

    def transcribe(self, waveforms: Tensor, lengths: Tensor) -> list[str]:
        if lengths.min() < 2 * self._extractor.hop_length:
            raise InputError(f"the clip is too short for {self.name}; use a longer one")
        # One row at a time, because generate's limit on a text's length follows the longest row.
        with torch.no_grad(), evaluating(self.module), quiet_libraries():
            found = [
                self.module.generate(**self._inputs(row.numpy())).sequences[0].tolist()
                for row in unpad(waveforms.detach().cpu(), lengths)
            ]
        return [
            self.vocabulary.decode([i for i in ids if i != self.vocabulary.blank]) for ids in found
        ]

    def encode(self, waveforms: Tensor, lengths: Tensor) -> Encoded:
        return self._projected(
            stock_encoding(self.module.encoder, self._extractor, waveforms, lengths)
        )

    def predict(self, ids: Tensor, state: Any) -> tuple[Tensor, Any]:
        decoder = self.module.decoder
        output, state = decoder.lstm(decoder.embedding(ids), state)
        return decoder.decoder_projector(output), state

    def join(self, states: Tensor, predicted: Tensor) -> Tensor:
        return self.module.joint(encoder_hidden_states=states, decoder_hidden_states=predicted)

    def fast_path(self, fidelity: Fidelity) -> Callable[[Tensor, Tensor, float], Encoded]:
        if not is_covered(self.module.encoder):
            return super().fast_path(fidelity)
        encoder = FastEncoder(self.module.encoder, self._extractor, fidelity)
        return lambda *given: self._projected(encoder(*given))

    def fast_join(self, fidelity: Fidelity) -> Callable[[Tensor, Tensor], Tensor]:
        joint = self.module.joint
        if self.module.dtype != torch.float32 or not is_stock(joint, "transformers."):
            return self.join
        head = fine_head(joint.head, fidelity)
        return lambda states, predicted: head(joint.activation(states + predicted))

    def framework_logits(self, audio: Audio, ids: Sequence[int]) -> Tensor:
        with torch.no_grad(), evaluating(self.module):
            inputs = self._inputs(audio.samples)
            frames = self.module.encoder(**inputs).attention_mask.sum()
            given = torch.tensor([[self.vocabulary.blank, *ids]], device=self.device)
            return self.module(**inputs, decoder_input_ids=given).logits[0, :frames]

    def _projected(self, encoded: Encoded) -> Encoded:
        return encoded._replace(states=self.module.encoder_projector(encoded.states))
