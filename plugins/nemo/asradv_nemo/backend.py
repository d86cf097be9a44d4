"""The backends: NeMo's own modules, with the preprocessor let back into autograd."""

from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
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
    TransducerBackend,
    Tuning,
    evaluating,
)
from asradv_core.toolkit import Fidelity, fine_head, is_stock, unwrapped
from asradv_nemo import conformer, quartznet
from asradv_nemo.encoder import NemoEncoder

HEADS = ("ctc", "transducer")


def NemoBackend(
    model: Any, *, head: str | None = None, name: str | None = None
) -> "NemoCTC | NemoTransducer":
    """The backend of a live NeMo model, which is used where it is, unchanged.

    Args:
        model: a CTC, RNN-T, TDT or hybrid model.
        head: of a hybrid model, "ctc" (the default) or "transducer".
        name: for tables; by default the model's class.
    """
    model = unwrapped(model)
    has = {
        "ctc": hasattr(_ctc_head(model), "num_classes_with_blank"),
        "transducer": hasattr(model, "joint"),
    }
    found = [kind for kind in HEADS if has[kind]]
    if not found or head not in (None, *found):
        raise BackendError(
            f"{name or type(model).__name__} has no {head or 'CTC or transducer'} head; "
            + (f"use head={found[0]}" if found else "NeMo's attention models are not supported")
        )
    backend = (NemoCTC if (head or found[0]) == "ctc" else NemoTransducer)(model, name)
    if len(found) > 1:
        parts = ("transducer", "CTC head") if head == "transducer" else ("CTC head", "transducer")
        backend.details = {
            **backend.details,
            "head": "the {} of a hybrid model, not its {}".format(*parts),
        }
    return backend


def _ctc_head(model: Any) -> Any:
    return getattr(model, "ctc_decoder", getattr(model, "decoder", None))


class NemoCTC(NemoEncoder, CTCBackend):
    def __init__(self, model: Any, name: str | None) -> None:
        self._head = head = _ctc_head(model)
        self._take(model, name, head.vocabulary, head.num_classes_with_blank - 1)
        if conformer.is_covered(model.encoder):
            self.tuning = Tuning(steps=115, rough=True, spectral=True, cpu_seconds=16)

    def emissions(self, waveforms: Tensor, lengths: Tensor) -> Emissions:
        return self._headed(self._stock(waveforms, lengths))

    def fast_path(self, fidelity: Fidelity) -> FastForward:
        if quartznet.is_covered(self.module.encoder, self._head):
            network = quartznet.FastQuartzNet(self.module.encoder, self._head, fidelity)
            return lambda waveforms, lengths, _: network(*self._features(waveforms, lengths))
        if encoder := self._fast(fidelity):
            return lambda *given: self._headed(encoder(*given))
        return super().fast_path(fidelity)

    def framework_logits(self, audio: Audio) -> Tensor:
        with self._left_as_it_is(), TemporaryDirectory() as folder:
            if hasattr(self.module, "cur_decoder"):
                self.module.cur_decoder = "ctc"
            # From a file, as examples are judged: NeMo pads an array that is under a second long.
            path = Path(folder) / "clip.wav"
            path.write_bytes(audio.to_wav(bits=None))
            (heard,) = self.module.transcribe([str(path)], return_hypotheses=True, verbose=False)
        return heard.y_sequence

    def _headed(self, encoded: Encoded) -> Emissions:
        with evaluating(self._head):
            return Emissions(self._head(encoder_output=encoded.states.mT), *encoded[1:])


class NemoTransducer(NemoEncoder, TransducerBackend):
    """Judged by the decoding strategy that the model is configured with."""

    def __init__(self, model: Any, name: str | None) -> None:
        config = model.cfg.decoding
        if type(model.decoder).__name__ != "RNNTDecoder" or config.get("big_blank_durations"):
            raise BackendError(
                f"{name or type(model).__name__} is a stateless or multi-blank transducer, which "
                "is not supported; use an RNN-T or TDT checkpoint"
            )
        self._take(model, name, model.joint.vocabulary, model.decoder.blank_idx)
        self.durations = tuple(config.get("durations") or ())
        self.most_symbols = (
            getattr(model.decoding.decoding, "max_symbols", None) or self.most_symbols
        )
        if conformer.is_covered(model.encoder):
            self.tuning = Tuning(steps=250, rough=True, spectral=True, cpu_seconds=16)

    @property
    def decoding(self) -> str:  # type: ignore[override]
        config = self.module.cfg.decoding
        is_greedy = config.strategy.startswith("greedy") and not config.get("greedy", {}).get(
            "ngram_lm_model"
        )
        return "greedy decoding" if is_greedy else f"NeMo's {config.strategy} search"

    def transcribe(self, waveforms: Tensor, lengths: Tensor) -> list[str]:
        with torch.no_grad(), self._left_as_it_is(), evaluating(self.module):
            states, counts, _ = self._stock(waveforms.to(self.device), lengths.to(self.device))
            found = self.module.decoding.rnnt_decoder_predictions_tensor(states.mT, counts)
        return [(one[0] if isinstance(one, list) else one).text.strip() for one in found]

    def encode(self, waveforms: Tensor, lengths: Tensor) -> Encoded:
        return self._projected(self._stock(waveforms, lengths))

    def predict(self, ids: Tensor, state: Any) -> tuple[Tensor, Any]:
        # NeMo starts from a vector of zeros, in place of the blank.
        starts = state is None
        with evaluating(self.module.decoder):
            output, state = self.module.decoder.predict(
                ids[:, int(starts) :], state, add_sos=starts
            )
        return self.module.joint.project_prednet(output), state

    def join(self, states: Tensor, predicted: Tensor) -> Tensor:
        with evaluating(self.module.joint):
            return self.module.joint.joint_net(states + predicted)

    def fast_path(self, fidelity: Fidelity) -> Callable[[Tensor, Tensor, float], Encoded]:
        if encoder := self._fast(fidelity):
            return lambda *given: self._projected(encoder(*given))
        return super().fast_path(fidelity)

    def fast_join(self, fidelity: Fidelity) -> Callable[[Tensor, Tensor], Tensor]:
        # Between these two lies at most a dropout.
        activation, *_, last = network = self.module.joint.joint_net
        if last.weight.dtype != torch.float32 or not is_stock(network, "nemo."):
            return self.join
        head = fine_head(last, fidelity)
        return lambda states, predicted: head(activation(states + predicted))

    def framework_logits(self, audio: Audio, ids: Sequence[int]) -> Tensor:
        model, given = self.module, torch.tensor([ids], device=self.device)
        samples = torch.from_numpy(audio.samples)[None].to(self.device)
        with torch.no_grad(), self._left_as_it_is(), evaluating(model):
            encoded, count = model(
                input_signal=samples, input_signal_length=given.new_tensor([len(audio)])
            )
            predicted = model.decoder(targets=given, target_length=given.new_tensor([len(ids)]))[0]
            return model.joint.joint(encoded.mT, predicted.mT)[0, : int(count)]

    def _projected(self, encoded: Encoded) -> Encoded:
        return encoded._replace(states=self.module.joint.project_encoder(encoded.states))
